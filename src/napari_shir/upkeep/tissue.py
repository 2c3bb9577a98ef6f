"""Packs and projections of the tissue index that are damaged."""

import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from napari_shir.library.embeddings.tissue_packs import is_intact
from napari_shir.library.embeddings.tissue_store import (
    PROJECTION_FILE,
    TissueStore,
    is_sound_projection,
)
from napari_shir.progress import Progress
from napari_shir.upkeep.damage import Damage
from napari_shir.wording import counted


def tissue_damage(store: TissueStore, progress: Progress) -> Iterator[Damage]:
    """A pack that is lost is no damage: its slides wait to be indexed, as new ones do."""
    for folder in store.pack_folders():
        if folder.name[0].isdigit() and not is_sound_projection(folder / PROJECTION_FILE):
            problem = f"The projection of the tissue index in {folder} was damaged."
            remedy = "That index was removed, to be built again."
            yield Damage("features", problem, remedy, partial(_remove, store, [folder]))
            continue
        damaged, packs = [], sorted(folder.glob("*.zarr"))
        for done, pack in enumerate(packs, 1):
            if not is_intact(pack) and pack.exists():  # an erasure may have replaced it
                damaged.append(pack)
            progress("Checking the tissue index", done, len(packs))
        if damaged:
            problem = f"The tissue index in {folder} had {counted(len(damaged), 'damaged pack')}."
            remedy = "Their slides are indexed again."
            yield Damage("features", problem, remedy, partial(_remove, store, damaged))


def _remove(store: TissueStore, folders: list[Path]) -> None:
    for folder in folders:
        shutil.rmtree(folder)
    store.announce()
