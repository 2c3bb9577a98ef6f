"""All of an `Engine`'s work on images. This imports torch, so `Engine` imports it late."""

import threading
from collections.abc import Sequence
from functools import lru_cache, partial
from pathlib import Path

from napari_shir.api import EvidenceMap
from napari_shir.engine import image_query, telling_places
from napari_shir.engine.encoding.encoders import Encoders
from napari_shir.engine.encoding.evidence_mapper import EvidenceMapper
from napari_shir.engine.encoding.prefetch import Prefetcher
from napari_shir.engine.encoding.query_encoder import QueryEncoder
from napari_shir.engine.encoding.usable_slides import require_usable
from napari_shir.engine.image_result import ImageResult
from napari_shir.engine.index_updater import IndexUpdater, LoadedIndex
from napari_shir.engine.paper_methods import PaperMethods
from napari_shir.engine.queries import Query
from napari_shir.engine.served_library import SearchScope, ServedLibrary
from napari_shir.errors import ModelError, ShirError
from napari_shir.indexing.export import FeatureExport, export_features
from napari_shir.indexing.report import IndexReport
from napari_shir.indexing.tissue import index_archive
from napari_shir.library import Library, is_encodable_stain
from napari_shir.library.cases.archive import ArchiveVersion, archive_version
from napari_shir.library.embeddings.tissue_store import TissueStore
from napari_shir.model.encoders.tiles import why_not_encoded
from napari_shir.model.runtime.devices import device_name
from napari_shir.model.runtime.interface import fastest_runtime
from napari_shir.model.trained import TrainedModel
from napari_shir.paths import View
from napari_shir.progress import Progress
from napari_shir.search.numbering import CaseNumbering
from napari_shir.slides import Rect, Region
from napari_shir.wording import NO_OTHER_PATIENT


class ImageEngine:
    """Holds a library's networks, and encodes, indexes and searches images. Thread-safe."""

    # These need nothing of its state. They are here so that `Engine` has one late import for all.
    similar_regions = staticmethod(image_query.similar_regions)
    telling_places = staticmethod(telling_places.telling_places)

    def __init__(self, library: Library, defers_backlog: bool, progress: Progress) -> None:
        self.device, self.prefetcher = device_name(), Prefetcher()
        self._library, self._defers_backlog, self._progress = library, defers_backlog, progress
        self._loading = threading.RLock()
        self._encoders: Encoders | None = None
        self._mapper: EvidenceMapper | None = None
        self._paper_methods = lru_cache(1)(partial(PaperMethods, library, progress=progress))

    def encoders_for(self, mark: ArchiveVersion) -> Encoders:
        """Return the networks that the library uses in this state, loading them if they are new."""
        with self._loading:
            if self._encoders is None or not self._encoders.serve(mark.state):
                self._encoders = Encoders(self._library, mark.state)
            return self._encoders

    def new_updater(self, numbering: CaseNumbering, encoders: Encoders) -> IndexUpdater:
        """Make what keeps the tissue index of these encoders loaded and up to date."""
        library, defers_backlog = self._library, self._defers_backlog
        return IndexUpdater(library, numbering, encoders, defers_backlog, self._progress)

    def search(
        self, served: ServedLibrary, loaded: LoadedIndex, query: Query, scope: SearchScope
    ) -> ImageResult:
        """Score every case against the query's views."""
        paper_methods = self._paper_methods(served.snapshot)
        return image_query.search_image(served, loaded, query, scope, paper_methods, self._progress)

    def regions_to_prefetch(
        self, served: ServedLibrary, views: Sequence[View]
    ) -> tuple[QueryEncoder, list[Region]]:
        """Return what encodes a query, and those of the views that it can encode."""
        slides = [served.slide(view.slide_id) for view in views]
        if (encoder := served.load_index().query_encoder) is None:
            raise ShirError(NO_OTHER_PATIENT)
        frozen = encoder.encoders.frozen.encoder
        return encoder, [
            Region(slide, view.rect).searched
            for slide, view in zip(slides, views, strict=True)
            if is_encodable_stain(slide.stain) and not why_not_encoded(frozen, slide)
        ]

    def evidence_model(self) -> TrainedModel:
        """Return the model that maps evidence. Raises `ModelError` if none is in use."""
        return self._current_mapper().model

    def evidence(
        self,
        served: ServedLibrary,
        query: Query,
        label: str,
        rects: Sequence[Rect],
        most_tiles: int | None,
        progress: Progress,
    ) -> EvidenceMap:
        """Map the evidence for a label under these rectangles of the query's slide."""
        mapper = self._current_mapper()
        require_usable(query, mapper.model.pretrained, mapper.model.card.evidence_scale)
        slide, labels = query.regions[0].slide, served.present_labels(mapper.model)
        return mapper.map(slide, labels, label, rects, most_tiles, progress)

    def index(self, mark: ArchiveVersion, scheduler: str | None) -> IndexReport:
        """Build whatever the tissue index lacks."""
        frozen = self.encoders_for(mark).frozen
        store = TissueStore(self._library, frozen.encoder.digest)
        return index_archive(store, frozen, self._progress, scheduler)

    def export_features(
        self, folder: Path, scale: float | None, progress: Progress, scheduler: str | None
    ) -> FeatureExport:
        """Write the frozen encoder's features of each slide."""
        library = self._library
        encoder = self.encoders_for(archive_version(library)).frozen.encoder
        # Other programs will take these for the makers' own embedding.
        runtime = partial(fastest_runtime, encoder, library.cache_folder, allows_8_bits=False)
        return export_features(library, encoder, runtime, folder, scale, progress, scheduler)

    def _current_mapper(self) -> EvidenceMapper:
        with self._loading:
            if (model := self.encoders_for(archive_version(self._library)).model) is None:
                raise ModelError("An evidence map needs a trained model. Train one first.")
            if self._mapper is None or self._mapper.model is not model:
                self._mapper = EvidenceMapper(model, self._library.cache_folder)
            return self._mapper
