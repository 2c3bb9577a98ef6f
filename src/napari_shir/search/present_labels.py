"""A model's labels under the names that the library has for them now."""

from collections.abc import Sequence

from napari_shir.library import Library


class PresentLabels:
    """Translates a model's labels after renamings. A merge makes several of them one."""

    def __init__(self, library: Library, learned: Sequence[str], revision: int) -> None:
        self.by_column = library.label_list.renamed(learned, revision)
        self.names = tuple(dict.fromkeys(self.by_column))

    def columns(self, name: str) -> list[int]:
        """List the model's outputs that now go by this name."""
        return [column for column, own in enumerate(self.by_column) if own == name]

    def shares(self, learned: dict[str, float]) -> dict[str, float]:
        """Translate the model's differential to the present names."""
        return summed_shares(self.by_column, list(learned.values()))


def summed_shares(labels: Sequence[str], shares: Sequence[float]) -> dict[str, float]:
    """Pair labels with their shares, adding up those of a label that repeats."""
    sums = dict.fromkeys(labels, 0.0)
    for label, share in zip(labels, shares, strict=True):
        sums[label] += share
    return sums
