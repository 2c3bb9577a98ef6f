"""The part of indexing that a viewer's engine does itself, without the feature store's lock."""

from collections.abc import Sequence
from contextlib import suppress

from napari_shir.engine.view_coder import ViewCoder
from napari_shir.errors import SlideError
from napari_shir.library import Library
from napari_shir.library.archive import ArchivePath, case_paths
from napari_shir.search.vector_store import PathRow, path_key
from napari_shir.training.searchable import Filer, path_row

SMALL_BACKLOG_TILES = 256  # about two seconds on two cores
_JUST_READ_TILES = 512  # enough for the proposed path of a slide that has just become a case
_NEWEST_CASES = 500


def file_small_backlog(
    library: Library, filer: Filer, coder: ViewCoder, case_ids: Sequence[str]
) -> None:
    """Of a large one, only the cases that need no encoding, or have just been read."""
    waiting = filer.file_coded(case_paths(library, case_ids[-_NEWEST_CASES:]))
    known = filer.store.known(path_key(path.regions) for case in waiting for path in case.paths)

    costs = []
    for case in waiting:
        with suppress(SlideError):
            new = [path for path in case.paths if path_key(path.regions) not in known]
            own = [sum(map(coder.tiles.most_new_tiles, path.regions)) for path in new]
            was_just_read = any(not (p.is_proposed or n) for p, n in zip(new, own, strict=True))
            costs.append((case, new, sum(own), _JUST_READ_TILES if was_just_read else 0))
    total = sum(cost for _, _, cost, _ in costs)
    is_small = len(case_ids) <= _NEWEST_CASES and total <= SMALL_BACKLOG_TILES
    for case, new, cost, allowance in costs:
        if is_small or cost <= allowance:
            with suppress(SlideError):  # `shir index` keeps what can be read of it, and says why
                filer.store.add_paths([_row(path, coder) for path in new])
                filer.file_coded([case])


def _row(path: ArchivePath, coder: ViewCoder) -> PathRow:
    features = coder.tiles.features(path.regions)
    codes = [view.code for view in coder.code(path.regions) if view.code]
    return path_row(coder.model, path, features, codes)
