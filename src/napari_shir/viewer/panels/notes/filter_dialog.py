"""Choosing which cases may match. Each tick takes effect at once."""

from collections.abc import Mapping, Sequence

from qtpy.QtCore import QSignalBlocker, Qt, Signal
from qtpy.QtWidgets import QDialog, QListWidget, QListWidgetItem, QVBoxLayout, QWidget

from napari_shir.viewer.widgets.basics import button, label, row

Where = Mapping[str, Sequence[str]]
_RULE = "A case must have a ticked value in each list that has any."
_STYLE = "QListWidget::item:selected { background: rgba(31, 155, 180, 130); }"


def describe_filter(where: Where) -> str:
    return "; ".join(f"{name} is {' or '.join(values)}" for name, values in where.items())


class FilterDialog(QDialog):
    narrowed = Signal(str, list)

    def __init__(self, parent: QWidget | None) -> None:
        super().__init__(parent)
        self.setWindowTitle("Filter matches")
        self.setStyleSheet(_STYLE)
        self.resize(500, 340)
        self.names, self.values = QListWidget(), QListWidget()
        self.values.setUniformItemSizes(True)
        self.values.setSelectionMode(QListWidget.SelectionMode.MultiSelection)
        self.clear, done = button("Clear filter"), button("Close")
        self.clear.setAutoDefault(False)
        self._choices: Where = {}
        self._where: Where = {}
        layout = QVBoxLayout(self)
        layout.addLayout(row(self.names, self.values, stretch=-1), 1)
        layout.addLayout(row(label(_RULE, "quiet", wrap=True), self.clear, done))
        self.names.currentRowChanged.connect(self._list_values)
        self.values.itemSelectionChanged.connect(self._narrow)
        done.clicked.connect(self.close)

    def offer(self, choices: Where) -> None:
        position, self._choices = self.names.currentRow(), choices
        with QSignalBlocker(self.names):
            self.names.clear()
            self.names.addItems(list(choices))
            self.names.setCurrentRow(position if 0 <= position < len(choices) else 0)
        self._list_values()

    def show_filter(self, where: Where) -> None:
        if where != self._where:
            self._where = where
            self._mark()

    def _name(self) -> str:
        return list(self._choices)[self.names.currentRow()] if self._choices else ""

    def _list_values(self) -> None:
        with QSignalBlocker(self.values):
            self.values.clear()
            for value in self._choices.get(self._name(), ()):
                item = QListWidgetItem(value, self.values)
                # The whole row toggles; its box only shows the state.
                item.setFlags(Qt.ItemFlag.ItemIsEnabled | Qt.ItemFlag.ItemIsSelectable)
        self._mark()

    def _mark(self) -> None:
        for position, name in enumerate(self._choices):
            count = len(self._where.get(name, ()))
            self.names.item(position).setText(f"{name}  ({count} ticked)" if count else name)
        ticked = self._where.get(self._name(), ())
        with QSignalBlocker(self.values):
            for item in map(self.values.item, range(self.values.count())):
                is_ticked = item.text() in ticked
                item.setSelected(is_ticked)
                item.setCheckState(Qt.CheckState.Checked if is_ticked else Qt.CheckState.Unchecked)
        self.clear.setEnabled(bool(self._where))

    def _narrow(self) -> None:
        self.narrowed.emit(self._name(), [item.text() for item in self.values.selectedItems()])
