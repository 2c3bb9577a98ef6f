"""Synthetic tissue vectors with the statistics of a sample of indexed slides.

The sample's cells are clustered into kinds. A synthetic slide has the kinds of two sampled slides,
in patches, and its cells vary about their kind's mean with that kind's covariance. As much of that
variation is shared by neighbours, and by a whole slide, as in the sample. It is Gaussian, so it
has no finer clusters for a search to exploit, and no two cells are copies.
"""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.optimize import nnls
from scipy.spatial import KDTree
from sklearn.cluster import KMeans

from napari_shir.search.regions.projection import normalised
from napari_shir.slides.tissue_vectors import TissueVectors

_KINDS, _CELLS_A_PATCH = 40, 12
_SCALES = np.array([1, 2, 4, 8, 10_000])  # the sides, in cells, of blocks that share variation
_LAGS = np.array([0, 1, 2, 4, 7])
_NOISE_ROWS = 20_000


class SyntheticTissue:
    def __init__(self, sample: Sequence[TissueVectors]) -> None:
        sample = [slide for slide in sample if (slide.tissue > 0.5).any()]
        cells = [_cells(slide) for slide in sample]
        vectors = np.concatenate([own for _, own in cells])
        count = min(_KINDS, len(vectors) // 20)
        kinds = (
            KMeans(count, n_init=1, max_iter=20, random_state=0).fit(normalised(vectors)).labels_
        )
        ends = np.cumsum([len(own) for _, own in cells])[:-1]
        self._kinds_by_slide = np.split(kinds, ends)
        self._means = np.array([vectors[kinds == kind].mean(0) for kind in range(count)])
        rest = vectors - self._means[kinds]
        self._roots = [_root(rest[kinds == kind]) for kind in range(count)]
        self._deviations = _shares([at for at, _ in cells], np.split(rest, ends)) ** 0.5
        shape = (_NOISE_ROWS, vectors.shape[1])
        self._noise = np.random.default_rng(0).standard_normal(shape, np.float32)

    def slide(
        self, key: str, seed: int, tile_count: int, mpp: float, tile_px: int
    ) -> TissueVectors:
        """Its tissue has a ragged outline, and may lie in several pieces."""
        random = np.random.default_rng(seed)
        side = int(np.ceil((2 * tile_count) ** 0.5))
        height = gaussian_filter(random.random((side, side)), side / 12)
        tiles = np.stack(divmod(np.sort(height.ravel().argsort()[:tile_count]), side)[::-1], 1)
        at = (2 * tiles[:, None] + [[0, 0], [1, 0], [0, 1], [1, 1]]).reshape(-1, 2)
        donors = random.integers(len(self._kinds_by_slide), size=2)
        seeds = random.permutation(at)[: -(-len(at) // _CELLS_A_PATCH)]
        own = [random.choice(self._kinds_by_slide[n], len(seeds)) for n in donors]
        kinds = np.where(seeds[:, 0] < side, *own)[KDTree(seeds).query(at)[1]]

        noise = np.zeros((len(at), self._noise.shape[1]), np.float32)
        for scale, deviation in zip(_SCALES, self._deviations, strict=True):
            blocks = ((at + random.integers(min(scale, 8), size=2)) // scale) @ [1, 1 << 20]
            found, block = np.unique(blocks, return_inverse=True)
            one, other = self._noise[random.integers(_NOISE_ROWS, size=(2, len(found)))]
            noise += (np.float32(deviation / 2**0.5) * (one - np.roll(other, seed, 1)))[block]
        for kind in np.unique(kinds):
            noise[kinds == kind] = noise[kinds == kind] @ self._roots[kind] + self._means[kind]
        tiles, vectors = (
            tiles.astype(np.int32),
            noise.astype(np.float16).reshape(-1, 2, 2, noise.shape[1]),
        )
        tissue = np.ones(vectors.shape[:3], np.float16)
        return TissueVectors(key, mpp, tile_px, tiles, tiles * tile_px, vectors, tissue, True)


def _cells(slide: TissueVectors) -> tuple[np.ndarray, np.ndarray]:
    """The column and row, and the vector, of each cell that is mostly tissue."""
    tile, down, across = np.nonzero(slide.tissue > 0.5)
    at = 2 * slide.tiles[tile] + np.stack([across, down], 1)
    return at, slide.vectors[tile, down, across].astype(np.float32)


def _root(rows: np.ndarray) -> np.ndarray:
    """The symmetric root of their covariance."""
    variances, axes = np.linalg.eigh(rows.T @ rows / len(rows))
    return axes * variances.clip(0) ** 0.5 @ axes.T


def _shares(places: list[np.ndarray], rests: list[np.ndarray]) -> np.ndarray:
    """The share of the variance at each scale that gives cells their correlation at each lag."""
    products = [[] for _ in _LAGS]
    for at, rest in zip(places, map(normalised, rests), strict=True):
        for own, lag in zip(products, _LAGS, strict=True):
            distance, other = KDTree(at).query(at + np.array([lag, 0]))
            own.extend(np.vecdot(rest, rest[other])[distance == 0])
    correlations = [np.mean(own) if own else 0 for own in products]
    shares, _ = nnls((1 - _LAGS[:, None] / _SCALES).clip(0), correlations)
    return shares / shares.sum()
