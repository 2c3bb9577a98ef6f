"""Making cases searchable for one model: a vector for each path, made once and kept."""

import time
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import islice

import numpy as np

from napari_shir.errors import SlideError
from napari_shir.indexing.features import IndexReport, coarse_slides_under, index_paths
from napari_shir.library import FeatureStore, Library, TileFeatures
from napari_shir.library.archive import ArchivePath, CasePaths
from napari_shir.model.codes import Model, ViewCode, feature_spec, texture_sample
from napari_shir.model.runtimes import Runtime
from napari_shir.progress import Progress, no_progress
from napari_shir.search.familiarity import TILES_PER_PATH
from napari_shir.search.vector_store import NewEntry, PathRow, VectorStore, path_key
from napari_shir.slides import SlideFile

_CASES_PER_WRITE = 32
_BETWEEN_BATCHES_S = 3
_LOOKING_SHARE = 0.02  # of indexing's time, at most, goes on finding which cases are complete


def read_paths(features: FeatureStore, paths: Sequence[ArchivePath]) -> list[list[TileFeatures]]:
    """The features of each view of these indexed paths."""
    views = iter(features.read([region for path in paths for region in path.regions]))
    return [list(islice(views, len(path.regions))) for path in paths]


def path_row(
    model: Model, path: ArchivePath, views: Sequence[TileFeatures], codes: Sequence[ViewCode]
) -> PathRow:
    """`codes` are those of the views with tissue."""
    vector = looks = np.empty(0, np.float32)
    if codes:
        vector = model.code_paths([codes])[0].vector
        looks = np.zeros((len(views), len(codes[0].look)), np.float32)
        looks[[bool(view.tiles) for view in views]] = [code.look for code in codes]
    textures = texture_sample(views, model.encoder, TILES_PER_PATH)
    return PathRow(path_key(path.regions), vector, looks, textures)


class Filer:
    """Writes cases' entries in a model's vector store, where any engine then finds them."""

    def __init__(self, library: Library, model: Model, features_in: Library | None = None) -> None:
        self.store = VectorStore(library.cache_folder, model.name)
        self._library, self._model = features_in or library, model
        self.features = FeatureStore(self._library, feature_spec(model))

    def index(
        self,
        cases: Sequence[CasePaths],
        runtime: Callable[[], Runtime],
        progress: Progress,
        scheduler: str | None = None,
        keeps_all_features: bool = False,
    ) -> IndexReport:
        """Cases are filed in batches while it runs.

        With `keeps_all_features`, paths that have their vectors but no features are encoded too.
        """
        complete = self.store.complete(case.row for case in cases)
        waiting = self.file_coded([case for case in cases if case.row.case_id not in complete])
        if self._library.is_read_only:
            missing = self._missing(waiting)
            self._file([case for case in waiting if missing.isdisjoint(_keys(case))])
            rest = [case for case in waiting if not missing.isdisjoint(_keys(case))]
            own = Filer(self._library, self._model, Library(self._library.cache_folder / "own"))
            return own.index(rest, runtime, progress)
        next_batch_s = time.monotonic()

        def file_a_batch(stage: str, done: int, total: int) -> None:
            nonlocal waiting, next_batch_s
            progress(stage, done, total)
            if waiting and 0 < done < total and (start_s := time.monotonic()) >= next_batch_s:
                missing = self._missing(waiting)
                pause_s = max(_BETWEEN_BATCHES_S, (time.monotonic() - start_s) / _LOOKING_SHARE)
                lacking = {c.row.case_id for c in waiting if not missing.isdisjoint(_keys(c))}
                self._file([case for case in waiting if case.row.case_id not in lacking])
                waiting = [case for case in waiting if case.row.case_id in lacking]
                next_batch_s = time.monotonic() + pause_s

        paths = [path for case in (cases if keeps_all_features else waiting) for path in case.paths]
        if not paths:
            return IndexReport()
        _, report = index_paths(self.features, runtime, paths, file_a_batch, scheduler)
        self._file(waiting, self._missing(waiting), report.problems, progress)
        return report

    def file_coded(self, cases: Sequence[CasePaths]) -> list[CasePaths]:
        """File those whose paths all have their vectors, and return the others."""
        known = self.store.known(path_key(path.regions) for case in cases for path in case.paths)
        coded, others = list[CasePaths](), list[CasePaths]()
        for case in cases:
            is_coded = all(path_key(path.regions) in known for path in case.paths)
            (coded if is_coded else others).append(case)
        self._file(coded)
        return others

    def _missing(self, cases: Sequence[CasePaths]) -> set[str]:
        regions = (region for case in cases for path in case.paths for region in path.regions)
        return {region.key for region in self.features.missing(regions)}

    def _file(
        self,
        cases: Sequence[CasePaths],
        failed: set[str] | None = None,
        problems: Sequence[str] = (),
        progress: Progress = no_progress,
    ) -> None:
        """A path without its `failed` regions has its own key, so the whole is tried again."""
        failed = failed or set()
        for start in range(0, len(cases), _CASES_PER_WRITE):
            progress("Building the search index", start, len(cases))
            batch = cases[start : start + _CASES_PER_WRITE]
            kept = [[k for p in case.paths if (k := p.without(failed)).views] for case in batch]
            rows = self._rows([path for paths in kept for path in paths])
            self.store.add_entries(
                [
                    _entry(case, paths, rows, _reasons(case, failed, problems, self._model.scale))
                    for case, paths in zip(batch, kept, strict=True)
                ]
            )
        if cases:
            progress("Building the search index", len(cases), len(cases))

    def _rows(self, paths: Sequence[ArchivePath]) -> dict[str, PathRow]:
        model, rows = self._model, self.store.paths(path_key(path.regions) for path in paths)
        if new := [path for path in paths if path_key(path.regions) not in rows]:
            coded = [
                path_row(model, path, views, model.code_views([v for v in views if v.tiles]))
                for path, views in zip(new, read_paths(self.features, new), strict=True)
            ]
            self.store.add_paths(coded)
            rows |= {row.key: row for row in coded}
        return rows


def _entry(
    case: CasePaths,
    paths: Sequence[ArchivePath],
    rows: dict[str, PathRow],
    problems: Sequence[str] = (),
) -> NewEntry:
    """The case's first path goes last, where it is the sample in the check for unlike tissue."""
    coded = [(rows[path_key(path.regions)], path.views) for path in reversed(paths)]
    return NewEntry(case.row, [(row, views) for row, views in coded if row.vector.size], problems)


def _keys(case: CasePaths) -> Iterable[str]:
    return (region.key for path in case.paths for region in path.regions)


def _reasons(
    case: CasePaths, failed: Collection[str], problems: Sequence[str], scale: float
) -> list[str]:
    slides = {r.slide: None for path in case.paths for r in path.regions if r.key in failed}
    coarse = coarse_slides_under(case.paths, scale) if slides else {}
    return [coarse.get(slide) or _reason(slide, problems) for slide in slides]


def _reason(slide: SlideFile, problems: Sequence[str]) -> str:
    try:
        slide.open()  # when a drive is away, looking among all the problems would be slow
    except SlideError as error:
        return str(error)
    own = (p for name in (str(slide.path), slide.path.name) for p in problems if name in p)
    return next(own, f"{slide.path} could not be encoded.")
