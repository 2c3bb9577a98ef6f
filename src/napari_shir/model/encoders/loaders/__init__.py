"""The libraries that build encoders, one module each. `interface.py` says what each must offer."""

from importlib import import_module
from typing import cast

from napari_shir.encoder_table import Loader
from napari_shir.model.encoders.loaders.interface import NetworkLoader


def network_loader(name: Loader) -> NetworkLoader:
    """Import a library's module. Only now, because that takes seconds."""
    return cast(NetworkLoader, import_module(f"{__name__}.{name}_loader"))
