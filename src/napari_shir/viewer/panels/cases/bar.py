"""One row: the case on the screen, its slides, and the way to the next and the previous."""

from qtpy.QtCore import Qt
from qtpy.QtGui import QPaintEvent
from qtpy.QtWidgets import QComboBox, QStyle, QStyleOptionComboBox, QStylePainter, QWidget

from napari_shir.library.cases.case_list import NO_CASE
from napari_shir.viewer.cases.worklist import Worklist
from napari_shir.viewer.widgets.basics import Line, label, row, set_plain_tip, small_button
from napari_shir.wording import counted

_HEIGHT_PX, _ARROW_PX, _SLIDE_LIST_PX = 24, 32, 300


class _SlideChoice(QComboBox):
    """Closed, it has no room for a file's name, and counts instead."""

    def paintEvent(self, event: QPaintEvent) -> None:
        painter, option = QStylePainter(self), QStyleOptionComboBox()
        self.initStyleOption(option)
        option.currentText = f"Slide {self.currentIndex() + 1}/{self.count()}"
        painter.drawComplexControl(QStyle.ComplexControl.CC_ComboBox, option)
        painter.drawControl(QStyle.ControlElement.CE_ComboBoxLabel, option)


class CaseBar(QWidget):
    def __init__(self, worklist: Worklist) -> None:
        super().__init__()
        self._worklist = worklist
        self.previous = small_button("◀", "The previous case of the worklist (Page Up)")
        self.next = small_button("▶", "The next case of the worklist (Page Down)")
        self.title = Line("strong", Qt.TextElideMode.ElideMiddle)  # ids differ at their ends
        self.place, self.slides = label(role="quiet"), _SlideChoice()
        self.slides.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.slides.setMaxVisibleItems(20)
        self.slides.setStyleSheet("QComboBox { combobox-popup: 0; padding: 1px 0 1px 4px; }")
        self.slides.view().setMinimumWidth(_SLIDE_LIST_PX)
        self.setLayout(
            row(self.previous, self.title, self.place, self.slides, self.next, stretch=1)
        )
        self.layout().setSpacing(4)
        self.setFixedHeight(_HEIGHT_PX)
        self.previous.clicked.connect(lambda: worklist.step(-1))
        self.next.clicked.connect(lambda: worklist.step(1))
        self.slides.activated.connect(lambda position: worklist.open_slide(position))
        worklist.changed.connect(self._show)
        worklist.moved.connect(self._show)
        self._show()

    def _show(self) -> None:
        worklist = self._worklist
        place, count = worklist.place, len(worklist.rows)
        self.previous.setEnabled(worklist.row_at(-1) is not None)
        self.next.setEnabled(worklist.row_at(1) is not None)
        self.title.set(worklist.heading or "No case is open")
        set_plain_tip(self.title, worklist.heading)
        if worklist.total is None:
            self.place.clear()
        elif isinstance(worklist.current, int):
            self.place.setText(NO_CASE)
        elif place is not None:
            self.place.setText(f"{place + 1:,} of {count:,}")
        else:
            self.place.setText("not in the list" if worklist.heading else counted(count, "case"))
        names = worklist.slide_names
        if names != [self.slides.itemText(n) for n in range(self.slides.count())]:
            self.slides.clear()
            self.slides.addItems(names)
            widest = self.slides.fontMetrics().horizontalAdvance(f"Slide {len(names)}/{len(names)}")
            self.slides.setFixedWidth(widest + _ARROW_PX)
        if not self.slides.view().isVisible():  # the reader may be choosing
            self.slides.setCurrentIndex(worklist.slide_position)
        self.slides.setToolTip(f"This case has {counted(len(names), 'slide')}.")
        self.slides.setVisible(len(names) > 1)
