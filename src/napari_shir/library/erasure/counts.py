"""Count a library's removals, which tells whether an erasure is due."""

from typing import NamedTuple

from napari_shir.library.catalogue.database import Catalogue


class RemovalCounts(NamedTuple):
    """How many removals there have been, and how many are erased and compacted away."""

    requested: int
    finished: int
    compacted: int


def count_removals(catalogue: Catalogue) -> RemovalCounts:
    """Read the counts of removals. An erasure is due while `finished` is below `requested`."""
    return RemovalCounts(*catalogue.rows("SELECT * FROM erasure")[0])
