"""The reader's "more like this" and "not this", which move the search and can be undone."""

from collections.abc import Iterable
from dataclasses import dataclass

from napari_shir.api import Match
from napari_shir.api.types import MAX_MARKED_REGIONS
from napari_shir.library import Library
from napari_shir.paths import Verdict, View
from napari_shir.viewer.background import Event, Evented
from napari_shir.viewer.blinding import Disclosure
from napari_shir.viewer.state.reading import CurrentReading


@dataclass(frozen=True)
class MatchMarks:
    """The marks that one search is made with."""

    verdicts: tuple[Verdict, ...] = ()

    def arguments(self, library: Library) -> dict[str, list[View]]:
        """Return a search's `like` and `unlike`, without removed slides. It reads the library."""

        def views(is_liked: bool) -> list[View]:
            own = [x.view for x in self.verdicts if x.view and x.useful is is_liked]
            return [view for view in own[-MAX_MARKED_REGIONS:] if library.has_slide(view.slide_id)]

        return {"like": views(True), "unlike": views(False)}

    def kept(self, matches: Iterable[Match]) -> list[Match]:
        """Leave out the cases marked "not this", which could come back with another place."""
        rejected = {verdict.case_id for verdict in self.verdicts if not verdict.useful}
        return [match for match in matches if match.case_id not in rejected]


class Refinement(Evented):
    """Marks matches. The marks are the reading's verdicts, so they are saved with its path."""

    def __init__(self, reading: CurrentReading, disclosure: Disclosure) -> None:
        self.changed = Event()  # it is time to search again
        self._reading, self._disclosure = reading, disclosure
        self._earlier: list[tuple[Match, bool | None]] = []  # each marked match, as it was before
        reading.switched.connect(self._earlier.clear)

    @property
    def marks(self) -> tuple[Verdict, ...]:
        """The verdicts that move the search."""
        reading = self._disclosure.reading
        verdicts = reading.journal.verdicts.values() if reading else ()
        return tuple(verdict for verdict in verdicts if verdict.useful is not None)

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
