"""`Engine`: recommendations, indexing and training for one library."""

import os
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from napari_shir.api import EvidenceMap, Recommendation, SimilarRegions, Status, TellingPlaces
from napari_shir.api.training import TrainReport
from napari_shir.api.types import DEFAULT_TOP, MAX_PREFETCHED_VIEWS, MAX_REGION_TOP, Activity
from napari_shir.engine.answer import answer
from napari_shir.engine.queries import (
    Query,
    case_query,
    listed_slide,
    path_query,
    require_within,
    slide_query,
)
from napari_shir.engine.query_files import QueryFiles
from napari_shir.engine.real_places import with_real_matches
from napari_shir.engine.served_library import ServedLibrary
from napari_shir.errors import ShirError
from napari_shir.indexing.report import IndexReport
from napari_shir.library import CaseSource, Library, postponing_erasure
from napari_shir.library.cases.archive import archive_version
from napari_shir.library.embeddings.tissue_packs import IndexChangedError
from napari_shir.library.importing.run import read_cases
from napari_shir.model import import_network_libraries
from napari_shir.options import Blinding, EvaluateOptions, SearchOptions, TrainOptions
from napari_shir.paths import View
from napari_shir.progress import Progress, no_progress
from napari_shir.slides import Polygon, Rect, Region
from napari_shir.slides.rect import bounding_rect

if TYPE_CHECKING:
    from napari_shir.engine.encoding.query_encoder import QueryEncoder
    from napari_shir.engine.image_engine import ImageEngine
    from napari_shir.evaluation import Evaluation
    from napari_shir.indexing.export import FeatureExport

_REPORTS_READ_AHEAD = 500  # with more, they load at the first text, so that startup is quick
_TILES_A_REQUEST = 64  # new tiles of wide views, where a reader waits for each answer

Result = TypeVar("Result")


