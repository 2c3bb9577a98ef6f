"""`Engine`: recommendations, indexing and training for one library."""

import os
import sys
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from napari_shir.api import EvidenceMap, SimilarRegions
from napari_shir.api.training import TrainReport
from napari_shir.api.types import (
    DEFAULT_TOP,
    MAX_PREFETCHED_VIEWS,
    MAX_REGION_TOP,
    Activity,
    Recommendation,
    Status,
)
from napari_shir.engine.answer import answer
from napari_shir.engine.evidence_mapper import EvidenceMapper
from napari_shir.engine.images import present_labels
from napari_shir.engine.prefetch import Prefetcher
from napari_shir.engine.queries import (
    Query,
    case_query,
    listed_slide,
    path_query,
    require_usable,
    require_within,
    slide_query,
)
from napari_shir.engine.region_search import similar_regions
from napari_shir.engine.serving import Serving, Tally
from napari_shir.engine.view_coder import ViewCoder
from napari_shir.errors import ModelError, ShirError
from napari_shir.evaluation import EvaluateOptions, Evaluation, evaluate
from napari_shir.library import CaseSource, Library
from napari_shir.library.archive import ArchiveMark, archive_mark, case_paths
from napari_shir.library.erasure.schedule import postponing_erasure
from napari_shir.library.importing import read_cases
from napari_shir.library.records import is_encodable_stain
from napari_shir.model.runtimes import device_name
from napari_shir.model.trained import TrainedModel
from napari_shir.paths import View
from napari_shir.progress import Progress, no_progress
from napari_shir.search_options import Blinding, SearchOptions
from napari_shir.slides import Rect, Region, open_slide
from napari_shir.slides.polygon import Polygon, bounding_rect
from napari_shir.training import job
from napari_shir.training.active import active_model
from napari_shir.training.indexing import IndexReport
from napari_shir.training.searchable import Filer

_REPORTS_READ_AHEAD = 500  # more wait for the first text, so that a server is soon ready


