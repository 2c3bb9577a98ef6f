"""The reader's "more like this" and "not this", which move the search and can be undone."""

from napari_shir.api import Match
from napari_shir.api.types import MAX_MARKED_REGIONS
from napari_shir.paths import Verdict, View
from napari_shir.viewer.background import Event, Evented
from napari_shir.viewer.blinding import Disclosure
from napari_shir.viewer.state.reading import CurrentReading


class Refinement(Evented):
    """Marks matches. The marks are the reading's verdicts, so they are saved with its path."""

    def __init__(self, reading: CurrentReading, disclosure: Disclosure) -> None:
        self.changed = Event()  # it is time to search again
        self._reading, self._disclosure = reading, disclosure
        self._earlier: list[tuple[Match, bool | None]] = []  # each marked match, as it was before
        reading.switched.connect(self._earlier.clear)

    @property
    def marks(self) -> list[Verdict]:
        """The verdicts that move the search."""
        reading = self._disclosure.reading
        verdicts = reading.journal.verdicts.values() if reading else ()
        return [verdict for verdict in verdicts if verdict.useful is not None and verdict.view]

    def views(self, is_liked: bool) -> tuple[View, ...]:
        """Return the archived regions that are marked in one of the two ways."""
        found = tuple(x.view for x in self.marks if x.view and x.useful is is_liked)
        return found[-MAX_MARKED_REGIONS:]

    def mark_of(self, match: Match) -> bool | None:
        """Return True for "more like this", False for "not this", or else None."""
        return next((x.useful for x in self.marks if x.case_id == match.case_id), None)

    def mark(self, match: Match, is_liked: bool) -> None:
        """Mark a match or, if it has that mark already, take the mark back."""
        earlier = self.mark_of(match)
        self._earlier.append((match, earlier))
        self._set(match, None if earlier is is_liked else is_liked)

    def undo(self) -> None:
        """Take back the last change or, in a reading that was resumed, its last mark."""
        if self._earlier:
            self._set(*self._earlier.pop())
        elif marks := self.marks:
            last = marks[-1]
            self._set(
                Match(case_id=last.case_id, score=last.score, labels=(), view=last.view), None
            )

    def _set(self, match: Match, mark: bool | None) -> None:
        self._reading.judge(match, useful=mark)
        self.notify()
        self.changed.emit()
