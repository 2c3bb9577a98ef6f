"""The two encoders that a query passes through: the frozen one, and the model's."""

from napari_shir.engine.encoding.tile_cache import OPEN_SLIDES, LazyRuntime, TileCache
from napari_shir.engine.encoding.view_coder import ViewCoder
from napari_shir.library import Library
from napari_shir.model.trained import frozen_encoder, load_model
from napari_shir.slides.open_slides import OpenSlides


class Encoders:
    """One model, or none, with its runtimes and caches. The two share what they can."""

    def __init__(self, library: Library, model_name: str | None) -> None:
        self.model_name, self.model = model_name, load_model(library, model_name)
        self.frozen = LazyRuntime(frozen_encoder(library, self.model), library.cache_folder)
        self.views: ViewCoder | None = None
        self._slides = OpenSlides(OPEN_SLIDES)
        if model := self.model:
            is_tuned = model.encoder is not self.frozen.encoder
            runtime = LazyRuntime(model.encoder, library.cache_folder) if is_tuned else self.frozen
            tiles = TileCache(runtime, self._slides, model.scale, model.exact_windows)
            self.views = ViewCoder(model, tiles)

    def frozen_tiles(self, scale: float) -> TileCache:
        """The frozen encoder's tiles at this scale: the model's own, if those are the same."""
        own = self.views.tiles if self.views else None
        if own and own.runtime is self.frozen and own.scale == scale and not own.exact_windows:
            return own
        return TileCache(self.frozen, self._slides, scale)

    def compile(self) -> None:
        """Make the runtimes now, which the first query would otherwise do."""
        self.frozen()
        if self.views:
            self.views.tiles.runtime()
