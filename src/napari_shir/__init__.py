"""Session-based histopathology image recommendation for napari.

The Python API starts here: a `Library` holds the cases, and an `Engine` searches and trains on
them. To read the code, start with `engine/engine.py` for a search, or with `viewer/` for the
plugin.
"""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from napari_shir.lazy_names import lazy_names

if TYPE_CHECKING:
    from napari_shir.api import Client, SearchOptions
    from napari_shir.engine import Engine
    from napari_shir.errors import ShirError
    from napari_shir.library import Library
    from napari_shir.model.encoders.encoder import Encoder
    from napari_shir.paths import View
    from napari_shir.slides import open_slide
else:  # `shir --help` and the viewer need few of them
    __getattr__ = lazy_names(
        __name__,
        {
            ".api": ["Client", "SearchOptions"],
            ".engine": ["Engine"],
            ".errors": ["ShirError"],
            ".library": ["Library"],
            ".paths": ["View"],
            ".slides": ["open_slide"],
        },
    )

__all__ = [
    "Client",
    "Engine",
    "Library",
    "SearchOptions",
    "ShirError",
    "View",
    "load_encoder",
    "open_slide",
]


def load_encoder(name: str | Path) -> "Encoder":
    """Load an encoder by its known name, hub id, timm name, file or folder. This imports torch.

    Its `embed(tiles)` gives the embedding that its makers define.
    """
    return import_module(f"{__name__}.model.encoders.pretrained").fetch_encoder(name)
