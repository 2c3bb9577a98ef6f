"""What a card says of a case's report."""

import re
from functools import partial

from cachetools import LRUCache

from napari_shir.library import Library
from napari_shir.viewer.background import Evented, WorkQueue
from napari_shir.viewer.models import CurrentLibrary, Disclosure, EventLoop, Reveals

_CACHED_SUMMARIES = 500
_SHORTEST_NAME = 4  # a shorter id could be a grade or a stage


class ReportSummaries(Evented):
    """A cache of the open library's reports in a line each. Its watchers hear of each new one."""

    def __init__(self, loop: EventLoop, library: CurrentLibrary, disclosure: Disclosure) -> None:
        self.count = 0  # of the summaries that have arrived
        self._library, self._disclosure, self._reads = library, disclosure, WorkQueue(loop)
        # Each with the number of edits before it was asked for. An old one is shown until its
        # successor arrives, so that cards do not flicker.
        self._summaries: LRUCache[str, tuple[str, int]] = LRUCache(_CACHED_SUMMARIES)
        self._edits = 0
        library.edited.connect(self._follow_edit)
        for forget in (self._reads.restart, self._summaries.clear, self.notify):
            library.closing.connect(forget)

    def get(self, case_id: str) -> str:
        """Return the diagnosis line and key findings if they are there, and else start to read."""
        library = self._library.library
        if library is None or not self._disclosure.allows(Reveals.OPEN_CASE):
            return ""
        summary, edits = self._summaries.get(case_id, ("", -1))
        if edits != self._edits:
            self._summaries[case_id] = summary, self._edits
            keep = partial(self._keep, case_id, self._edits)
            # A report that cannot be read has no summary; opening it says why.
            self._reads.submit(partial(_read, library, case_id), keep, lambda _: keep(""))
        return summary

    def _keep(self, case_id: str, edits: int, summary: str) -> None:
        _, asked_at = self._summaries.get(case_id, ("", edits))
        self._summaries[case_id] = summary, asked_at
        self.count += 1

    def _follow_edit(self) -> None:
        self._edits += 1
        if self._summaries:
            self.notify()


def _read(library: Library, case_id: str) -> str:
    """Load a summary. A patient's id may be a name, which could pass for a word of the line."""
    summary, case = library.reports.findings(case_id).summary, library.case(case_id)
    # Where the ids are the same, they are as often a diagnosis ("gastritis") as a name.
    if case.patient_id != case_id and len(case.patient_id) >= _SHORTEST_NAME:
        return re.sub(rf"\b{re.escape(case.patient_id)}\b ?", "", summary, flags=re.IGNORECASE)
    return summary
