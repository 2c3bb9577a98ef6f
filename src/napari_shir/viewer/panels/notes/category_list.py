"""A report's categories, each with its value, which the reader can correct."""

from collections.abc import Sequence
from functools import partial

from qtpy.QtCore import QEvent, QSize, Qt, Signal
from qtpy.QtGui import QWheelEvent
from qtpy.QtWidgets import QComboBox, QScrollArea, QSizePolicy, QWidget

from napari_shir.library.reports import NOT_STATED, CaseCategory
from napari_shir.viewer.widgets import ui
from napari_shir.viewer.widgets.event_filter import EventFilter

_VALUE_PX, _ROW_PX, _ROWS_IN_SIGHT = 136, 20, 7
_STYLE = "QComboBox { padding: 0 4px; }"


class _Values(QComboBox):
    def wheelEvent(self, event: QWheelEvent) -> None:
        """Scrolling past must not correct a category."""
        event.ignore()


class CategoryRow(ui.Clickable):
    """One category of a report. A correction adds a line that says what the report's words give."""

    corrected = Signal(object)  # None withdraws the correction

    def __init__(self, found: CaseCategory) -> None:
        super().__init__()
        self.found, self.title, self.source = found, ui.Line(), ui.Line("quiet")
        tip = "Choose another value to correct it."
        self.value = _Values(toolTip=tip, focusPolicy=Qt.FocusPolicy.TabFocus, styleSheet=_STYLE)
        self.value.addItems([NOT_STATED, *found.category.values])
        self.value.setFixedSize(_VALUE_PX, _ROW_PX)
        self.value.view().setMinimumWidth(self.value.view().sizeHintForColumn(0) + _ROW_PX)
        self.withdraw = ui.small_button("Withdraw", "Go back to what the report's words give.")
        self._correction = ui.holder(ui.row(self.source, self.withdraw))
        lines = ui.row(self.title, self.value), self._correction
        self.setLayout(ui.column(*lines, spacing=1, margins=(6, 0, 0, 0)))
        self.value.activated.connect(self._correct)
        self.withdraw.clicked.connect(lambda: self.corrected.emit(None))

    @property
    def is_stated(self) -> bool:
        """Whether it has a value or a correction."""
        return self.found.value is not None or self.found.is_corrected

    def set(self, found: CaseCategory, text: str) -> None:
        """Show the category as it was found in this text."""
        self.found, finding = found, found.finding
        self.value.setCurrentText(found.value or NOT_STATED)
        words = f"“{text[finding.start : finding.end]}”" if finding else "No statement found."
        self.title.set(found.category.title, tip=f"{found.category.title}: {words}")
        self.source.set(f"Corrected; was {finding.value if finding else NOT_STATED}.")
        self._correction.setVisible(found.is_corrected)

    def _correct(self) -> None:
        if (value := self.value.currentText()) != (self.found.value or NOT_STATED):
            self.corrected.emit(value)


class CategoryList(QScrollArea):
    """Lists the stated categories, with the others behind a button. It scrolls once it is long."""

    chosen = Signal(object)  # a `CategoryRow`
    corrected = Signal(str, object)  # a category's key, and its value or None

    def __init__(self) -> None:
        super().__init__(widgetResizable=True, frameShape=QScrollArea.Shape.NoFrame)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Maximum)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.rows: dict[str, CategoryRow] = {}  # by the category's key
        self.unstated = ui.toggle("", "List what the report does not state.", self._arrange)
        self._column = ui.column(spacing=1)
        self.setWidget(QWidget())
        self.widget().setLayout(self._column)
        EventFilter(self, self._follow_rows, self.widget())

    def show_categories(self, categories: Sequence[CaseCategory], text: str) -> None:
        """List these categories, as they were found in this text."""
        earlier, self.rows = self.rows, {}
        for found in categories:
            key = found.category.key
            self.rows[key] = earlier.pop(key) if key in earlier else self._new_row(found)
            self.rows[key].set(found, text)
        for row in earlier.values():  # of another organ
            self._column.removeWidget(row)
            row.hide()
            row.deleteLater()
        self._arrange()

    def sizeHint(self) -> QSize:
        wanted = self._column.sizeHint()
        return wanted.boundedTo(QSize(wanted.width(), _ROWS_IN_SIGHT * (_ROW_PX + 3)))

    def _follow_rows(self, event: QEvent) -> None:
        # A row's height is known only once it is shown, in the dock's style.
        if event.type() in (QEvent.Type.LayoutRequest, QEvent.Type.Show):
            self.setMaximumHeight(self.sizeHint().height())
            self.updateGeometry()

    def _new_row(self, found: CaseCategory) -> CategoryRow:
        row = CategoryRow(found)
        row.clicked.connect(partial(self.chosen.emit, row))
        row.corrected.connect(partial(self.corrected.emit, found.category.key))
        return row

    def _arrange(self) -> None:
        for row in sorted(self.rows.values(), key=lambda row: not row.is_stated):
            self._column.removeWidget(row)
            self._column.addWidget(row)
            row.setVisible(row.is_stated or self.unstated.isChecked())
        unstated = [row for row in self.rows.values() if not row.is_stated]
        self.unstated.setText(f"Not stated ({len(unstated)})")
        self.unstated.setEnabled(bool(unstated))
        self._column.activate()
        if unstated and self.unstated.isChecked():
            self.widget().adjustSize()
            self.verticalScrollBar().setValue(unstated[0].y())
