"""Scores on disk, filed under all that they depend on, so that no stale one is shown."""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path

from benchmarks.studies.fitting import Curves
from benchmarks.studies.scoring import Scores
from benchmarks.studies.variants import PIXEL_TUNING, Variant
from pydantic import BaseModel

from napari_shir.atomic import staged
from napari_shir.library.cases.archive import ArchivePath

RESULTS_VERSION = 3  # raise it when a change of code would give a stored row other scores


class Result(BaseModel, frozen=True):
    """The stored scores and costs of one variant on one fold."""

    scores: dict[str, Scores]  # by what was asked
    curves: Curves
    distinct_codes: int | None
    windows_per_view: float
    encoded_per_view: float
    cpu_s: float


class ResultFiles:
    """Keeps results in a folder that is named after the cases, their views and their folds."""

    def __init__(
        self,
        folder: Path,
        paths: Sequence[ArchivePath],
        fold_of: Mapping[str, str],
        annotations: Path | None,
    ) -> None:
        cases = [
            (fold_of[p.case.case_id], p.case.patient_key, p.case.labels, [r.key for r in p.regions])
            for p in paths
        ]
        self._folder = folder / _digest(RESULTS_VERSION, cases)
        self._annotations = annotations and _digest_of_files(annotations)

    def read(self, variant: Variant, fold: int) -> Result | None:
        """Return a stored result, or None if this variant has not run on this fold."""
        file = self._file(variant, fold)
        return Result.model_validate_json(file.read_bytes()) if file.exists() else None

    def write(self, variant: Variant, fold: int, result: Result) -> None:
        """Store a result, whole or not at all."""
        with staged(self._file(variant, fold)) as unfinished:
            unfinished.write_text(result.model_dump_json(), "utf-8")

    def _file(self, variant: Variant, fold: int) -> Path:
        settings = _digest(
            variant.recipe,
            variant.pixel_labels and PIXEL_TUNING,
            variant.needs_annotations and self._annotations,
        )
        return self._folder / f"{variant.key},{settings}" / f"{fold}.json"


def _digest_of_files(source: Path) -> str:
    files = sorted(source.glob("*.png")) if source.is_dir() else [source]
    return _digest([(file.name, hashlib.sha256(file.read_bytes()).digest()) for file in files])


def _digest(*facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:12]
