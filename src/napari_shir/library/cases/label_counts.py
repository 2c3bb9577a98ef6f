"""Count cases, paths and reports by label, to show how much there is to learn from."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from napari_shir.library.labels.names import labels_by_owner
from napari_shir.library.library import Library
from napari_shir.library.records import is_encodable_stain, patient_key
from napari_shir.paths import Origin, Purpose

FEWEST_TO_CHECK = 3  # patients; a label's last two are never held out
ENOUGH_PATIENTS = 10  # two such labels give the four held-out cases that validation needs
_CASES_PER_TRANSACTION = 1000  # a long read would hold up a viewer that is recording

_PATHS = """SELECT DISTINCT case_id, path_id, origin, stain
    FROM slides JOIN views ON slide_id = slides.id JOIN paths ON paths.id = path_id
    WHERE case_id > ? AND case_id <= ? AND finished_at IS NOT NULL AND purpose = ?
    AND NOT replaced"""


@dataclass(frozen=True)
class LabelCount:
    """How much a library has of one label."""

    label: str
    cases: int
    patients: int
    readings: int
    proposed: int  # paths
    reports: int


@dataclass(frozen=True)
class LabelCounts:
    """How much a library has to learn from, by label and in all."""

    labels: list[LabelCount]  # the commonest first
    cases: int
    readings: int

    @property
    def can_train(self) -> bool:
        """Whether there are two labels for a model to tell apart."""
        return len(self.labels) > 1

    @property
    def can_validate(self) -> bool:
        """Whether two labels have enough patients to hold some out."""
        return sum(count.patients >= ENOUGH_PATIENTS for count in self.labels) > 1


def count_labels(library: Library) -> LabelCounts:
    """Count the diagnosed cases that have a report or a path to train on."""
    tallies: defaultdict[str, Counter[str]] = defaultdict(Counter)
    patients, total = defaultdict(set), Counter[str]()
    for patient_id, labels, tally in _cases(library):
        total.update(tally)
        for label in labels:
            tallies[label].update(tally)
            patients[label].add(patient_key(patient_id))
    counts = [
        LabelCount(name, patients=len(patients[name]), **own) for name, own in tallies.items()
    ]
    counts.sort(key=lambda count: (-count.cases, count.label))
    return LabelCounts(counts, total["cases"], total["readings"])


def _cases(library: Library) -> Iterator[tuple[str, tuple[str, ...], dict[str, int]]]:
    """Yield each case's patient, its labels, and what it adds to a `LabelCount`."""
    after, is_encodable = "", cache(is_encodable_stain)
    while True:
        with library.catalogue.read() as db:
            cases = db.execute(
                "SELECT id, patient_id, report IS NOT NULL FROM cases WHERE id > ? "
                "ORDER BY id LIMIT ?",
                (after, _CASES_PER_TRANSACTION),
            ).fetchall()
            if not cases:
                return
            span = (after, after := cases[-1]["id"])
            chosen = "SELECT id FROM cases WHERE id > ? AND id <= ?"
            labels = labels_by_owner(db, "case", chosen, *span)
            rows = db.execute(_PATHS, (*span, Purpose.DIAGNOSTIC)).fetchall()
        paths = {(case, path, origin) for case, path, origin, stain in rows if is_encodable(stain)}
        counts = Counter((case, origin == Origin.PROPOSED) for case, _, origin in paths)
        for case, patient_id, reports in cases:
            readings, proposed = counts[case, False], counts[case, True]
            if labels[case] and (readings or proposed or reports):
                tally = {"cases": 1, "readings": readings, "proposed": proposed, "reports": reports}
                yield patient_id, labels[case], tally
