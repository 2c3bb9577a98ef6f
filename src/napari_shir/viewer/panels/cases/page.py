"""The dock's Cases tab: the search, and the worklist that it finds."""

from qtpy.QtCore import QModelIndex, Qt
from qtpy.QtGui import QShowEvent
from qtpy.QtWidgets import QHeaderView, QLineEdit, QTableView

from napari_shir.library.cases.case_list import CaseKey
from napari_shir.viewer.models import Reveals
from napari_shir.viewer.panels.cases.windows import CaseWindow
from napari_shir.viewer.panels.cases.worklist import Worklist
from napari_shir.viewer.panels.host import Panel, PanelHost
from napari_shir.viewer.widgets.table import TextTableModel, show_rows_plainly
from napari_shir.viewer.widgets.ui import Line, button, column, row
from napari_shir.wording import counted

_HEADINGS = ("Case", "Labels", "State")
_LABELS_COLUMN, _STATE_COLUMN = 1, 2
_MAX_SEARCH_CHARACTERS = 200


class CasesPage(Panel):
    """Lists the worklist under its search, with the open case in bold."""

    reveals = Reveals.NOTHING

    def __init__(self, host: PanelHost, worklist: Worklist) -> None:
        super().__init__()
        self._worklist = worklist
        self._chosen: CaseKey | None = None  # it outlasts a change of the rows
        self._followed: CaseKey | None = None
        self.search = QLineEdit(clearButtonEnabled=True, maxLength=_MAX_SEARCH_CHARACTERS)
        self.search.setPlaceholderText("Search ids, patients, labels and columns")
        self.search.setToolTip("Every word must be found. site=A finds an exact value of a column.")
        self.table, self.count = QTableView(), Line("quiet")
        self._model = TextTableModel(is_strong=lambda row: self._rows[row].key == worklist.current)
        self.table.setModel(self._model)
        show_rows_plainly(self.table)
        self.table.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.open = button("Open", "Read the chosen case. A double click does the same.")
        tip = "The chosen case's labels, slides and paths."
        self.details = button("Details…", tip, lambda: host.open(CaseWindow, self._chosen))
        below = row(self.count, self.open, self.details)
        self.setLayout(column(self.search, self.table, below, spacing=6, fill=[self.table]))
        self._show_rows()  # which gives the table its columns
        header = self.table.horizontalHeader()
        header.setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        header.setSectionResizeMode(_STATE_COLUMN, QHeaderView.ResizeMode.Fixed)
        header.resizeSection(_STATE_COLUMN, 62)
        self.search.textChanged.connect(lambda text: worklist.set_search(text))
        self.table.selectionModel().currentRowChanged.connect(self._choose)
        for signal in (self.table.activated, self.open.clicked, self.search.returnPressed):
            signal.connect(lambda *_: self._open())

    def draw(self) -> None:
        """Show any new rows, and move the choice to the open case when that changes."""
        worklist = self._worklist
        if worklist.rows is not self._rows or worklist.is_blinded != self.search.isHidden():
            self._show_rows()
        if worklist.current != self._followed and (place := worklist.place) is not None:
            self._followed = worklist.current
            self.table.setCurrentIndex(self._model.index(place, 0))
        self.table.viewport().update()

    def showEvent(self, event: QShowEvent) -> None:
        self.table.scrollTo(self.table.currentIndex())

    def _open(self) -> None:
        if (index := self.table.currentIndex()).isValid():
            self._worklist.open(index.row())

    def _choose(self, index: QModelIndex) -> None:
        if index.isValid():
            self._chosen = self._rows[index.row()].key

    def _cell(self, row: int, column: int) -> str:
        if (names := self._worklist.names) is None:
            return ""
        case = self._rows[row]
        without_slide = "report" if case.has_report else "empty"
        state = without_slide if case.first_slide_id is None else self._worklist.state_of(case.key)
        return (names.title(case.title, row), names.labels(case), state)[column]

    def _show_rows(self) -> None:
        worklist, table, is_blinded = self._worklist, self.table, self._worklist.is_blinded
        if is_blinded != self.search.isHidden():  # a row that stayed chosen would be recognised
            self._chosen = self._followed = None
        self.search.setHidden(is_blinded)
        if self.search.text() != (search := "" if is_blinded else worklist.search):
            self.search.setText(search)
        self._rows = rows = worklist.rows
        self._model.show(_HEADINGS, len(rows), self._cell)
        table.setColumnHidden(_LABELS_COLUMN, is_blinded)
        chosen = worklist.row_of(self._chosen)
        table.setAutoScroll(chosen is None)  # a reload leaves the list where the reader has it
        current = (worklist.place or 0) if chosen is None else chosen
        table.setCurrentIndex(self._model.index(current, 0))
        table.setAutoScroll(True)
        self.open.setEnabled(bool(rows))
        self.details.setEnabled(bool(rows) and not is_blinded)
        if worklist.total is None:
            self.count.set("Loading…")
        elif is_blinded:
            self.count.set(f"{counted(len(rows), 'case')}, blinded")
        else:
            found = f"{len(rows):,} of " if search.strip() else ""
            self.count.set(found + counted(worklist.total, "case"))
