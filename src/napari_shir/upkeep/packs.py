"""Feature packs that are damaged, lost, or that nothing lists."""

import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import zarr

from napari_shir.errors import LibraryError
from napari_shir.library import FeatureStore, Library
from napari_shir.library.embeddings.features import FEATURE_VERSION, stored_features
from napari_shir.library.embeddings.pack_files import read_rows
from napari_shir.progress import Progress
from napari_shir.upkeep.damage import Damage
from napari_shir.wording import counted

_ENCODED_AGAIN = "Their tiles are encoded again as they are needed."


def feature_stores(library: Library) -> list[FeatureStore]:
    """Those of this version. Another version's are its own."""
    return [store for store in stored_features(library) if store.spec.version == FEATURE_VERSION]


def pack_damage(store: FeatureStore, progress: Progress) -> Iterator[Damage]:
    listed = store.listed_packs()
    on_disk = {folder.name for folder in store.folder.glob("*/")}
    damaged, present = [], sorted(listed & on_disk)
    for done, name in enumerate(present, 1):
        if not _is_intact(store.folder / name):
            damaged.append(name)
        progress("Checking features", done, len(present))
    if damaged:
        problem = f"{store.folder} had {counted(len(damaged), 'damaged pack')} of features."
        yield Damage("features", problem, _ENCODED_AGAIN, partial(_drop, store, damaged))
    if lost := listed - on_disk:
        problem = f"{store.folder} had lost {counted(len(lost), 'pack')} of features."
        yield Damage("features", problem, _ENCODED_AGAIN, store.sweep)
    if strays := on_disk - listed:
        problem = f"A stopped run had left {counted(len(strays), 'folder')} in {store.folder}."
        yield Damage("leftovers", problem, "That was cleared away.", store.sweep)


def _is_intact(folder: Path) -> bool:
    """Reads all of the pack, which a search never does."""
    try:
        pack = zarr.open_array(folder, mode="r")
        read_rows(folder, range(0, pack.shape[0], pack.chunks[0]))
        return bool(np.isfinite(pack[:]).all())
    except PermissionError:  # which is no damage
        raise
    except (LibraryError, OSError, ValueError, KeyError, TypeError):
        return False


def _drop(store: FeatureStore, names: list[str]) -> None:
    for name in names:
        shutil.rmtree(store.folder / name)
    store.sweep()
