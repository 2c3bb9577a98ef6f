"""A reading's journal. It is held here until the path has a view, and then saved as it grows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from napari_shir.api import Diagnosis, Match
from napari_shir.library import Library
from napari_shir.paths import CameraSample, Journal, Showing, ShowingKind, ShownDiagnosis, Verdict
from napari_shir.paths.journal import ShownMatch


@dataclass(frozen=True)
class JournalPosition:
    """How far a journal had come. Its lists only grow, so their lengths say all."""

    samples: int = 0
    showings: int = 0
    verdicts: tuple[Verdict, ...] = ()


class OpenJournal:
    """The journal of a reading that is under way: its camera log, showings and verdicts."""

    def __init__(self, library: Library, path_id: int | None) -> None:
        earlier = library.journal.of(path_id) if path_id is not None else Journal()
        self.verdicts = {verdict.case_id: verdict for verdict in earlier.verdicts}
        self._library = library
        self._camera, self._showings = list(earlier.camera), list(earlier.showings)
        self._clock_shift_s: float | None = None
        self._stored = (path_id, self.position())  # only the save queue touches it

    def note_camera(self, sample: CameraSample, even_if_still: bool = False) -> None:
        """Log a sample, if it differs from the last."""
        last = self._camera[-1] if self._camera else None
        if self._clock_shift_s is None:  # the clock goes on from where an earlier sitting ended
            self._clock_shift_s = (last.time_s if last else 0) - sample.time_s
            even_if_still = True
        if even_if_still or (last and replace(sample, time_s=last.time_s) != last):
            time_s = sample.time_s + self._clock_shift_s
            self._camera.append(replace(sample, time_s=time_s, at=datetime.now(UTC)))

    def note_showing(
        self,
        kind: ShowingKind,
        view_count: int,
        model: str | None,
        matches: Sequence[Match],
        diagnoses: Sequence[Diagnosis] = (),
    ) -> None:
        """Log what the reader was shown, and after how many views."""
        shown = tuple(ShownMatch(match.case_id, match.score) for match in matches)
        differential = tuple(ShownDiagnosis(d.label, d.share, d.count) for d in diagnoses)
        self._showings.append(
            Showing(datetime.now(UTC), kind, view_count, model, shown, differential)
        )

    def judge(self, match: Match, **changes: bool | None) -> Verdict:
        """Set a match's `pinned` or `useful`, and return its whole verdict."""
        verdict = self.verdicts.get(match.case_id) or Verdict(match.case_id)
        if not verdict.pinned:  # a pinned card keeps its picture
            verdict = replace(verdict, score=match.score, view=match.view)
        pinned = changes.get("pinned", verdict.pinned)
        useful = changes.get("useful", verdict.useful)
        verdict = replace(verdict, pinned=bool(pinned), useful=useful)
        self.verdicts = self.verdicts | {match.case_id: verdict}  # a copy: the save queue reads it
        return verdict

    def pinned(self) -> list[Verdict]:
        """Return the verdicts on the pinned matches."""
        return [verdict for verdict in self.verdicts.values() if verdict.pinned]

    def position(self) -> JournalPosition:
        """Return how far it has come."""
        return JournalPosition(
            len(self._camera), len(self._showings), tuple(self.verdicts.values())
        )

    def contents(self) -> Journal:
        """Return all that it holds."""
        return Journal(tuple(self._camera), tuple(self._showings), tuple(self.verdicts.values()))

    def store(self, path_id: int | None, upto: JournalPosition) -> None:
        """Write what the library lacks, up to a position. This runs in the save queue.

        A path that was undone to nothing and began again gets all of it anew.
        """
        done = self._stored[1] if self._stored[0] == path_id else JournalPosition()
        if path_id is not None and done != upto:
            camera = tuple(self._camera[done.samples : upto.samples])
            showings = tuple(self._showings[done.showings : upto.showings])
            verdicts = tuple(verdict for verdict in upto.verdicts if verdict not in done.verdicts)
            self._library.journal.extend(path_id, Journal(camera, showings, verdicts))
        self._stored = (path_id, upto)