class Engine:
    """Searches, indexes and trains one library.

    It notices changes to the library by itself, and any thread may call it. It imports torch
    only when a call needs it, which a search by text alone does not.

    Args:
        library: The library to work on.
        progress: Called with (stage, done, total) during long work. It cancels by raising.
        defers_backlog: By default the engine indexes what is missing, and encodes all of a wide
            view, before it answers. With this it does only a little of either: it searches what is
            indexed while `shir index` does the rest, and refines its answer to a wide view each
            time that it is asked again.
    """

    def __init__(
        self, library: Library, progress: Progress = no_progress, defers_backlog: bool = False
    ) -> None:
        self.library = library
        self._caller_progress, self._defers_backlog = progress, defers_backlog
        self._updating, self._loading = threading.Lock(), threading.Lock()
        self._image_engine: ImageEngine | None = None
        self._served: ServedLibrary | None = None
        self._activities: dict[int, Activity] = {}  # by thread
        if "napari" in sys.modules:  # a viewer may open before the first search by image
            self.load_torch()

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
        """Rank the archive for a path, a text or both.

        Args:
            views: The path, in order, on slides that the library lists.
            top: How many matches to return.
            text: Notes, a draft report or a few words.
            options: The method, the filters and the order.
            like: Archived regions to move the search towards, such as earlier matches' views.
            unlike: Archived regions to move the search away from.

        Returns:
            The matches and the differential. No match is of the query's own patient. The `notes`
            name any slide that was left out.

        Raises:
            LibraryError: The library does not list a view's slide.
            SlideError: A slide cannot be read.
            ModelError: The model cannot be loaded.
            ShirError: A view lies outside its slide, a filter is unknown, or a limit is passed.
        """
        query = path_query(self._current().slide, views, options.slide_id if options else None)
        query = query.with_text(text).with_marks(self.library, like, unlike)
        return self._answer(query, top, options)

    def prefetch(self, views: Sequence[View], wait: bool = False, *, client: str = "") -> None:
        """Encode views in the background, so that a later query with them is quick.

        Each call replaces the same client's last. A view that cannot be encoded is skipped.

        Args:
            views: The first is encoded at once, and the rest at a low priority.
            wait: Whether to return only when they are encoded.
            client: Any name that tells this caller from others. Clients take turns.

        Raises:
            ShirError: There are too many views.
        """
        require_within("views to prefetch", len(views), MAX_PREFETCHED_VIEWS, least=0)
        images, wanted = self._images(), tuple(views)

        def resolve_views() -> tuple["QueryEncoder", list[Region]]:
            with self._tracking_activity():
                return images.regions_to_prefetch(self._current(), wanted)

        work = images.prefetcher.replace(client, resolve_views)
        if wait:
            work.result()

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
        features: str | os.PathLike[str] | None = None,
    ) -> Recommendation:
        """Rank the archive for any slide file, whether or not the library lists it.

        Args:
            path: The slide's file, or a file of features.
            rects: The path, in full-resolution pixels. By default, the whole slide.
            mpp: The slide's µm/px, in place of the file's own.
            top: As for `recommend`, and so are `text`, `options`, `like` and `unlike`.
            features: The slide's file of features, for a library of imported ones. By default,
                those that the library lists for it. A library of pixels uses the pixels.

        Returns:
            The matches and the differential.

        Raises:
            SlideError: The slide cannot be opened, or its scale is unknown.
            ShirError: As for `recommend`.
        """
        files = QueryFiles(self.library)
        query = slide_query(files, files.describe(path, mpp, features), rects)
        query = query.with_marks(self.library, like, unlike)
        return self._answer(query.with_text(text), top, options)

    def recommend_cases(
        self, source: CaseSource, top: int = DEFAULT_TOP, options: SearchOptions | None = None
    ) -> list[tuple[str, Recommendation]]:
        """Rank the archive for each case of a table or folder, without adding any.

        Args:
            source: The cases. Each is asked about with its whole H&E slides and its report.
            top: How many matches to return for each case.
            options: The method, the filters and the order.

        Returns:
            Each case's id, with its result.

        Raises:
            TableError: The table or folder cannot be read.
            ShirError: As for `recommend`.
        """
        cases = read_cases(source, self.library, self._caller_progress)
        files, results = QueryFiles(self.library), []
        for done, case in enumerate(cases, 1):
            result = self._answer(case_query(files, case), top, options)
            if not result.matches and not result.notes:
                result.notes.append("This case has nothing that this method compares.")
            results.append((case.entry.case_id, result))
            self._caller_progress("Recommending", done, len(cases))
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
        where: Mapping[str, str] | None = None,
    ) -> SimilarRegions:
        """Find the archived regions that look most like one view.

        Args:
            view: A rectangle on a slide that the library lists.
            polygon: The corners of an outline, in full-resolution pixels. Only the part of the view
                inside it is compared.
            top: How many matches to return.
            blinding: Leaves out the cases that a reader has not finished.
            like: Archived regions to move the search towards.
            unlike: Archived regions to move the search away from.
            where: Filters the cases, as `SearchOptions.where` does.

        Returns:
            One region for each case, best first, and the extent that was compared.

        Raises:
            LibraryError: The library does not list the slide.
            SlideError: The slide cannot be read, is not H&E, or is too coarse.
            ShirError: The view lies outside its slide, or a limit is passed.
        """
        query = path_query(partial(listed_slide, self.library), [view])
        query = query.with_marks(self.library, like, unlike)
        query = replace(query, options=SearchOptions(where=dict(where or {}), blinding=blinding))
        return self._similar_regions(query, polygon, top)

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
        features: str | os.PathLike[str] | None = None,
        where: Mapping[str, str] | None = None,
    ) -> SimilarRegions:
        """Find the archived regions that look most like a part of any slide file.

        Args:
            path: The slide's file, or a file of features.
            rect: The part. By default, the polygon's bounds, or else the whole slide.
            polygon: As for `similar_regions`, and so are `top`, `like`, `unlike` and `where`.
            mpp: The slide's µm/px, in place of the file's own.
            features: As for `recommend_slide`.

        Returns:
            One region for each case, best first, and the extent that was compared.

        Raises:
            SlideError: The slide cannot be read, is not H&E, or has no known or usable scale.
            ShirError: As for `similar_regions`.
        """
        rects = [rect] if rect else [bounding_rect(polygon)] if polygon else []
        files = QueryFiles(self.library)
        query = slide_query(files, files.describe(path, mpp, features), rects)
        query = replace(query, options=SearchOptions(where=dict(where or {})))
        return self._similar_regions(query.with_marks(self.library, like, unlike), polygon, top)

    def evidence(
        self,
        slide_id: int,
        label: str,
        views: Sequence[View] | None = None,
        most_tiles: int | None = None,
    ) -> EvidenceMap:
        """Map the model's evidence for a label over a slide that the library lists.

        Args:
            slide_id: The slide.
            label: A label that the model has learned.
            views: Map only the tissue under these. By default, all of the slide's.
            most_tiles: Return after encoding this many new tiles. The same call then continues the
                map.

        Returns:
            A raster that spans the whole slide.

        Raises:
            ModelError: No model is in use, or it has not learned the label.
            LibraryError: The library does not list the slide.
            SlideError: The slide cannot be read, is not H&E, or is too coarse.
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
        self,
        path: str | os.PathLike[str],
        label: str | None = None,
        mpp: float | None = None,
        *,
        features: str | os.PathLike[str] | None = None,
    ) -> EvidenceMap:
        """Map the model's evidence for a label over all of any slide file.

        Args:
            path: The slide's file, or a file of features that has coordinates.
            label: A label that the model has learned. By default, the slide's likeliest.
            mpp: The slide's µm/px, in place of the file's own.
            features: As for `recommend_slide`.

        Returns:
            A raster that spans the whole slide.

        Raises:
            ModelError: No model is in use, or it has not learned the label.
            SlideError: The slide cannot be read, is not H&E, or has no known or usable scale.
            ShirError: No label was given, and the search suggests none.
        """
        files = QueryFiles(self.library)
        query = slide_query(files, file := files.describe(path, mpp, features))
        bounds = file.bounds
        if label is not None:
            return self._evidence(query, label, [bounds], None)
        labels = self._current().present_labels(self._images().evidence_model()).names
        result = self._answer(query, DEFAULT_TOP, None)
        suggested = [d.label for d in result.differential]
        suggested += [name for match in result.matches for name in match.labels]
        if (label := next(filter(labels.__contains__, suggested), None)) is None:
            raise ShirError(f"{' '.join(result.notes)} Choose a label: {'; '.join(labels)}.")
        evidence = self._evidence(query, label, [bounds], None)
        return evidence.model_copy(update={"notes": result.notes})

    def telling_places(self, case_ids: Sequence[str], label: str | None = None) -> TellingPlaces:
        """Choose the place of each of these cases that best shows a diagnosis.

        Args:
            case_ids: Diagnosed cases of the library.
            label: A diagnosis that they all have. By default, each case's first.

        Returns:
            A place for each case, in order: a reader's mark, or else one from the tissue index.

        Raises:
            LibraryError: The library has no such case, or the case lacks the diagnosis.
            ShirError: There are too many cases.
        """
        return self._search(lambda served: self._images().telling_places(served, case_ids, label))

    def load_torch(self) -> None:
        """Import torch, timm and all else that a search by image may need. No model is loaded.

        On Linux, importing them after a napari viewer has opened crashes the process. An engine
        that is made after napari was imported therefore calls this itself.
        """
        self._images()
        import_network_libraries()

    def prepare(self) -> Status:
        """Load the models and index what is missing now, so that no query has to wait for it.

        Returns:
            The status afterwards.

        Raises:
            ModelError: The model or its encoder cannot be loaded.
        """
        encoders = self._images().encoders_for(archive_version(self.library))
        with ThreadPoolExecutor(1) as other_core:
            compiling = other_core.submit(encoders.compile)
            self._search(lambda served: served.load_index().index.prepare())
            compiling.result()
        with self._request() as served:
            if served.searchable_cases(None) <= _REPORTS_READ_AHEAD:
                _ = served.snapshot.reports  # loads them
        return self.status()

    def status(self) -> Status:
        """Report what is loaded and what the engine is doing, without waiting for other calls.

        Returns:
            The models in use, the counts of cases, and any problems with slides.
        """
        served, mark = self._served, archive_version(self.library)
        loaded = served.index_if_loaded() if served else None
        model = loaded.encoders.model if loaded else None
        return Status(
            device=self._image_engine.device if self._image_engine else None,
            model=mark.state.active_model,
            text_model=mark.state.active_text_model,
            labels=served.present_labels(model).names if served and model else (),
            encoder=loaded.encoders.frozen.encoder.card.credit if loaded else None,
            ready=served is not None and served.ready_at == mark,
            searchable_cases=served.searchable_cases(loaded) if served else 0,
            pending_cases=loaded.pending_cases if loaded else 0,
            unindexed_cases=len(loaded.unindexed) if loaded else 0,
            activity=next(iter(self._activities.copy().values()), None),
            problems=loaded.problems if loaded else [],
        )

    def index(self, scheduler: str | None = None) -> IndexReport:
        """Build whatever the tissue index lacks, as `shir index` does.

        A sample of every slide comes first, so that every case is searchable early.

        Args:
            scheduler: The address of a Dask cluster that shares the storage. By default, this
                machine's threads do the work.

        Returns:
            How many tiles were encoded, and why any slides were left out.

        Raises:
            ServerError: The cluster cannot be reached.
            LibraryError: The index cannot be written.
            ModelError: The encoder cannot be loaded.
        """
        report = IndexReport()
        with postponing_erasure(self.library), self._request() as served:
            diagnosed = served.numbering.diagnosed()
            if (diagnosed & served.numbering.with_slides[: len(diagnosed)]).any():
                report = self._images().index(served.mark, scheduler)
                served.load_index()
            _ = served.snapshot.reports  # analyses and caches them
        return report

    def export_features(
        self,
        folder: str | os.PathLike[str],
        scale: float | None = None,
        scheduler: str | None = None,
    ) -> "FeatureExport":
        """Write each slide's features in TRIDENT's form, as `shir export-features` does.

        They are the frozen encoder's embedding of every tissue tile. A stopped run resumes.

        Args:
            folder: Where to write one HDF5 file for each H&E slide of a case, and a case table.
            scale: The µm/px to encode at. By default, the tissue index's.
            scheduler: As for `index`.

        Returns:
            The files, the table, and why any slides were left out.

        Raises:
            SlideError: No slide could be exported.
            ModelError: The encoder cannot be loaded, or the scale is not one of a model's.
            ShirError: The library's features were imported, or the folder cannot be written to or
                has other files of the same names.
        """
        target, progress = Path(folder).resolve(), self._caller_progress
        return self._images().export_features(target, scale, progress, scheduler)

    def train(self, options: TrainOptions | None = None) -> TrainReport:
        """Train a model, as `shir train` does. The model in use serves until it is complete.

        Args:
            options: The recipe, the scale and the encoder.

        Returns:
            What was learned, how it scored, and whether it was put to use.

        Raises:
            LibraryError: The library is read-only.
            ShirError: An option is invalid, or the cases are too few to learn from.
        """
        self.library.require_writable("it cannot keep a new model")
        from napari_shir.training.job import train

        return train(self.library, options or TrainOptions(), self._caller_progress)

    def evaluate(self, options: EvaluateOptions | None = None) -> "Evaluation":
        """Cross-validate a recipe by patient, as `shir evaluate` does. No model is put to use.

        Args:
            options: The recipe, what counts as relevant, and where to write the results.

        Returns:
            The metrics of the recipe and of the baselines, and the report's folder.

        Raises:
            ShirError: An option is invalid, or the cases are too few to split.
        """
        from napari_shir.evaluation import evaluate

        return evaluate(self.library, options or EvaluateOptions(), self._caller_progress)

    def clear_caches(self) -> None:
        """Forget the tiles and views of earlier queries."""
        if (
            (served := self._served)
            and (loaded := served.index_if_loaded())
            and loaded.query_encoder
        ):
            loaded.query_encoder.clear()

    def _answer(self, query: Query, top: int, options: SearchOptions | None) -> Recommendation:
        own = options or SearchOptions()
        if own.most_tiles is None and self._defers_backlog:
            own = replace(own, most_tiles=_TILES_A_REQUEST)
        query = replace(query, options=own)
        return self._search(lambda served: with_real_matches(served, answer(served, query, top)))

    def _similar_regions(self, query: Query, polygon: Polygon, top: int) -> SimilarRegions:
        require_within("matches", top, MAX_REGION_TOP)
        if polygon:
            [region], bounds = query.regions, bounding_rect(polygon)
            inside = region.rect.intersection(bounds) or region.rect
            query = replace(query, regions=[Region(region.slide, inside).searched])
        images = self._images()
        return self._search(lambda served: images.similar_regions(served, query, polygon, top))

    def _search(self, search: Callable[[ServedLibrary], Result]) -> Result:
        """Run a search, and again if another process replaced a part of the index meanwhile."""
        with self._request() as served:
            try:
                return search(served)
            except IndexChangedError:
                served.load_index(rereads=True)
                return search(served)

    def _evidence(
        self, query: Query, label: str, rects: Sequence[Rect], most_tiles: int | None
    ) -> EvidenceMap:
        if most_tiles is not None:
            require_within("tiles", most_tiles, sys.maxsize)
        images, progress = self._images(), self._caller_progress
        return images.evidence(self._current(), query, label, rects, most_tiles, progress)

    @contextmanager
    def _request(self) -> Iterator[ServedLibrary]:
        """Give the up-to-date library for one request, and pause prefetching while it runs."""
        images = self._image_engine
        with self._tracking_activity(), images.prefetcher.paused() if images else nullcontext():
            yield self._current()

    @contextmanager
    def _tracking_activity(self) -> Iterator[None]:
        """Take this thread's progress out of the status when the block ends."""
        try:
            yield
        finally:
            self._activities.pop(threading.get_ident(), None)

    def _current(self) -> ServedLibrary:
        """Return the served library, first bringing it up to date with any changes."""
        if (served := self._served) and served.mark == archive_version(self.library):
            return served
        with self._updating:
            served, mark = self._served, archive_version(self.library)
            if served is None or not served.follow(mark):
                served = self._served = ServedLibrary(
                    self.library, mark, self._images, self._progress
                )
            return served

    def _images(self) -> "ImageEngine":
        """Return the part that works on images. The first call takes seconds, to import torch."""
        from napari_shir.engine.image_engine import ImageEngine

        with self._loading:
            if self._image_engine is None:
                self._image_engine = ImageEngine(self.library, self._defers_backlog, self._progress)
            return self._image_engine

    def _progress(self, stage: str, done: int, total: int) -> None:
        self._activities[threading.get_ident()] = Activity(stage=stage, done=done, total=total)
        self._caller_progress(stage, done, total)
