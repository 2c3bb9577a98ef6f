"""Running a variant on a fold of a library once, and keeping its scores."""

import tempfile
import time
from collections import defaultdict
from dataclasses import replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TypeVar

import numpy as np
from benchmarks.studies.annotations import read_annotations
from benchmarks.studies.cohort import GraphCohort, Numbers, load_cohort, require_whole
from benchmarks.studies.methods import (
    REGIONS,
    MethodOutput,
    Split,
    by_binary_codes,
    by_mean_cosine,
    by_network,
)
from benchmarks.studies.product import by_product
from benchmarks.studies.results import Result, ResultFiles
from benchmarks.studies.scoring import Scores, score
from benchmarks.studies.variants import PIXEL_TUNING, Variant

from napari_shir.cli.output import say
from napari_shir.errors import ShirError
from napari_shir.library import Library
from napari_shir.library.cases.archive import ArchivePath, archive_paths
from napari_shir.library.records import have_two_diagnoses
from napari_shir.library.scale import library_scale
from napari_shir.metrics.splits import assign_folds, hold_out
from napari_shir.model.encoders.encoder import Encoder
from napari_shir.model.encoders.pretrained import default_encoder
from napari_shir.progress import no_progress
from napari_shir.slides.scale import check_model_scale, default_scale, supports
from napari_shir.training.data.examples import ExampleSource, by_case
from napari_shir.training.data.sampling import CaseRegions
from napari_shir.training.recipes import Recipe, Tuning
from napari_shir.training.tuning import fine_tune

Settings = TypeVar("Settings", Recipe, Tuning)


class Runner:
    """Runs variants on a library's folds, and stores and finds their results."""

    def __init__(
        self,
        library: Library,
        folder: Path,
        scale: float | None = None,
        annotations: Path | None = None,
        most_epochs: int | None = None,
    ) -> None:
        self.library, self.most_epochs = library, most_epochs
        paths = list(map(_joined, by_case(archive_paths(library))))
        slides = {region.slide for path in paths for region in path.regions}
        usual = default_scale((slide.mpp for slide in slides), library_scale(library))
        self.scale = usual if scale is None else check_model_scale(scale)
        self.paths = _fine_enough(paths, max(usual, self.scale))
        cases = [path.case for path in self.paths]
        if not have_two_diagnoses(cases):
            raise ShirError("The studies need H&E slides of cases with two or more diagnoses.")
        self._coarsest = max((r.slide for p in self.paths for r in p.regions), key=lambda s: s.mpp)
        if cause := self._too_coarse(self.scale):
            raise ShirError(f"The studies cannot run at {scale:g} µm/px: {cause}.")
        self._annotations = read_annotations(annotations) if annotations else None
        self._fold_of = assign_folds(cases)
        self.folds = sorted(set(self._fold_of.values()))
        self._files = ResultFiles(folder, self.paths, self._fold_of, annotations)
        self._source = ExampleSource(library, no_progress)  # compiles each runtime once
        self.cohort = lru_cache(2)(self._cohort)
        self._tuned_cohort = lru_cache(1)(self._tuned)

    @cached_property
    def encoder(self) -> Encoder:
        """The default encoder, loaded on first use."""
        return default_encoder(self.library.cache_folder)

    def obstacle(self, variant: Variant) -> str | None:
        """Say why a variant cannot run on this library, or return None if it can."""
        if variant.needs_annotations and not self._annotations:
            return "needs --annotations"
        return self._too_coarse(variant.scale or self.scale)

    def settled(self, variant: Variant) -> Variant:
        """Return the variant with the scale and the epochs that this run gives it."""
        epochs = min(variant.epochs, self.most_epochs or variant.epochs)
        scale = variant.scale if variant.is_product else variant.scale or self.scale
        return replace(variant, scale=scale, epochs=epochs)

    def stored(self, variant: Variant, fold: str) -> Result | None:
        """Return the stored result of a variant on a fold, if there is one."""
        return self._files.read(self.settled(variant), self.folds.index(fold))

    def keep(self, variant: Variant, fold: str, result: Result) -> None:
        """Store the result of a variant on a fold."""
        self._files.write(self.settled(variant), self.folds.index(fold), result)

    def run(self, variant: Variant, fold: str) -> Result:
        """Train and score a variant on a fold, without storing the result."""
        variant = self.settled(variant)
        if variant.pixel_labels:
            cohort = self._tuned_cohort(variant.scale, fold)
        else:
            cohort = self.cohort(variant.scale or self.scale, variant.windows)
        if variant.needs_annotations:
            cohort = cohort.with_annotations(self._annotations)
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
                if asked != REGIONS or variant.scores_regions
            },
            curves=found.curves,
            distinct_codes=found.distinct_codes,
            windows_per_view=np.mean([len(graph.windows) for graph in cohort.graphs]),
            encoded_per_view=cohort.encoded_per_view,
            cpu_s=time.process_time() - start,
        )

    def _too_coarse(self, scale: float) -> str | None:
        slide = self._coarsest
        if supports(slide.mpp, scale):
            return None
        return f"{slide.path.name} is too coarse, at {slide.mpp:g} µm/px"

    def _shortened(self, settings: Settings) -> Settings:
        if self.most_epochs is None or self.most_epochs >= settings.epochs:
            return settings
        return settings.model_copy(update={"epochs": self.most_epochs, "min_steps": 1})

    def _split(self, cohort: GraphCohort, fold: str, validates: bool = False) -> Split:
        def numbers(ids: set[str]) -> Numbers:
            return np.flatnonzero([case.case_id in ids for case in cohort.cases])

        others = [case for case in cohort.cases if self._fold_of[case.case_id] != fold]
        own = {case_id for case_id, name in self._fold_of.items() if name == fold}
        asking = hold_out(others) if validates else own
        return Split(numbers({case.case_id for case in others} - asking), numbers(asking))

    def _cohort(self, scale: float, windows: str) -> GraphCohort:
        return load_cohort(self.library, self._source, self.paths, self.encoder, scale, windows)

    def _tuned(self, scale: float, fold: str) -> GraphCohort:
        """Encode the cohort with an encoder that has learned the labels of the archive's tiles."""
        cohort = self.cohort(scale, "quadrants").with_annotations(self._annotations)
        groups = defaultdict(list)
        for number in self._split(cohort, fold).archive:
            for view in cohort.paths[number]:
                for tile, labels in cohort.annotated[view].tiles:
                    groups[number, labels].append(tile)
        # Fine-tuning learns from bags of tiles. In these, every tile has the bag's label.
        bags = [
            CaseRegions(replace(cohort.cases[number], labels=labels), tiles)
            for (number, labels), tiles in groups.items()
        ]
        trunk = self._source.runtime(self.encoder, "trunk")
        tuning = self._shortened(PIXEL_TUNING)
        encoder = fine_tune(self.encoder, trunk, bags, scale, tuning, 0, no_progress)
        with tempfile.TemporaryDirectory(prefix="shir-study-") as scratch:
            return load_cohort(
                Library(scratch),
                self._source,
                self.paths,
                encoder or self.encoder,
                scale,
                "quadrants",
            )

    def _by_product(self, variant: Variant, cohort: GraphCohort, split: Split) -> MethodOutput:
        # Its samples of tiles would pass over a missing slide, even one whose features are stored.
        files = {region.slide.path for path in self.paths for region in path.regions}
        require_whole([f"{file} is missing." for file in sorted(files) if not file.exists()])
        path_of = {path.case.case_id: path for path in self.paths}
        archive, queries = (
            [path_of[cohort.cases[number].case_id] for number in own]
            for own in (split.archive, split.queries)
        )
        recipe = self._shortened(variant.recipe)
        tuning = recipe.tuning and self._shortened(recipe.tuning)
        recipe = recipe.model_copy(update={"tuning": tuning})
        return by_product(
            recipe, variant.scale, self.library, self._source, self.encoder, archive, queries
        )


