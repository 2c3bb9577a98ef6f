"""A reader's blinded results on their worklist. It knows no Qt."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from napari_shir.atomic import staged_outside
from napari_shir.errors import ShirError
from napari_shir.exchange.tables import write_table
from napari_shir.library.blinded_score import GradedReading, graded_readings
from napari_shir.viewer import models
from napari_shir.viewer.background import Event, Evented, ignore
from napari_shir.viewer.blinding import CaseNames
from napari_shir.viewer.panels.cases.worklist import Worklist
from napari_shir.viewer.recording.reading import Reading


@dataclass(frozen=True)
class ScoreRow:
    """A graded reading, with what the worklist calls its case."""

    title: str
    reading: GradedReading


class Scores(Evented):
    """Loads the results when they are asked for, and says when the worklist has been read."""

    def __init__(
        self,
        loop: models.EventLoop,
        saves: models.SaveQueue,
        library: models.CurrentLibrary,
        reading: models.CurrentReading,
        disclosure: models.Disclosure,
        worklist: Worklist,
    ) -> None:
        self.completed = Event()  # a blinded reader has just finished their worklist's last case
        self.problem: str | None = None  # why they could not be loaded
        self._reading, self._disclosure, self._worklist = reading, disclosure, worklist
        self._loads, self._checks = saves.new_queue(), saves.new_queue(ignore)
        self._asked_for: CaseNames | None = None
        self._loaded: tuple[CaseNames, list[GradedReading]] | None = None
        library.edited.connect(self.mark_stale)
        reading.saved.connect(self._check_if_last)
        loop.watch(self.notify, worklist)

    @property
    def rows(self) -> list[ScoreRow] | None:
        """The results in the worklist's order, or None until this reader's are loaded."""
        worklist, names = self._worklist, self._disclosure.case_names
        if not (self._loaded and names == self._loaded[0] == worklist.names and names):
            return None
        hidden = self._reading.reading if self._disclosure.reading is None else None
        placed = {
            row: ScoreRow(names.title(graded.case_id, row), graded)
            for graded in self._loaded[1]
            if (row := worklist.row_of(graded.case_id)) is not None
            if not (hidden and hidden.slide.case_id == graded.case_id)  # it is being reread blinded
        }
        return [placed[row] for row in sorted(placed)]

    def load(self) -> None:
        """Load the results, unless those at hand are up to date."""
        if (names := self._disclosure.case_names) is None or names == self._asked_for:
            return

        def take(readings: list[GradedReading]) -> None:
            self._loaded, self.problem = (names, readings), None
            self.notify()

        def refuse(error: ShirError) -> None:
            self.problem = self._disclosure.censor(error)

        self._asked_for = names
        self._loads.submit_latest(
            partial(graded_readings, names.library, names.reader), take, refuse
        )

    def mark_stale(self) -> None:
        """Have the next `load` read the library again."""
        self._asked_for = None
        self.notify()

    def open_case(self, case_id: str) -> None:
        """Reopen one of the cases."""
        if (row := self._worklist.row_of(case_id)) is not None:
            self._worklist.open(row)

    def _check_if_last(self, reading: Reading) -> None:
        names, cases = self._disclosure.case_names, self._worklist.rows
        is_listed = self._worklist.row_of(reading.slide.case_id) is not None
        if not (names and names.is_blinded and is_listed) or reading.endings.amended_at:
            return

        def is_last() -> bool:
            paths = reading.library.paths
            own = paths.of_reader(reading.slide, reading.reader, only_blinded=True)
            is_finished = paths.progress(reading.reader, only_blinded=True)
            is_reread = sum(path.finished for path in own) > 1
            return not is_reread and all(is_finished.get(str(case.key)) for case in cases)

        def take(is_complete: bool) -> None:
            if is_complete and names == self._disclosure.case_names:
                self.completed.emit()

        self._checks.submit(is_last, take)


def write_scores(rows: Sequence[ScoreRow], file: Path) -> None:
    """Write results as CSV, whole or not at all. A spreadsheet runs none of its text."""
    try:
        with staged_outside(file) as staged:
            write_table(map(_cells, rows), staged)
    except OSError as error:
        raise ShirError(f"Cannot write {file}: {error.strerror}. Choose another place.") from error


def _cells(row: ScoreRow) -> dict[str, object]:
    graded, path = row.reading, row.reading.path
    return {
        "case": row.title,
        "case_id": graded.case_id,
        "reader": path.reader,
        "diagnosis": list(path.diagnosis),
        "case_labels": list(graded.labels),
        "result": graded.grade,
        "confidence": path.confidence,
        "time_s": graded.duration_s and round(graded.duration_s, 1),
        "finished_at": path.finished_at,
        "amended_diagnosis": list(path.amended_diagnosis),
    }
