"""Read-only tables of plain text."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from qtpy.QtCore import QAbstractTableModel, QModelIndex, Qt, Signal
from qtpy.QtGui import QFont, QResizeEvent
from qtpy.QtWidgets import QHeaderView, QStyledItemDelegate, QStyleOptionViewItem, QTableView

from napari_shir.viewer.widgets.ui import plain_tip

Row = Sequence[str]
_MEASURED_ROWS, _PADDING_PX, _WIDEST_TEXT_PX = 200, 18, 360
_STYLE = """
QTableView { background: rgba(128, 128, 128, 30); border: none; }
QTableView::item { padding: 0 5px; }
QTableView::item:selected { background: rgb(23, 125, 147); color: white; }
QHeaderView::section { background: rgba(128, 128, 128, 50); border: none; padding: 2px 6px; }
QHeaderView { font-weight: bold; }
"""


def show_rows_plainly(table: QTableView) -> None:
    """Style a table as a list: whole rows are chosen, and there is no grid."""
    table.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
    table.setSelectionMode(QTableView.SelectionMode.SingleSelection)
    table.setShowGrid(False)
    table.setWordWrap(False)
    table.setTabKeyNavigation(False)
    table.verticalHeader().hide()
    table.verticalHeader().setMinimumSectionSize(0)
    table.verticalHeader().setDefaultSectionSize(22)
    table.horizontalHeader().setHighlightSections(False)
    table.horizontalHeader().setDefaultAlignment(Qt.AlignmentFlag.AlignLeft)


class TextTableModel(QAbstractTableModel):
    """Text for any table. Qt asks only for the cells in sight, so its length costs nothing.

    The columns of `figures` stand to the right. `is_strong` says which rows are bold, and
    `row_title` what stands to a row's left.
    """

    def __init__(
        self,
        figures: Collection[int] = (),
        is_strong: Callable[[int], bool] = lambda row: False,
        row_title: Callable[[int], object] = lambda row: "",
    ) -> None:
        super().__init__()
        self.headings: Row = ()
        self._figures, self._is_strong, self._row_title = figures, is_strong, row_title
        self._row_count = 0
        self._cell: Callable[[int, int], str] = lambda row, column: ""

    def show(self, headings: Row, row_count: int, cell: Callable[[int, int], str]) -> None:
        """Replace the table. `cell` gives the text at a row and a column."""
        self.beginResetModel()
        self.headings, self._row_count, self._cell = headings, row_count, cell
        self.endResetModel()

    def rowCount(self, parent: QModelIndex | None = None) -> int:
        """Give Qt the number of rows."""
        return self._row_count

    def columnCount(self, parent: QModelIndex | None = None) -> int:
        """Give Qt the number of columns."""
        return len(self.headings)

    def headerData(self, section: int, orientation: Any, role: int = Qt.DisplayRole) -> Any:
        """Give Qt a row's title, or a column's heading or alignment."""
        if orientation == Qt.Vertical:
            is_asked = role == Qt.DisplayRole and section < self._row_count
            return str(self._row_title(section)) if is_asked else None
        is_asked = role == Qt.DisplayRole and section < len(self.headings)
        return self.headings[section] if is_asked else self._alignment(section, role)

    def data(self, index: QModelIndex, role: int = Qt.DisplayRole) -> Any:
        """Give Qt a cell's text, tooltip, font or alignment."""
        if role == Qt.DisplayRole:
            return self._cell(index.row(), index.column())
        if role == Qt.ToolTipRole and index.column() not in self._figures:
            return plain_tip(self._cell(index.row(), index.column()))
        if role == Qt.FontRole and self._is_strong(index.row()):
            (font := QFont()).setBold(True)
            return font
        return self._alignment(index.column(), role)

    def _alignment(self, column: int, role: int) -> Any:
        side = Qt.AlignRight if column in self._figures else Qt.AlignLeft
        return side | Qt.AlignVCenter if role == Qt.TextAlignmentRole else None


