"""`Engine`: recommendations, indexing and training for one library."""

import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import TypeVar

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
from napari_shir.engine.encoding.encoders import Encoders
from napari_shir.engine.encoding.evidence_mapper import EvidenceMapper
from napari_shir.engine.encoding.prefetch import Prefetcher
from napari_shir.engine.encoding.query_coder import QueryCoder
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
from napari_shir.engine.serving import Serving
from napari_shir.errors import ModelError, ShirError
from napari_shir.evaluation import EvaluateOptions, Evaluation, evaluate
from napari_shir.indexing.graph import IndexReport
from napari_shir.indexing.tissue import index_archive
from napari_shir.library import CaseSource, Library
from napari_shir.library.cases.archive import ArchiveMark, archive_mark
from napari_shir.library.embeddings.tissue_packs import IndexChangedError
from napari_shir.library.embeddings.tissue_store import TissueStore
from napari_shir.library.erasure.schedule import postponing_erasure
from napari_shir.library.importing.run import read_cases
from napari_shir.library.records import is_encodable_stain
from napari_shir.model.runtime.interface import device_name
from napari_shir.options import Blinding, SearchOptions
from napari_shir.paths import View
from napari_shir.progress import Progress, no_progress
from napari_shir.slides import Rect, Region, open_slide
from napari_shir.slides.polygon import Polygon, bounding_rect
from napari_shir.training import job
from napari_shir.wording import NO_OTHER_PATIENT

_REPORTS_READ_AHEAD = 500  # more wait for the first text, so that a server is soon ready
_TILES_A_STEP = 64  # of wide views, where a reader waits for each answer

Result = TypeVar("Result")


