"""The plugin's napari writer: the Path layer saves the reading that it shows."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from napari_shir import exchange
from napari_shir.errors import ShirError
from napari_shir.viewer.canvas.overlays import is_trail
from napari_shir.viewer.models import CurrentSlide, Disclosure, EventLoop
from napari_shir.viewer.panels.host import PanelHost

# In the Path layer's metadata: a function that saves. The layer itself holds nothing of the case.
_SAVE_KEY = "shir_save"
_BLINDED = "A route cannot be saved in blinded mode: its file has the case's diagnosis."


def write_path(path: str, data: Any, attributes: dict[str, Any]) -> list[str]:
    """Save the Path layer's reading, and decline every other layer. napari calls this."""
    save: Callable[[Path], Path] | None = attributes.get("metadata", {}).get(_SAVE_KEY)
    return [str(save(Path(path)))] if save else []


class PathWriter:
    """Gives the Path layer the function that `write_path` calls, while the dock is open."""

    def __init__(
        self, loop: EventLoop, host: PanelHost, slide: CurrentSlide, disclosure: Disclosure
    ) -> None:
        self._host, self._layers, self._disclosure = host, slide.viewer.layers, disclosure
        loop.watch(self._offer_saving, slide)
        host.closing.connect(self._withdraw_saving)

    def _offer_saving(self) -> None:
        for layer in filter(is_trail, self._layers):
            # Not a bound method or a partial: napari copies a layer's metadata deeply.
            layer.metadata[_SAVE_KEY] = lambda file: self._save(file)

    def _withdraw_saving(self) -> None:
        for layer in self._layers:
            layer.metadata.pop(_SAVE_KEY, None)

    def _save(self, file: Path) -> Path:
        if not self._host.allows(self):
            raise ShirError(_BLINDED)
        if not ((reading := self._disclosure.reading) and reading.views):
            raise ShirError("This reading has no view, so there is nothing to save.")
        library, views = reading.library, tuple(reading.views)
        stored = [path for path in library.paths.of_slide(reading.slide) if path.views == views]
        if not stored:
            raise ShirError("The library does not have the last view yet. Try again in a moment.")
        file = file if file.suffix else file.with_suffix(".json")
        # napari's dialog has already asked about a file that exists.
        options = exchange.ExportOptions(overwrite=True)
        exchange.export_paths(library, file, exchange.Selection(path_id=stored[-1].id), options)
        return file
