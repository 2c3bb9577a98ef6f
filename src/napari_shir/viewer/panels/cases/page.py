"""The dock's Cases tab: the search, and the worklist that it finds."""

from typing import Any

from qtpy.QtCore import QAbstractTableModel, QModelIndex, Qt, Signal
from qtpy.QtGui import QFont, QShowEvent
from qtpy.QtWidgets import QHeaderView, QLineEdit, QTableView, QWidget

from napari_shir.library.cases.case_list import CaseKey
from napari_shir.viewer.cases.worklist import Worklist
from napari_shir.viewer.widgets.basics import Line, button, column, plain_tip, row
from napari_shir.viewer.widgets.table import show_rows_plainly
from napari_shir.wording import counted

_COLUMNS = {"Case": Worklist.title, "Labels": Worklist.labels, "State": Worklist.state}
_CELLS = tuple(_COLUMNS.values())
_LABELS_COLUMN, _STATE_COLUMN = 1, 2
_MAX_SEARCH_CHARACTERS = 200
_Role = Qt.ItemDataRole


class _Rows(QAbstractTableModel):
    """Qt asks only for the rows that are on the screen."""

    def __init__(self, worklist: Worklist, parent: QWidget) -> None:
        super().__init__(parent)
        self._worklist = worklist
        self._bold = QFont()
        self._bold.setBold(True)

    def rowCount(self, parent: QModelIndex | None = None) -> int:  # noqa: N802  (Qt's name)
        return len(self._worklist.rows)

    def columnCount(self, parent: QModelIndex | None = None) -> int:  # noqa: N802
        return len(_COLUMNS)

    def headerData(self, section: int, orientation: Any, role: int) -> str | None:  # noqa: N802
        is_title = role == _Role.DisplayRole and orientation == Qt.Orientation.Horizontal
        return list(_COLUMNS)[section] if is_title else None

    def data(self, index: QModelIndex, role: int = _Role.DisplayRole) -> Any:
        worklist = self._worklist
        if role == _Role.FontRole and worklist.rows[index.row()].key == worklist.current:
            return self._bold
        if role not in (_Role.DisplayRole, _Role.ToolTipRole):
            return None
        text = _CELLS[index.column()](worklist, index.row())
        return plain_tip(text) if role == _Role.ToolTipRole else text


class CasesPage(QWidget):
    details_asked = Signal(object)  # a `CaseKey`

    def __init__(self, worklist: Worklist) -> None:
        super().__init__()
        self._worklist = worklist
        self._chosen: CaseKey | None = None  # it outlasts a change of the rows
        self._followed: CaseKey | None = None
        self.search, self.table, self.count = QLineEdit(), QTableView(), Line("quiet")
        self.search.setPlaceholderText("Search ids, patients, labels and columns")
        self.search.setToolTip("Every word must be found. site=A finds an exact value of a column.")
        self.search.setClearButtonEnabled(True)
        self.search.setMaxLength(_MAX_SEARCH_CHARACTERS)
        self._rows = _Rows(worklist, self)
        self.table.setModel(self._rows)
        show_rows_plainly(self.table)
        self.table.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        header = self.table.horizontalHeader()
        header.setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        header.setSectionResizeMode(_STATE_COLUMN, QHeaderView.ResizeMode.Fixed)
        header.resizeSection(_STATE_COLUMN, 62)
        self.open = button("Open", "Read the chosen case. A double click does the same.")
        self.details = button("Details…", "The chosen case's labels, slides and paths.")
        layout = column(self.search, spacing=6)
        layout.addWidget(self.table, 1)
        layout.addLayout(row(self.count, self.open, self.details))
        self.setLayout(layout)

        self.search.textChanged.connect(lambda text: worklist.set_search(text))
        self.table.selectionModel().currentRowChanged.connect(self._choose)
        for signal in (self.table.activated, self.open.clicked, self.search.returnPressed):
            signal.connect(lambda *_: self._open())
        self.details.clicked.connect(lambda: self.details_asked.emit(self._chosen))
        worklist.changed.connect(self._show_rows)
        worklist.moved.connect(self._follow_case)
        self._show_rows()

    def showEvent(self, event: QShowEvent) -> None:
        self.table.scrollTo(self.table.currentIndex())

    def _open(self) -> None:
        if (index := self.table.currentIndex()).isValid():
            self._worklist.open(index.row())

    def _choose(self, index: QModelIndex) -> None:
        if index.isValid():
            self._chosen = self._worklist.rows[index.row()].key

    def _follow_case(self) -> None:
        worklist = self._worklist
        if worklist.current != self._followed and (place := worklist.place) is not None:
            self._followed = worklist.current
            self.table.setCurrentIndex(self._rows.index(place, 0))
        self.table.viewport().update()

    def _show_rows(self) -> None:
        worklist, table = self._worklist, self.table
        is_blinded, rows = worklist.is_blinded, worklist.rows
        if is_blinded != self.search.isHidden():  # a row that stayed chosen would be recognised
            self._chosen = self._followed = None
        self.search.setVisible(not is_blinded)
        if self.search.text() != (search := "" if is_blinded else worklist.search):
            self.search.setText(search)
        self._rows.beginResetModel()
        self._rows.endResetModel()
        table.setColumnHidden(_LABELS_COLUMN, is_blinded)
        chosen = worklist.row_of(self._chosen)
        table.setAutoScroll(chosen is None)  # a reload leaves the list where the reader has it
        table.setCurrentIndex(
            self._rows.index((worklist.place or 0) if chosen is None else chosen, 0)
        )
        table.setAutoScroll(True)
        self.open.setEnabled(bool(rows))
        self.details.setEnabled(bool(rows) and not is_blinded)
        self.count.set(_count(worklist))
        self._follow_case()


def _count(worklist: Worklist) -> str:
    if worklist.total is None:
        return "Loading…"
    if worklist.is_blinded:
        return f"{counted(len(worklist.rows), 'case')}, blinded"
    found = f"{len(worklist.rows):,} of " if worklist.search.strip() else ""
    return found + counted(worklist.total, "case")