class Engine:
    """Follows the library's changes by itself. Any thread may call it.

    It indexes what is missing before it answers, and encodes all of a wide view. With
    `defers_backlog` it does only a little of either: it serves what is indexed while `shir index`
    does the rest, and refines its answer to a wide view each time that it is asked again.
    """

    def __init__(
        self, library: Library, progress: Progress = no_progress, defers_backlog: bool = False
    ) -> None:
        self.library = library
        self._outer_progress, self._defers_backlog = progress, defers_backlog
        self._device = device_name()
        self._following, self._loading = threading.Lock(), threading.RLock()
        self._encoders: Encoders | None = None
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
        *,
        like: Sequence[View] = (),
        unlike: Sequence[View] = (),
    ) -> Recommendation:
        """Rank the archive for a path, a text or both. No case of its own patient is returned.

        `like` and `unlike` are archived regions that the reader marked as right or wrong.
        """
        query = path_query(self._current().slide, views, options.slide_id if options else None)
        query = query.with_text(text).with_marks(self.library, like, unlike)
        return self._answer(query, top, options)

    def prefetch(self, views: Sequence[View], wait: bool = False) -> None:
        """Encode these views in the background, the first at once and the rest gently.

        Each call replaces the last. Unless told to `wait`, it returns at once.
        """
        require_within("views to prefetch", len(views), MAX_PREFETCHED_VIEWS, least=0)
        wanted = tuple(views)

        def wish() -> tuple[QueryCoder, list[Region]]:
            with self._following_activity():
                serving = self._current()
                slides = [serving.slide(view.slide_id) for view in wanted]
                coder = serving.images().coder
            if coder is None:
                raise ShirError(NO_OTHER_PATIENT)
            pairs = zip(slides, wanted, strict=True)
            return coder, [Region(s, view.rect) for s, view in pairs if is_encodable_stain(s.stain)]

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
        *,
        like: Sequence[View] = (),
        unlike: Sequence[View] = (),
    ) -> Recommendation:
        """Rank the archive for rectangles of any slide, or else for all of it."""
        query = slide_query(self.library, path, rects, mpp).with_marks(self.library, like, unlike)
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
        *,
        like: Sequence[View] = (),
        unlike: Sequence[View] = (),
    ) -> SimilarRegions:
        """The archived regions most like a view, or like the part of it inside a polygon."""
        query = path_query(partial(listed_slide, self.library), [view])
        query = query.with_marks(self.library, like, unlike)
        return self._similar_regions(replace(query, blinding=blinding), polygon, top)

    def similar_regions_of_slide(
        self,
        path: str | os.PathLike[str],
        rect: Rect | None = None,
        polygon: Polygon = (),
        mpp: float | None = None,
        top: int = DEFAULT_TOP,
        *,
        like: Sequence[View] = (),
        unlike: Sequence[View] = (),
    ) -> SimilarRegions:
        """Likewise for any slide: for a rectangle, a polygon, or else all of it."""
        rect = rect or (bounding_rect(polygon) if polygon else open_slide(path).bounds)
        query = slide_query(self.library, path, [rect], mpp).with_marks(self.library, like, unlike)
        return self._similar_regions(query, polygon, top)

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
        """Map all of any slide; by default, for the label that it suggests."""
        query = slide_query(self.library, path, [bounds := open_slide(path).bounds], mpp)
        if label is not None:
            return self._evidence(query, label, [bounds], None)
        labels = self._current().present_labels(self._current_mapper().model).names
        result = self.recommend_slide(path, mpp=mpp)
        suggested = [d.label for d in result.differential]
        suggested += [name for match in result.matches for name in match.labels]
        if (label := next(filter(labels.__contains__, suggested), None)) is None:
            raise ShirError(f"{' '.join(result.notes)} Choose a label: {'; '.join(labels)}.")
        evidence = self._evidence(query, label, [bounds], None)
        return evidence.model_copy(update={"notes": result.notes})

    def prepare(self) -> Status:
        """Load the models and index what is missing now, so that no recommendation has to."""
        encoders = self._encoders_for(archive_mark(self.library))
        with ThreadPoolExecutor(1) as other_core:
            compiling = other_core.submit(encoders.compile)
            self._search(lambda serving: serving.images().index.prepare())
            compiling.result()
        with self._request() as serving:
            if serving.searchable_cases(None) <= _REPORTS_READ_AHEAD:
                _ = serving.snapshot.reports
        return self.status()

    def status(self) -> Status:
        """Answers at once, whatever else is running."""
        serving, mark = self._serving, archive_mark(self.library)
        images = serving.loaded_images() if serving else None
        model = images.encoders.model if images else None
        return Status(
            device=self._device,
            model=mark.state.active_model,
            text_model=mark.state.active_text_model,
            labels=serving.present_labels(model).names if serving and model else (),
            encoder=images.encoders.frozen.encoder.card.credit if images else None,
            ready=serving is not None and serving.ready_at == mark,
            searchable_cases=serving.searchable_cases(images) if serving else 0,
            pending_cases=images.pending_cases if images else 0,
            unindexed_cases=len(images.unindexed) if images else 0,
            activity=next(iter(self._activities.copy().values()), None),
            problems=images.problems if images else [],
        )

    def index(self, scheduler: str | None = None) -> IndexReport:
        """Build whatever the tissue index lacks. Every case is searchable early, by a sample.

        With a `scheduler`, the address of a Dask cluster that shares the storage, it runs there.
        """
        report = IndexReport()
        with postponing_erasure(self.library), self._request() as serving:
            diagnosed = serving.numbering.diagnosed()
            if (diagnosed & serving.numbering.with_slides[: len(diagnosed)]).any():
                frozen = self._encoders_for(serving.mark).frozen
                store = TissueStore(self.library, frozen.encoder.digest)
                report = index_archive(store, frozen, self._progress, scheduler)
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
        if (serving := self._serving) and (images := serving.loaded_images()) and images.coder:
            images.coder.forget()

    def _answer(self, query: Query, top: int, options: SearchOptions | None) -> Recommendation:
        own = options or SearchOptions()
        if own.most_tiles is None and self._defers_backlog:
            own = replace(own, most_tiles=_TILES_A_STEP)
        return self._search(lambda serving: answer(serving, query, top, own, self._progress))

    def _similar_regions(self, query: Query, polygon: Polygon, top: int) -> SimilarRegions:
        require_within("matches", top, MAX_REGION_TOP)
        if polygon:
            [region], bounds = query.regions, bounding_rect(polygon)
            inside = region.rect.intersection(bounds) or region.rect
            query = replace(query, regions=[Region(region.slide, inside)])
        return self._search(lambda serving: similar_regions(serving, query, polygon, top))

    def _search(self, search: Callable[[Serving], Result]) -> Result:
        """Another process may replace a part of the tissue index just as it is being read."""
        with self._request() as serving:
            try:
                return search(serving)
            except IndexChangedError:
                serving.images(rereads=True)
                return search(serving)

    def _evidence(
        self, query: Query, label: str, rects: Sequence[Rect], most_tiles: int | None
    ) -> EvidenceMap:
        if most_tiles is not None:
            require_within("tiles", most_tiles, sys.maxsize)
        mapper = self._current_mapper()
        require_usable(query, mapper.model.card.evidence_scale)
        slide, labels = query.regions[0].slide, self._current().present_labels(mapper.model)
        return mapper.map(slide, labels, label, rects, most_tiles, self._outer_progress)

    def _current_mapper(self) -> EvidenceMapper:
        with self._loading:
            if (model := self._encoders_for(archive_mark(self.library)).model) is None:
                raise ModelError("An evidence map needs a trained model. Train one first.")
            if self._mapper is None or self._mapper.model is not model:
                self._mapper = EvidenceMapper(model, self.library.cache_folder)
            return self._mapper

    @contextmanager
    def _request(self) -> Iterator[Serving]:
        with self._following_activity(), self._prefetcher.paused():
            yield self._current()

    @contextmanager
    def _following_activity(self) -> Iterator[None]:
        """This thread's progress shows in the status, and no longer."""
        try:
            yield
        finally:
            self._activities.pop(threading.get_ident(), None)

    def _current(self) -> Serving:
        if (serving := self._serving) and serving.mark == archive_mark(self.library):
            return serving
        with self._following:
            serving, mark = self._serving, archive_mark(self.library)
            if serving is None or not serving.follow(mark):
                serving = self._serving = Serving(
                    self.library, mark, self._encoders_for, self._defers_backlog, self._progress
                )
            return serving

    def _encoders_for(self, mark: ArchiveMark) -> Encoders:
        with self._loading:
            if self._encoders is None or self._encoders.model_name != mark.state.active_model:
                self._encoders = Encoders(self.library, mark.state.active_model)
            return self._encoders

    def _progress(self, stage: str, done: int, total: int) -> None:
        self._activities[threading.get_ident()] = Activity(stage=stage, done=done, total=total)
        self._outer_progress(stage, done, total)
