"""What earlier versions stored, and this one never reads."""

from contextlib import suppress

from napari_shir.library.features import FEATURE_VERSION, stored_features
from napari_shir.library.library import Library


def remove_obsolete(library: Library) -> None:
    """Delete the search index of each model, and features of tiles that were chosen otherwise."""
    if library.is_read_only:
        return
    folder = library.cache_folder
    for file in set(folder.glob("search-*-v1.sqlite*")) - set(folder.glob("search-*-hashes-*")):
        with suppress(OSError):  # Windows refuses while an older server has it open
            file.unlink()
    for store in stored_features(library):
        if store.spec.version < FEATURE_VERSION:
            store.clear()