class Engine:
    """Follows the library's changes by itself. Any thread may call it.

    It indexes what is missing before it answers. With `defers_backlog` it does so only if that is
    little, and otherwise serves what is indexed while `shir index` does the rest.
    """

    def __init__(
        self, library: Library, progress: Progress = no_progress, defers_backlog: bool = False
    ) -> None:
        self.library = library
        self._outer_progress, self._defers_backlog = progress, defers_backlog
        self._device = device_name()
        self._following, self._loading = threading.Lock(), threading.RLock()
        self._coder: ViewCoder | None = None
        self._coder_mark: ArchiveMark | None = None
        self._serving: Serving | None = None
        self._mapper: EvidenceMapper | None = None
        self._activities: dict[int, Activity] = {}  # by thread
        self._prefetcher = Prefetcher()

    def recommend(
        self,
        views: Sequence[View] = (),
        top: int = DEFAULT_TOP,
        text: str = "",
        options: SearchOptions | None = None,
    ) -> Recommendation:
        """Rank the archive for a path, a text or both. No case of its own patient is returned."""
        with self._request() as serving:
            query = path_query(serving.slide, views, options.slide_id if options else None)
            return answer(serving, query.with_text(text), top, options or SearchOptions())

    def prefetch(self, views: Sequence[View], wait: bool = False) -> None:
        """Encode these views in the background, the first at once and the rest gently.

        Each call replaces the last. Unless told to `wait`, it returns at once.
        """
        require_within("views to prefetch", len(views), MAX_PREFETCHED_VIEWS, least=0)
        wanted = tuple(views)

        def wish() -> tuple[ViewCoder, list[Region]]:
            serving = self._current()
            slides = [serving.slide(view.slide_id) for view in wanted]
            pairs = zip(slides, wanted, strict=True)
            regions = [Region(s, view.rect) for s, view in pairs if is_encodable_stain(s.stain)]
            return self._coder_for(serving.mark), regions

        self._prefetcher.replace(wish)
        if wait:
            self._prefetcher.finish()

    def recommend_slide(
        self,
        path: str | os.PathLike[str],
        rects: Sequence[Rect] = (),
        mpp: float | None = None,
        top: int = DEFAULT_TOP,
        text: str = "",
        options: SearchOptions | None = None,
    ) -> Recommendation:
        """Rank the archive for rectangles of any slide, or else for its proposed path."""
        query = slide_query(self.library, path, rects, mpp)
        return self._answer(query.with_text(text), top, options)

    def recommend_cases(
        self, source: CaseSource, top: int = DEFAULT_TOP, options: SearchOptions | None = None
    ) -> list[tuple[str, Recommendation]]:
        """Rank the archive for what each case of a table or folder has. None of them is added."""
        cases = read_cases(source, self.library, self._outer_progress)
        results = []
        for done, case in enumerate(cases, 1):
            result = self._answer(case_query(self.library, case), top, options)
            if not result.matches and not result.notes:
                result.notes.append("This case has nothing that this method compares.")
            results.append((case.entry.case_id, result))
            self._outer_progress("Recommending", done, len(cases))
        return results

    def similar_regions(
        self,
        view: View,
        polygon: Polygon = (),
        top: int = DEFAULT_TOP,
        blinding: Blinding | None = None,
    ) -> SimilarRegions:
        """The archived regions most like a view, or like the part of it inside a polygon."""
        query = path_query(partial(listed_slide, self.library), [view])
        return self._similar_regions(replace(query, blinding=blinding), polygon, top)

    def similar_regions_of_slide(
        self,
        path: str | os.PathLike[str],
        rect: Rect | None = None,
        polygon: Polygon = (),
        mpp: float | None = None,
        top: int = DEFAULT_TOP,
    ) -> SimilarRegions:
        """Likewise for any slide: for a rectangle, a polygon, or else all of it."""
        rect = rect or (bounding_rect(polygon) if polygon else open_slide(path).bounds)
        return self._similar_regions(slide_query(self.library, path, [rect], mpp), polygon, top)

    def evidence(
        self,
        slide_id: int,
        label: str,
        views: Sequence[View] | None = None,
        most_tiles: int | None = None,
    ) -> EvidenceMap:
        """Map a label under these views, or else over the whole slide.

        With `most_tiles` it returns after that many new tiles, and goes on when asked again.
        """
        whole = View.of(slide_id, listed_slide(self.library, slide_id).bounds)
        query = path_query(self.library.slide, [whole])
        seen = (
            path_query(self.library.slide, [v for v in views if v.slide_id == slide_id])
            if views is not None
            else query
        )
        return self._evidence(query, label, [region.rect for region in seen.regions], most_tiles)

    def evidence_of_slide(
        self, path: str | os.PathLike[str], label: str | None = None, mpp: float | None = None
    ) -> EvidenceMap:
        """Map all of any slide; by default, for the label that its proposed path suggests."""
        query = slide_query(self.library, path, [bounds := open_slide(path).bounds], mpp)
        if label is not None:
            return self._evidence(query, label, [bounds], None)
        labels = present_labels(self.library, self._current_mapper().model).names
        result = self.recommend_slide(path, mpp=mpp)
        suggested = [d.label for d in result.differential]
        suggested += [name for match in result.matches for name in match.labels]
        if (label := next(filter(labels.__contains__, suggested), None)) is None:
            raise ShirError(f"{' '.join(result.notes)} Choose a label: {'; '.join(labels)}.")
        evidence = self._evidence(query, label, [bounds], None)
        return evidence.model_copy(update={"notes": result.notes})

    def prepare(self) -> Status:
        """Load the models and index what is missing now, so that no recommendation has to."""
        tiles = self._coder_for(archive_mark(self.library)).tiles
        with ThreadPoolExecutor(1) as other_core:
            compiling = other_core.submit(lambda: tiles.runtime)
            with self._request() as serving, serving.lock:
                serving.images().familiarity()
            compiling.result()
        with self._request() as serving:
            if (
                serving.register.with_report & serving.register.diagnosed
            ).sum() <= _REPORTS_READ_AHEAD:
                _ = serving.snapshot.reports
        return self.status()

    def status(self) -> Status:
        """Answers at once, whatever else is running."""
        serving, mark = self._serving, archive_mark(self.library)
        if serving:
            serving.look_for_entries()
        images, tally = (serving.loaded_images, serving.tally) if serving else (None, Tally())
        return Status(
            device=self._device,
            model=mark.state.active_model,
            text_model=mark.state.active_text_model,
            labels=images.labels.names if images else (),
            encoder=images.coder.model.encoder.card.credit if images else None,
            ready=images is not None and tally.mark == mark,
            searchable_cases=tally.searchable_cases,
            pending_cases=tally.pending_cases,
            activity=next(iter(self._activities.copy().values()), None),
            problems=tally.problems,
        )

    def index(self, scheduler: str | None = None) -> IndexReport:
        """Encode whatever the archive's paths lack. Cases become searchable in batches.

        With a `scheduler`, the address of a Dask cluster that shares the storage, it runs there.
        """
        report, self._serving = IndexReport(), None
        with postponing_erasure(self.library), self._request() as serving:
            cases = case_paths(self.library)
            if any(case.paths for case in cases):
                coder = self._coder_for(serving.mark)
                report = Filer(self.library, coder.model).index(
                    cases,
                    lambda: coder.tiles.runtime,
                    self._progress,
                    scheduler,
                    keeps_all_features=True,
                )
                serving.images()
            _ = serving.snapshot.reports
        return report

    def train(self, options: job.TrainOptions | None = None) -> TrainReport:
        """The model in use goes on serving until the new one is complete."""
        self.library.require_writable("it cannot keep a new model")
        return job.train(self.library, options or job.TrainOptions(), self._outer_progress)

    def evaluate(self, options: EvaluateOptions | None = None) -> Evaluation:
        """Cross-validate a recipe by patient, beside the baselines. No model is put to use."""
        return evaluate(self.library, options or EvaluateOptions(), self._outer_progress)

    def clear_caches(self) -> None:
        """Forget the tiles and views of earlier queries."""
        if self._coder:
            self._coder.forget()

    def _answer(self, query: Query, top: int, options: SearchOptions | None) -> Recommendation:
        with self._request() as serving:
            return answer(serving, query, top, options or SearchOptions())

    def _similar_regions(self, query: Query, polygon: Polygon, top: int) -> SimilarRegions:
        require_within("matches", top, MAX_REGION_TOP)
        if polygon:
            bounding_rect(polygon)
        with self._request() as serving:
            return similar_regions(serving, query, polygon, top)

    def _evidence(
        self, query: Query, label: str, rects: Sequence[Rect], most_tiles: int | None
    ) -> EvidenceMap:
        if most_tiles is not None:
            require_within("tiles", most_tiles, sys.maxsize)
        mapper = self._current_mapper()
        require_usable(query, mapper.model.card.evidence_scale)
        slide, labels = query.regions[0].slide, present_labels(self.library, mapper.model)
        return mapper.map(slide, labels, label, rects, most_tiles, self._outer_progress)

    def _current_mapper(self) -> EvidenceMapper:
        with self._loading:
            model = self._coder_for(archive_mark(self.library)).model
            if not isinstance(model, TrainedModel):
                raise ModelError("An evidence map needs a trained model. Train one first.")
            if self._mapper is None or self._mapper.model is not model:
                self._mapper = EvidenceMapper(model, self.library.cache_folder)
            return self._mapper

    @contextmanager
    def _request(self) -> Iterator[Serving]:
        try:
            with self._prefetcher.paused():
                yield self._current()
        finally:
            self._activities.pop(threading.get_ident(), None)

    def _current(self) -> Serving:
        if (serving := self._serving) and serving.mark == archive_mark(self.library):
            return serving
        with self._following:
            serving, mark = self._serving, archive_mark(self.library)
            if serving is None or not serving.follow(mark):
                serving = self._serving = Serving(
                    self.library, mark, self._coder_for, self._defers_backlog, self._progress
                )
            return serving

    def _coder_for(self, mark: ArchiveMark) -> ViewCoder:
        with self._loading:
            if self._coder is None or mark != self._coder_mark:
                loaded = self._coder.model if self._coder else None
                model = active_model(self.library, mark.state.active_model, loaded)
                if self._coder is None or model is not loaded:
                    self._coder = ViewCoder(model, self.library.cache_folder)
                self._coder_mark = mark
            return self._coder

    def _progress(self, stage: str, done: int, total: int) -> None:
        self._activities[threading.get_ident()] = Activity(stage=stage, done=done, total=total)
        self._outer_progress(stage, done, total)
