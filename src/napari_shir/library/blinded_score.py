"""Score a reader's blinded diagnoses against the labels that the cases have now."""

import json
import sqlite3
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum

from napari_shir.library.catalogue.path_rows import select_paths
from napari_shir.library.journal import seconds_spent
from napari_shir.library.labels.names import Renames, label_keys, labels_by_owner
from napari_shir.library.library import Library
from napari_shir.paths import BrowsingPath, Confidence
from napari_shir.wording import counted


class Grade(StrEnum):
    """How a diagnosis compares with its case's labels."""

    RIGHT = "right"
    PARTLY_RIGHT = "partly right"
    WRONG = "wrong"
    NOT_SCORED = "not scored"


def grade(diagnosis: Iterable[str], labels: Iterable[str]) -> Grade:
    """Grade a diagnosis. Letter case, spacing and order make no difference.

    It is right only with all of the case's labels and no other, so naming many gains nothing. It
    is partly right with one of them. A case with no label is not scored.
    """
    given, known = label_keys(diagnosis), label_keys(labels)
    if not known:
        return Grade.NOT_SCORED
    if given == known:
        return Grade.RIGHT
    return Grade.PARTLY_RIGHT if given & known else Grade.WRONG


@dataclass(frozen=True)
class GradedReading:
    """A reader's first blinded reading of a case."""

    case_id: str
    path: BrowsingPath
    labels: tuple[str, ...]  # the case's
    grade: Grade
    duration_s: float | None  # None if it has no camera log


def graded_readings(library: Library, reader: str) -> list[GradedReading]:
    """Load and grade the first blinded reading of each case that this reader has finished."""
    return library.catalogue.load(_select_graded, reader)


def _select_graded(db: sqlite3.Connection, reader: str) -> list[GradedReading]:
    paths = select_paths(db, "reader = ? AND blinded AND finished_at IS NOT NULL", reader)
    first: dict[str, BrowsingPath] = {}
    for _, _, path in sorted((path.finished_at, path.id, path) for path in paths):
        if path.case_id:
            first.setdefault(path.case_id, path)
    labels = labels_by_owner(db, "case", "SELECT value FROM json_each(?)", json.dumps([*first]))
    rename = Renames(db).current_name  # a reader may type a name that was merged into another
    return [
        GradedReading(
            case_id,
            path,
            labels[case_id],
            grade(map(rename, path.diagnosis), labels[case_id]),
            seconds_spent(db, path.id),
        )
        for case_id, path in first.items()
    ]


def describe_score(readings: Sequence[GradedReading]) -> str:
    """Say in a sentence or two how many are right."""
    grades, said = Counter(reading.grade for reading in readings), []
    if scored := len(readings) - grades[Grade.NOT_SCORED]:
        right, partly = grades[Grade.RIGHT], grades[Grade.PARTLY_RIGHT]
        more = f", and {partly:,} partly right" if partly else ""
        said.append(
            f"You got {right:,} of {counted(scored, 'case')} right ({right / scored:.0%}){more}."
        )
    if unscored := grades[Grade.NOT_SCORED]:
        said.append(f"Not scored: {counted(unscored, 'case')} with no diagnosis in the archive.")
    return " ".join(said)


def describe_by_confidence(readings: Sequence[GradedReading]) -> str:
    """Say how many are right at each confidence that was given."""
    said = []
    for confidence in Confidence:
        grades = [x.grade for x in readings if x.path.confidence is confidence]
        if scored := len(grades) - grades.count(Grade.NOT_SCORED):
            right = grades.count(Grade.RIGHT)
            said.append(f"When {confidence}: {right:,} of {scored:,} right.")
    return " ".join(said)
