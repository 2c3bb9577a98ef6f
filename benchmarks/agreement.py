"""Whether the fast runtime keeps the view vectors and the matches of plain single precision."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from figures import Figures

from napari_shir import Library
from napari_shir.library import TileFeatures
from napari_shir.library.embeddings.features import Quadrants
from napari_shir.model.codes import tile_vectors, unit
from napari_shir.model.encoders.encoder import Encoder
from napari_shir.model.encoders.tiles import encode_tiles
from napari_shir.model.runtime.interface import Runtime, fastest_runtime
from napari_shir.model.runtime.torch_runtime import TorchRuntime
from napari_shir.model.trained import TrainedModel
from napari_shir.search.regions.projection import Projection, normalised
from napari_shir.slides import Tile, TileGrid


def check_agreement(figures: Figures, library: Library, model: TrainedModel) -> None:
    """Each of the library's slides is a query, and the others are its archive."""
    features = _plain_and_fast(library, model.encoder, model.scale)
    name = "Fine-tuned" if model.card.tuned else "Trained"
    codes = [model.code_views(views) for views in features]
    _check_cosine(figures, f"{name}, view vector", *([c.embedding for c in own] for own in codes))
    paths = (model.code_paths([[code] for code in own]) for own in codes)
    _check_cosine(
        figures, f"{name}, shares", *([[*p.shares.values()] for p in own] for own in paths)
    )

    if model.card.tuned:
        features = _plain_and_fast(library, model.pretrained, model.scale)
    _check_matches(figures, model.encoder, features)


def check_tiles(figures: Figures, encoder: Encoder, plain: Quadrants, fast: Quadrants) -> None:
    """Each tile is a query, and the others are its archive."""
    means = [own.mean((1, 2), np.float32) for own in (plain, fast)]
    centre, spread = means[0].mean(0), means[0].std(0).clip(1e-6)
    _check_cosine(figures, "Standardised features", *((own - centre) / spread for own in means))
    views = [[TileFeatures((Tile(0, 0),), tile[None]) for tile in own] for own in (plain, fast)]
    _check_matches(figures, encoder, views)


def _check_matches(figures: Figures, encoder: Encoder, features: list[list[TileFeatures]]) -> None:
    cells = np.concatenate([view.quadrants for view in features[0]], dtype=np.float32)
    projection = Projection.fit(cells.reshape(-1, cells.shape[-1]), encoder.channel_groups)
    plain, fast = (
        normalised(projection(np.stack([tile_vectors(view).mean(0) for view in views])))
        for views in features
    )
    _check_cosine(figures, "Tissue vector", plain, fast)
    expected = _top_five(plain, plain)
    for pair, queries, archive in (
        ("both fast", fast, fast),
        ("plain archive", fast, plain),
        ("plain query", plain, fast),
    ):
        found = _top_five(queries, archive)
        kept = np.mean([len(a & b) / 5 for a, b in zip(expected, found, strict=True)])
        figures.check(f"Top five kept, {pair}", [100 * kept], "≥", 90, "%")


def _plain_and_fast(library: Library, encoder: Encoder, scale: float) -> list[list[TileFeatures]]:
    """By each runtime, the features of each slide as one view."""

    def views(runtime: Runtime) -> list[TileFeatures]:
        def encode(file) -> TileFeatures:
            grid = TileGrid(file, scale)
            found = encode_tiles(runtime, grid, grid.tiles(file.bounds))
            return TileFeatures(tuple(found), np.array([own.quadrants for own in found.values()]))

        with ThreadPoolExecutor(runtime.threads) as pool:
            encoded = pool.map(encode, [slide for slide in library.slides() if slide.case_id])
            return [view for view in encoded if view.tiles]

    plain = TorchRuntime(encoder, "cpu", torch.float32)
    return [views(plain), views(fastest_runtime(encoder, library.cache_folder))]


def _check_cosine(figures: Figures, name: str, plain, fast) -> None:
    least = float(
        (unit(np.array(plain, np.float64)) * unit(np.array(fast, np.float64))).sum(1).min()
    )
    figures.check(f"{name}, least cosine", [least], "≥", 0.99)
    figures.note("  that is 1 less", [max(0, 1 - least)])


def _top_five(queries: np.ndarray, archive: np.ndarray) -> list[set[int]]:
    scores = queries @ archive.T
    np.fill_diagonal(scores, -np.inf)
    return [set(row) for row in np.argsort(-scores)[:, :5].tolist()]
