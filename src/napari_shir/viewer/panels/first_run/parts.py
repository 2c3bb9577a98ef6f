"""Small widgets of the import window."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from qtpy.QtCore import QAbstractTableModel, QModelIndex, Qt, Signal
from qtpy.QtWidgets import QFileDialog, QLineEdit, QWidget

from napari_shir.viewer.widgets.basics import button, row
from napari_shir.viewer.widgets.forms import read_path

_TABLES = "Tables (*.csv *.tsv *.txt *.xlsx *.xlsm *.xls *.ods);;All files (*)"
_CELL_CHARACTERS = 200


class PathField(QWidget):
    """A path to type or pick. A half-typed one is never reported: it could be a whole drive."""

    changed = Signal(object)

    def __init__(self, placeholder: str, takes_tables: bool = False) -> None:
        super().__init__()
        self.line = QLineEdit()
        self.line.setPlaceholderText(placeholder)
        self.pick_table, self.pick_folder = button("Table…"), button("Folder…")
        self.setLayout(row(self.line, self.pick_table, self.pick_folder))
        self.pick_table.setVisible(takes_tables)
        self._reported: Path | None = None
        self.line.editingFinished.connect(self.commit)
        self.pick_table.clicked.connect(
            lambda: self._take(QFileDialog.getOpenFileName(self, "Table", self._start, _TABLES)[0])
        )
        self.pick_folder.clicked.connect(
            lambda: self._take(QFileDialog.getExistingDirectory(self, "Folder", self._start))
        )

    @property
    def path(self) -> Path | None:
        return read_path(self.line.text())

    def commit(self) -> None:
        if self.path != self._reported:
            self._reported = self.path
            self.changed.emit(self._reported)

    @property
    def _start(self) -> str:
        return str(self.path.parent if self.path else Path.home())

    def _take(self, text: str) -> None:
        if text:
            self.line.setText(text)
            self.commit()


class Rows(QAbstractTableModel):
    """A table of any length, of which only the cells in sight cost anything."""

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.rows: Sequence[tuple[int, Sequence[str]]] = ()
        self._columns: Sequence[tuple[str, int]] = ()

    def show(
        self, columns: Sequence[tuple[str, int]], rows: Sequence[tuple[int, Sequence[str]]]
    ) -> None:
        """Each column is a title and a position in the rows; each row has its number."""
        if rows is not self.rows or columns != self._columns:
            self.beginResetModel()
            self._columns, self.rows = columns, rows
            self.endResetModel()

    def rowCount(self, parent: QModelIndex | None = None) -> int:  # noqa: N802
        return len(self.rows)

    def columnCount(self, parent: QModelIndex | None = None) -> int:  # noqa: N802
        return len(self._columns)

    def data(self, index: QModelIndex, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        if role != Qt.ItemDataRole.DisplayRole:
            return None
        cells, position = self.rows[index.row()][1], self._columns[index.column()][1]
        return " ".join(cells[position][:_CELL_CHARACTERS].split()) if position < len(cells) else ""

    def headerData(  # noqa: N802
        self, section: int, orientation: Qt.Orientation, role: int = Qt.ItemDataRole.DisplayRole
    ) -> Any:
        titles = self._columns if orientation == Qt.Orientation.Horizontal else self.rows
        is_asked = role == Qt.ItemDataRole.DisplayRole and section < len(titles)
        return str(titles[section][0]) if is_asked else None
