"""The plugin's napari writer: the Path layer saves the reading that it shows."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from napari_shir.errors import ShirError
from napari_shir.exchange import ExportOptions, Selection, export_paths
from napari_shir.viewer.overlays import is_trail

if TYPE_CHECKING:
    from napari_shir.viewer.controller import Controller

# In the Path layer's metadata: a function that saves. The layer itself holds nothing of the case.
_SAVE_KEY = "shir_save"


def write_path(path: str, data: Any, attributes: dict[str, Any]) -> list[str]:
    """Declines every other layer."""
    save: Callable[[Path], Path] | None = attributes.get("metadata", {}).get(_SAVE_KEY)
    return [str(save(Path(path)))] if save else []


def offer_saving(controller: "Controller") -> None:
    # Not a bound method or a partial: napari copies a layer's metadata deeply.
    def save(file: Path) -> Path:
        return _save_reading(controller, file)

    for layer in filter(is_trail, controller.viewer.layers):
        layer.metadata[_SAVE_KEY] = save


def withdraw_saving(controller: "Controller") -> None:
    for layer in controller.viewer.layers:
        layer.metadata.pop(_SAVE_KEY, None)


def _save_reading(controller: "Controller", file: Path) -> Path:
    reading, workspace = controller.reading, controller.workspace
    if controller.memory.last.blinded:
        raise ShirError("A path cannot be saved in blinded mode: its file has the case's labels.")
    if not (reading and reading.views and workspace):
        raise ShirError("This reading has no view, so there is nothing to save.")
    library, views = workspace.library, tuple(reading.views)
    stored = [p for p in library.paths.of_slide(reading.slide) if p.views == views]
    if not stored:
        raise ShirError("The library does not have the last view yet. Try again in a moment.")
    file = file if file.suffix else file.with_suffix(".json")
    # napari's dialog has already asked about a file that exists.
    export_paths(library, file, Selection(path_id=stored[-1].id), ExportOptions(overwrite=True))
    return file
