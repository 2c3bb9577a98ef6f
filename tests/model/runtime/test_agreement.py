"""The fast runtime against plain single precision, on real tissue."""

import copy

import numpy as np
import pytest
import torch
from PIL import Image

from napari_shir.library import Library, TileFeatures
from napari_shir.model.codes import unit
from napari_shir.model.encoders.encoder import Encoder
from napari_shir.model.encoders.stages import TrainableTail
from napari_shir.model.runtime.interface import fastest_runtime
from napari_shir.model.runtime.torch_runtime import TorchRuntime
from napari_shir.model.trained import TrainedModel
from napari_shir.search.regions.projection import Projection, normalised
from napari_shir.slides import Tile


@pytest.fixture(scope="module")
def model(trained_original):
    library = Library(trained_original)
    return TrainedModel.load(library.models_folder / library.state().active_model)


@pytest.fixture(scope="module")
def tiles(real_data):
    files = sorted((real_data / "tcga" / "images").glob("*.jpg"))[::14]
    return np.stack([Image.open(file).convert("RGB").crop((0, 0, 224, 224)) for file in files])


def tuned(encoder, tiles):
    tail = TrainableTail(backbone := copy.deepcopy(encoder.backbone))
    with torch.no_grad():
        trunk = encoder.trunk(torch.from_numpy(tiles[:2]))
    optimiser = torch.optim.AdamW(tail.parameters(), 1e-3)
    (-torch.dist(*tail(trunk))).backward()
    optimiser.step()
    return Encoder(encoder.card, backbone)


def vectors(model, projection, features):
    """Of views of one tile, in which no error is averaged away. The last are the tissue index's."""
    codes = model.code_views([TileFeatures((Tile(0, 0),), tile[None]) for tile in features])
    shares = [list(path.shares.values()) for path in model.code_paths([[code] for code in codes])]
    looks = normalised(projection(features).mean((1, 2)))
    return [unit(np.stack(part)) for part in ([code.embedding for code in codes], shares, looks)]


def top_five(queries, archive):
    scores = queries @ archive.T
    np.fill_diagonal(scores, -np.inf)
    return scores >= np.sort(scores)[:, [-5]]


@pytest.mark.parametrize("is_tuned", [False, True])
def test_view_vectors_and_matches_are_kept_whichever_runtime_made_each_side(
    model, tiles, is_tuned, tmp_path
):
    encoder = tuned(model.encoder, tiles) if is_tuned else model.encoder
    assert (encoder.digest != model.encoder.digest) == is_tuned
    runtimes = TorchRuntime(encoder, "cpu", torch.float32), fastest_runtime(encoder, tmp_path)
    features = [runtime(tiles) for runtime in runtimes]
    cells = features[0].reshape(-1, encoder.channels).astype(np.float32)
    projection = Projection.fit(cells, encoder.channel_groups)
    plain, fast = (vectors(model, projection, found) for found in features)
    assert min((a * b).sum(1).min() for a, b in zip(plain, fast, strict=True)) >= 0.99
    expected = top_five(plain[2], plain[2])
    for queries, archive in ((fast, fast), (fast, plain), (plain, fast)):
        assert top_five(queries[2], archive[2])[expected].mean() >= 0.9
