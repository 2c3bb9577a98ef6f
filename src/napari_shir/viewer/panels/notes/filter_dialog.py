"""What matches can be filtered by, and the window in which the reader chooses among that."""

from collections import defaultdict
from functools import partial

from qtpy.QtCore import QSignalBlocker, Qt
from qtpy.QtWidgets import QListWidget, QListWidgetItem

from napari_shir.library import Library, label_key
from napari_shir.library.cases.case_list import withheld_by
from napari_shir.library.importing.case_table import header_key
from napari_shir.library.labels.names import split_labels
from napari_shir.library.organs import OrganList
from napari_shir.library.reports import NOT_STATED
from napari_shir.options import Blinding
from napari_shir.reports.categories import ORGAN
from napari_shir.viewer import models
from napari_shir.viewer.background import Event, WorkQueue
from napari_shir.viewer.panels.host import Window
from napari_shir.viewer.widgets.ui import button, label, row

_RULE = "A case must have a ticked value in each list that has any."
_STYLE = "QListWidget::item:selected { background: rgba(31, 155, 180, 130); }"


class FilterChoices:
    """Lists the filter's choices in the background, and says when they may no longer be shown."""

    def __init__(
        self,
        loop: models.EventLoop,
        library: models.CurrentLibrary,
        reading: models.CurrentReading,
        disclosure: models.Disclosure,
    ) -> None:
        self.listed, self.withdrawn = Event(), Event()  # the first with what `filter_choices` gives
        self._library, self._disclosure, self._reads = library, disclosure, WorkQueue(loop)
        library.closing.connect(self.withdrawn.emit)
        reading.switched.connect(self._follow_reading)

    def load(self) -> None:
        """Read the open library's choices, and emit `listed`."""
        if library := self._library.library:
            read = partial(filter_choices, library, self._disclosure.exclusions)
            self._reads.submit_latest(read, self.listed.emit)

    def _follow_reading(self) -> None:
        self._reads.drop_latest()
        if self._disclosure.exclusions:  # the values may be those of unread cases
            self.withdrawn.emit()


def filter_choices(library: Library, blinding: Blinding | None = None) -> dict[str, list[str]]:
    """Return the values of the label, of the reports' categories, and of the table's columns."""
    withheld = withheld_by(library, blinding) if blinding else frozenset()
    cases = [case for case in library.cases() if case.case_id not in withheld]
    organs = OrganList(library).read(withheld).counts
    headers: dict[str, str] = {}
    spellings: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for case in cases:
        for header, cell in case.columns.items():
            name = headers.setdefault(header_key(header), header)
            for value in split_labels(cell):
                spellings[name].setdefault(label_key(value), value)
    choices = {"Label": sorted({name for case in cases for name in case.labels}, key=label_key)}
    if organs:
        choices[ORGAN] = [*organs, NOT_STATED]
    spellings.pop(headers.get(ORGAN, ORGAN), None)
    if any(case.has_report for case in cases):
        for key, category in library.reports.rules().categories.items():
            applies = key != ORGAN and any(map(category.applies_to, [*organs, None]))
            if applies and header_key(category.title) not in headers:  # a search prefers the column
                choices[category.title] = [*category.values, NOT_STATED]
    for name, values in sorted(spellings.items()):
        stated = sorted(values.keys() - {NOT_STATED}, key=_numbers_first)
        choices.setdefault(name, [*(values[key] for key in stated), NOT_STATED])
    return choices


def _numbers_first(value: str) -> tuple[float, str]:
    return float(value) if value.replace(".", "", 1).isdecimal() else float("inf"), value


class FilterDialog(Window):
    """Lists what to filter by, beside the chosen one's values. Each tick takes effect at once."""

    reveals = models.Reveals.OPEN_CASE

    def __init__(self, query: models.SearchQuery, choices: FilterChoices) -> None:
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
        lists = row(self.names, self.values, stretch=-1)
        self.stack(lists, row(label(_RULE, "quiet", wrap=True), self.clear, done), fill=[lists])
        self.names.currentRowChanged.connect(self._list_values)
        self.values.itemSelectionChanged.connect(self._narrow)
        choices.listed.connect(self._offer)
        choices.withdrawn.connect(self.dismiss)

    def present(self) -> None:
        """Open once the choices have been listed."""
        self._source.load()

    def draw(self) -> None:
        """Tick the filter's values, if it has changed."""
        if self._query.where != self._marked:
            self._mark()

    def _offer(self, choices: dict[str, list[str]]) -> None:
        position, self._choices = self.names.currentRow(), choices
        with QSignalBlocker(self.names):
            self.names.clear()
            self.names.addItems(list(choices))
            self.names.setCurrentRow(position if 0 <= position < len(choices) else 0)
        self._list_values()
        self.place_beside_dock()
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
            title = "Organ" if name == ORGAN else name
            self.names.item(position).setText(f"{title}  ({count} ticked)" if count else title)
        ticked = where.get(self._name(), ())
        with QSignalBlocker(self.values):
            for item in map(self.values.item, range(self.values.count())):
                is_ticked = item.text() in ticked
                item.setSelected(is_ticked)
                item.setCheckState(Qt.CheckState.Checked if is_ticked else Qt.CheckState.Unchecked)
        self.clear.setEnabled(bool(where))

    def _narrow(self) -> None:
        self._query.narrow(self._name(), [item.text() for item in self.values.selectedItems()])
