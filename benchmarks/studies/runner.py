"""Running a variant on a fold of a library once, and keeping its scores."""

import hashlib
import tempfile
import time
from collections import defaultdict
from dataclasses import replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TypeVar

import numpy as np
from benchmarks.studies.annotations import read_annotations
from benchmarks.studies.cohort import Cohort, Numbers, load_cohort
from benchmarks.studies.fitting import Curves
from benchmarks.studies.methods import (
    REGIONS,
    Comparison,
    Split,
    by_binary_codes,
    by_mean_cosine,
    by_network,
)
from benchmarks.studies.product import by_product
from benchmarks.studies.scoring import Scores, score
from benchmarks.studies.variants import Variant
from pydantic import BaseModel

from napari_shir.atomic import staged
from napari_shir.errors import ShirError
from napari_shir.library import Library
from napari_shir.library.archive import archive_paths, encodable_mpps, prefer_readings
from napari_shir.library.records import have_two_diagnoses
from napari_shir.metrics.splits import assign_folds, hold_out
from napari_shir.model.encoder import Encoder
from napari_shir.model.pretrained import default_encoder
from napari_shir.progress import no_progress
from napari_shir.slides.scale import check_model_scale, default_scale, supports
from napari_shir.training.examples import ExampleSource, by_case
from napari_shir.training.recipes import RECIPES, Recipe, Tuning
from napari_shir.training.sampling import CaseRegions
from napari_shir.training.tuning import fine_tune

RESULTS_VERSION = 1  # raise it when a change would give a stored row other scores
PIXEL_TUNING = Tuning(tile_budget=400)

Settings = TypeVar("Settings", Recipe, Tuning)


class Result(BaseModel, frozen=True):
    scores: dict[str, Scores]  # by what was asked
    curves: Curves
    distinct_codes: int | None
    windows_per_view: float
    encoded_per_view: float
    cpu_s: float


