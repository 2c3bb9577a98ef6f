"""What a library's matches can be filtered by."""

from collections import defaultdict
from functools import partial

from napari_shir.library import Library
from napari_shir.library.cases.case_list import withheld_by
from napari_shir.library.importing.case_table import header_key
from napari_shir.library.labels.names import label_key, split_labels
from napari_shir.library.reports import NOT_STATED
from napari_shir.options import Blinding
from napari_shir.viewer.background.events import Event, EventLoop
from napari_shir.viewer.background.workers import WorkQueue
from napari_shir.viewer.blinding import Disclosure
from napari_shir.viewer.state.library import CurrentLibrary
from napari_shir.viewer.state.reading import CurrentReading


class FilterChoices:
    """Lists the filter's choices in the background, and says when they may no longer be shown."""

    def __init__(
        self,
        loop: EventLoop,
        library: CurrentLibrary,
        reading: CurrentReading,
        disclosure: Disclosure,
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
    cases = library.cases()
    if blinding:
        withheld = withheld_by(library, blinding)
        cases = [case for case in cases if case.case_id not in withheld]
    headers: dict[str, str] = {}
    spellings: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for case in cases:
        for header, cell in case.columns.items():
            name = headers.setdefault(header_key(header), header)
            for value in split_labels(cell):
                spellings[name].setdefault(label_key(value), value)
    choices = {"Label": sorted({name for case in cases for name in case.labels}, key=label_key)}
    if any(case.has_report for case in cases):
        for category in library.reports.rules().categories.values():
            if header_key(category.title) not in headers:  # a search prefers the user's column
                choices[category.title] = [*category.values, NOT_STATED]
    for name, values in sorted(spellings.items()):
        stated = sorted(values.keys() - {NOT_STATED}, key=_numbers_first)
        choices.setdefault(name, [*(values[key] for key in stated), NOT_STATED])
    return choices


def _numbers_first(value: str) -> tuple[float, str]:
    return float(value) if value.replace(".", "", 1).isdecimal() else float("inf"), value
