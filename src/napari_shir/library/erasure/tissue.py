"""The tissue index's vectors of slides that a library no longer lists."""

import shutil
from typing import TYPE_CHECKING

from napari_shir.library.embeddings.tissue_packs import PackSet
from napari_shir.library.embeddings.tissue_store import STORE_PREFIX, STORE_SUFFIX, tissue_stores

if TYPE_CHECKING:
    from napari_shir.library.library import Library


def erase_tissue(library: "Library") -> None:
    """An index of a format unknown here is deleted: it can be built again."""
    for folder in library.features_folder.glob(f"{STORE_PREFIX}*/"):
        if not (folder.name.endswith(STORE_SUFFIX) or folder.is_symlink()):
            shutil.rmtree(folder)
    with library.catalogue.read() as db:
        listed = {fingerprint for (fingerprint,) in db.execute("SELECT fingerprint FROM slides")}

    def is_listed(slide_key: str) -> bool:
        return slide_key.partition("@")[0] in listed

    for store in tissue_stores(library):
        for folder in store.pack_folders():
            packs = PackSet([folder])
            packs.drop(lambda slide: not is_listed(slide.slide_key), library.features_folder)
            if not packs.slides:  # its projection knows only of slides that are gone
                shutil.rmtree(folder)
        store.announce()
        store.note_left_out({k: why for k, why in store.read_left_out().items() if is_listed(k)})
