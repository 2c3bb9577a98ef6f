"""Damage to the catalogue, which is never repaired, and to the caches, which are made again."""

from collections.abc import Iterator

from napari_shir.errors import LibraryError
from napari_shir.library import Library
from napari_shir.library.cache.tables import is_damaged
from napari_shir.library.catalogue.database import CATALOGUE_NAME
from napari_shir.upkeep.damage import Damage
from napari_shir.wording import counted

_RESTORE = "Keep a copy of the library as it is, and restore it from a backup."


def catalogue_damage(library: Library) -> Iterator[Damage]:
    """Not even an index is rebuilt: where it disagrees with its table, either may be wrong."""
    file = library.root / CATALOGUE_NAME
    try:
        if fault := library.catalogue.integrity_fault():
            raise LibraryError(f"{file} is damaged ({fault}). {_RESTORE}")
        dangling = library.catalogue.dangling_rows()
    except LibraryError as error:
        yield Damage("catalogue", str(error))
        return
    for (table, parent), count in dangling.items():
        rows = counted(count, "row")
        problem = f"{file} has lost {parent} that are named by {rows} of {table}."
        yield Damage("catalogue", problem, _RESTORE)


def cache_damage(library: Library) -> Iterator[Damage]:
    for file in sorted(library.root.glob("cache/[!.]*.sqlite")):
        if is_damaged(file):
            problem = f"The search index {file} was damaged."
            yield Damage("cache", problem, "It was removed, to be built again.", file.unlink)