class Runner:
    def __init__(
        self,
        library: Library,
        folder: Path,
        scale: float | None = None,
        annotations: Path | None = None,
        most_epochs: int | None = None,
    ) -> None:
        self.library, self._most_epochs = library, most_epochs
        self.paths = [own[0] for own in by_case(prefer_readings(archive_paths(library)))]
        cases = [path.case for path in self.paths]
        if not have_two_diagnoses(cases):
            raise ShirError("The studies need H&E slides of cases with two or more diagnoses.")
        self._mpps = encodable_mpps(library)
        self.scale = check_model_scale(scale) if scale else default_scale(self._mpps)
        self._annotations = read_annotations(annotations) if annotations else None
        self._fold_of = assign_folds(cases)
        self.folds = sorted(set(self._fold_of.values()))
        self.folder = folder / self._digest(annotations)
        self.cohort = lru_cache(2)(self._cohort)
        self._tuned_cohort = lru_cache(1)(self._tuned)

    @cached_property
    def encoder(self) -> Encoder:
        return default_encoder(self.library.cache_folder)

    def obstacle(self, variant: Variant, asked: str) -> str | None:
        """Why this cannot be run on this library."""
        if (variant.needs_annotations or asked == REGIONS) and not self._annotations:
            return "needs --annotations"
        if not all(supports(mpp, variant.scale or self.scale) for mpp in self._mpps):
            return "the slides are too coarse"
        return None

    def settled(self, variant: Variant) -> Variant:
        """With the scale and the epochs that this run gives it."""
        epochs = min(variant.epochs, self._most_epochs or variant.epochs)
        return replace(variant, scale=variant.scale or self.scale, epochs=epochs)

    def stored(self, variant: Variant, fold: str) -> Result | None:
        file = self._file(variant, fold)
        return Result.model_validate_json(file.read_bytes()) if file.exists() else None

    def keep(self, variant: Variant, fold: str, result: Result) -> None:
        with staged(self._file(variant, fold)) as unfinished:
            unfinished.write_text(result.model_dump_json(), "utf-8")

    def run(self, variant: Variant, fold: str) -> Result:
        variant = self.settled(variant)
        if variant.pixel_labels:
            cohort = self._tuned_cohort(variant.scale, fold)
        else:
            cohort = self.cohort(variant.scale, variant.windows)
        cohort, start = cohort.disturbed(variant), time.process_time()
        split = self._split(cohort, fold, variant.validates)
        if not len(split.queries):
            raise ShirError(f"Fold {fold} leaves no case to ask with. This needs more patients.")
        method = {
            "network": by_network,
            "cosine": by_mean_cosine,
            "binary-codes": by_binary_codes,
        }.get(variant.method, self._by_product)
        found = method(variant, cohort, split)
        return Result(
            scores={
                asked: _scores(cohort, split, similarity.numpy(), asked == REGIONS)
                for asked, similarity in found.similarities.items()
                if asked != REGIONS or cohort.annotated
            },
            curves=found.curves,
            distinct_codes=found.distinct_codes,
            windows_per_view=np.mean([len(graph.windows) for graph in cohort.graphs]),
            encoded_per_view=cohort.encoded_per_view,
            cpu_s=time.process_time() - start,
        )

    def _digest(self, annotations: Path | None) -> str:
        """Other cases, labels or views get another folder, so that no stale score is shown."""
        digest = hashlib.sha256(repr((RESULTS_VERSION, sorted(self._fold_of.items()))).encode())
        for path in self.paths:
            facts = path.case.patient_key, path.case.labels, [own.key for own in path.regions]
            digest.update(repr(facts).encode())
        if annotations:
            for file in (
                sorted(annotations.glob("*.png")) if annotations.is_dir() else [annotations]
            ):
                digest.update(file.read_bytes())
        return digest.hexdigest()[:12]

    def _shortened(self, settings: Settings) -> Settings:
        if self._most_epochs is None or self._most_epochs >= settings.epochs:
            return settings
        return settings.model_copy(update={"epochs": self._most_epochs, "min_steps": 1})

    def _file(self, variant: Variant, fold: str) -> Path:
        return self.folder / self.settled(variant).key / f"{self.folds.index(fold)}.json"

    def _split(self, cohort: Cohort, fold: str, validates: bool = False) -> Split:
        def numbers(ids: set[str]) -> Numbers:
            return np.flatnonzero([case.case_id in ids for case in cohort.cases])

        others = [case for case in cohort.cases if self._fold_of[case.case_id] != fold]
        own = {case_id for case_id, name in self._fold_of.items() if name == fold}
        asking = hold_out(others) if validates else own
        return Split(numbers({case.case_id for case in others} - asking), numbers(asking))

    def _cohort(self, scale: float, windows: str) -> Cohort:
        return load_cohort(
            self.library, self.paths, self.encoder, scale, windows, self._annotations
        )

    def _tuned(self, scale: float, fold: str) -> Cohort:
        """Through an encoder that has learned the labels of the archive's tiles."""
        cohort, groups = self.cohort(scale, "quadrants"), defaultdict(list)
        for number in self._split(cohort, fold).archive:
            for view in cohort.paths[number]:
                for tile, labels in cohort.annotated[view].tiles:
                    groups[number, labels].append(tile)
        # Fine-tuning learns from bags of tiles. In these, every tile has the bag's label.
        bags = [
            CaseRegions(replace(cohort.cases[number], labels=labels), tiles)
            for (number, labels), tiles in groups.items()
        ]
        trunk = ExampleSource(self.library, no_progress).runtime(self.encoder, "trunk")
        tuning = self._shortened(PIXEL_TUNING)
        encoder = fine_tune(self.encoder, trunk, bags, scale, tuning, 0, no_progress)
        with tempfile.TemporaryDirectory(prefix="shir-study-") as scratch:
            return load_cohort(
                Library(scratch),
                self.paths,
                encoder or self.encoder,
                scale,
                "quadrants",
                self._annotations,
            )

    def _by_product(self, variant: Variant, cohort: Cohort, split: Split) -> Comparison:
        path_of = {path.case.case_id: path for path in self.paths}
        archive, queries = (
            [path_of[cohort.cases[number].case_id] for number in own]
            for own in (split.archive, split.queries)
        )
        recipe = self._shortened(RECIPES[variant.method])
        tuning = recipe.tuning and self._shortened(recipe.tuning)
        recipe = recipe.model_copy(update={"tuning": tuning})
        return by_product(recipe, self.library, self.encoder, archive, queries)


def _scores(cohort: Cohort, split: Split, similarity: np.ndarray, of_views: bool) -> Scores:
    patients = [cohort.cases[number].patient_key for number in split.queries]
    if not of_views:
        truth = cohort.case_truth()
        return score(similarity, truth[split.queries], truth[split.archive], patients)
    truth, counts = cohort.view_truth(), [len(cohort.paths[number]) for number in split.queries]
    asked, archived = (truth[cohort.views_of(own)] for own in (split.queries, split.archive))
    return score(similarity, asked, archived, np.repeat(patients, counts).tolist())