class Table(QTableView):
    """A table of given rows. `figures` stand to the right; the `wide` column takes spare room."""

    def __init__(self, figures: Collection[int] = (), wide: int = 0) -> None:
        super().__init__()
        self.rows: Sequence[Row] = ()
        self._strong: Collection[int] = ()
        self._model, self._wide = TextTableModel(figures, lambda row: row in self._strong), wide
        self.setModel(self._model)
        self.setStyleSheet(_STYLE)
        show_rows_plainly(self)
        self.setSelectionMode(QTableView.SelectionMode.NoSelection)
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 5)
        self.horizontalHeader().setResizeContentsPrecision(50)

    def fill(self, headings: Row, rows: Sequence[Row], strong: Collection[int] = ()) -> None:
        """Show these rows, with those at the positions in `strong` in bold."""
        if (headings, rows) == (self._model.headings, self.rows):
            return
        self.rows, self._strong = rows, strong
        self._model.show(headings, len(rows), lambda row, column: rows[row][column])
        if headings:
            self.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
            self.horizontalHeader().setSectionResizeMode(self._wide, QHeaderView.ResizeMode.Stretch)


class ChoiceTable(Table):
    """Each row has a key, and one row can be chosen."""

    choice_changed = Signal()

    def __init__(self, headings: Row, figures: Collection[int] = (), wide: int = 0) -> None:
        super().__init__(figures, wide)
        self._headings = headings
        self._keys: list[Any] = []
        self.fill(headings, [])
        self.setSelectionMode(QTableView.SelectionMode.SingleSelection)
        self.selectionModel().selectionChanged.connect(lambda: self.choice_changed.emit())

    @property
    def chosen(self) -> Any:
        """The key of the chosen row, or None."""
        rows = self.selectionModel().selectedRows()
        return self._keys[rows[0].row()] if rows else None

    def choose(self, key: Any) -> None:
        """Choose the row with this key, if there is one."""
        if key in self._keys:
            self.setCurrentIndex(self._model.index(self._keys.index(key), 0))

    def offer(self, rows: Mapping[Any, Row], strong: Collection[int] = ()) -> None:
        """Show these rows. The choice stays with its key, and never passes to another row."""
        chosen = self.chosen
        self.clearSelection()
        self._keys = list(rows)
        self.fill(self._headings, list(rows.values()), strong)
        self.choose(chosen)


class _CutAtStart(QStyledItemDelegate):
    """Cuts a cell's text at its start, which for a file is its outermost folder."""

    def initStyleOption(self, option: QStyleOptionViewItem, index: QModelIndex) -> None:  # noqa: N802
        super().initStyleOption(option, index)
        option.textElideMode = Qt.TextElideMode.ElideLeft


class FittedTable(QTableView):
    """A table whose columns fit their text. A file's folders may be cut, but never its name."""

    def __init__(self) -> None:
        super().__init__(wordWrap=False, tabKeyNavigation=False)
        self._cut_at_start = _CutAtStart(self)
        self._widths_px: list[tuple[int, int]] = []  # each column's least, and what shows all
        self.setHorizontalScrollMode(QTableView.ScrollMode.ScrollPerPixel)
        self.horizontalHeader().setStretchLastSection(True)
        self.horizontalHeader().setDefaultAlignment(Qt.AlignmentFlag.AlignLeft)

    def fit_columns(self, files: Collection[int]) -> None:
        """Measure a sample of the model's rows. The columns in `files` name files."""
        model, self._widths_px = self.model(), []
        rows = range(0, model.rowCount(), model.rowCount() // _MEASURED_ROWS + 1)
        for column in range(model.columnCount()):
            heading = model.headerData(column, Qt.Horizontal)
            texts = [heading, *(model.index(row, column).data() for row in rows)]
            whole_px = self._widest_px(texts)
            if column in files:
                names = [re.sub(r".*(?=[/\\])", "…", text) for text in texts]
                self._widths_px.append((min(whole_px, self._widest_px(names)), whole_px))
            else:
                self._widths_px.append((min(whole_px, _WIDEST_TEXT_PX),) * 2)
            self.setItemDelegateForColumn(column, self._cut_at_start if column in files else None)
        self._share_width()

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        if event.size().width() != event.oldSize().width():
            self._share_width()

    def _share_width(self) -> None:
        spare_px = max(0, self.viewport().width() - sum(least for least, _ in self._widths_px))
        for column, (least_px, whole_px) in enumerate(self._widths_px):
            more_px = min(spare_px, whole_px - least_px)
            spare_px -= more_px
            self.setColumnWidth(column, least_px + more_px)

    def _widest_px(self, texts: Sequence[str]) -> int:
        self.ensurePolished()  # napari's style sets the font
        return max(map(self.fontMetrics().horizontalAdvance, texts)) + _PADDING_PX
