"""The window in which the reader chooses which cases may match."""

from qtpy.QtCore import QSignalBlocker, Qt
from qtpy.QtWidgets import QListWidget, QListWidgetItem, QVBoxLayout

from napari_shir.viewer.blinding import Reveals
from napari_shir.viewer.panels.host import Window
from napari_shir.viewer.panels.notes.filter_choices import FilterChoices
from napari_shir.viewer.search.query import SearchQuery
from napari_shir.viewer.widgets.basics import button, label, place_beside, row

_RULE = "A case must have a ticked value in each list that has any."
_STYLE = "QListWidget::item:selected { background: rgba(31, 155, 180, 130); }"


class FilterDialog(Window):
    """Lists what to filter by, beside the chosen one's values. Each tick takes effect at once."""

    reveals = Reveals.OPEN_CASE

    def __init__(self, query: SearchQuery, choices: FilterChoices) -> None:
        super().__init__(windowTitle="Filter matches", styleSheet=_STYLE)
        self._query, self._source = query, choices
        self._choices: dict[str, list[str]] = {}
        self._marked: object = None  # the filter that the ticks show
        self.resize(500, 340)
        self.names, self.values = QListWidget(), QListWidget(uniformItemSizes=True)
        self.values.setSelectionMode(QListWidget.SelectionMode.MultiSelection)
        self.clear = button("Clear filter", on_click=query.clear_filter)
        self.clear.setAutoDefault(False)
        done = button("Close", on_click=self.close)
        layout = QVBoxLayout(self)
        layout.addLayout(row(self.names, self.values, stretch=-1), 1)
        layout.addLayout(row(label(_RULE, "quiet", wrap=True), self.clear, done))
        self.names.currentRowChanged.connect(self._list_values)
        self.values.itemSelectionChanged.connect(self._narrow)
        choices.listed.connect(self._offer)
        choices.withdrawn.connect(self.dismiss)

    def present(self) -> None:
        """Open once the choices have been listed."""
        self._source.load()

    def draw(self) -> None:
        if self._query.where != self._marked:
            self._mark()

    def _offer(self, choices: dict[str, list[str]]) -> None:
        position, self._choices = self.names.currentRow(), choices
        with QSignalBlocker(self.names):
            self.names.clear()
            self.names.addItems(list(choices))
            self.names.setCurrentRow(position if 0 <= position < len(choices) else 0)
        self._list_values()
        place_beside(self, self.parentWidget())
        self.show()
        self.raise_()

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
        self._marked = where = self._query.where
        for position, name in enumerate(self._choices):
            count = len(where.get(name, ()))
            self.names.item(position).setText(f"{name}  ({count} ticked)" if count else name)
        ticked = where.get(self._name(), ())
        with QSignalBlocker(self.values):
            for item in map(self.values.item, range(self.values.count())):
                is_ticked = item.text() in ticked
                item.setSelected(is_ticked)
                item.setCheckState(Qt.CheckState.Checked if is_ticked else Qt.CheckState.Unchecked)
        self.clear.setEnabled(bool(where))

    def _narrow(self) -> None:
        self._query.narrow(self._name(), [item.text() for item in self.values.selectedItems()])