def _fine_enough(paths: list[ArchivePath], scale: float) -> list[ArchivePath]:
    """Without the views that are too coarse, as the product leaves them out."""
    coarse = [r for path in paths for r in path.regions if not supports(r.slide.mpp, scale)]
    for file in sorted({region.slide.path for region in coarse}):
        say(f"{file} is left out: it is too coarse for {scale:g} µm/px.")
    keys = {region.key for region in coarse}
    return [kept for path in paths if (kept := path.without(keys)).views]


def _joined(paths: list[ArchivePath]) -> ArchivePath:
    """A case's first path, and then the views of its others that no earlier view contains."""
    views, regions = list(paths[0].views), list(paths[0].regions)
    for path in paths[1:]:
        for view, region in zip(path.views, path.regions, strict=True):
            earlier = (other.rect for other in views if other.slide_id == view.slide_id)
            if all(rect.intersection(view.rect) != view.rect for rect in earlier):
                views.append(view)
                regions.append(region)
    return replace(paths[0], views=tuple(views), regions=tuple(regions))


def _scores(cohort: GraphCohort, split: Split, similarity: np.ndarray, of_views: bool) -> Scores:
    patients = [cohort.cases[number].patient_key for number in split.queries]
    if not of_views:
        truth = cohort.case_truth()
        return score(similarity, truth[split.queries], truth[split.archive], patients)
    truth, counts = cohort.view_truth(), [len(cohort.paths[number]) for number in split.queries]
    asked, archived = (truth[cohort.views_of(own)] for own in (split.queries, split.archive))
    return score(similarity, asked, archived, np.repeat(patients, counts).tolist())
