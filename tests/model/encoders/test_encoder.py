import hashlib
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from huggingface_hub import hf_hub_download
from PIL import Image
from safetensors.torch import save_file

from napari_shir import load_encoder
from napari_shir.encoder_table import known_encoder
from napari_shir.errors import ModelError
from napari_shir.model.encoders import pretrained, stages
from napari_shir.model.encoders.encoder import Encoder
from napari_shir.model.encoders.tiles import encode_tiles
from napari_shir.model.runtime.devices import accelerator
from napari_shir.model.runtime.fused.jit import has_byte_products
from napari_shir.model.runtime.interface import fastest_runtime
from napari_shir.model.runtime.onnx_runtime import exported_runtime
from napari_shir.model.runtime.torch_runtime import TorchRuntime
from napari_shir.slides import Tile, TileGrid, describe_slide
from published import HALF, IMAGENET, randomised, standardised


@pytest.fixture(scope="module")
def encoder():
    return pretrained.fetch_encoder(pretrained.DEFAULT_ENCODER)


@pytest.fixture(scope="module")
def onnx_runtime(encoder, tmp_path_factory):
    return exported_runtime(encoder, tmp_path_factory.mktemp("onnx"))


@pytest.fixture(scope="module")
def tiles(cohort):
    file = describe_slide(cohort.unseen)
    return np.stack([TileGrid(file, 1).read_tissue(Tile(n, 2)).pixels for n in range(1, 4)])


@pytest.fixture(scope="module")
def plain_features(tiles):
    """timm's own network and pooling, with none of this project's code."""
    network = timm.create_model(pretrained.DEFAULT_ENCODER, pretrained=True, num_classes=0).eval()
    config = timm.data.resolve_data_config(model=network)
    pixels = (tiles / 255 - config["mean"]) / config["std"]
    with torch.inference_mode():
        return network(torch.from_numpy(pixels).float().permute(0, 3, 1, 2)).numpy()


def test_fast_path_gives_the_plain_networks_features(onnx_runtime, tiles, plain_features):
    fast = onnx_runtime(tiles).astype(np.float32).mean((1, 2))[:, :1280]
    np.testing.assert_allclose(fast, plain_features, atol=5e-3)


def test_each_quadrant_is_the_same_in_onnx_and_torch(encoder, onnx_runtime, tiles):
    plain = TorchRuntime(encoder, "cpu", torch.float32)(tiles)
    np.testing.assert_allclose(onnx_runtime(tiles), plain, atol=2e-2, rtol=2e-3)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_cuda_is_chosen_and_half_precision_keeps_the_features(
    encoder, tiles, plain_features, tmp_path
):
    runtime = fastest_runtime(encoder, tmp_path)
    half = torch.from_numpy(runtime(tiles)).float().mean((1, 2))[:, :1280]
    assert runtime.device == "cuda"
    assert torch.cosine_similarity(half, torch.from_numpy(plain_features)).min() > 0.995


def test_quadrants_are_rows_then_columns_and_share_the_middle(encoder):
    cells = torch.zeros(1, 1, 7, 7)
    cells[0, 0, 0, 6] = cells[0, 0, 3, 3] = 49
    assert encoder.pool(cells.view(1, 49, 1), 2)[0, :, :, 0].flatten().tolist() == pytest.approx(
        [1, 5, 1, 1]
    )


def test_texture_is_each_channels_mean_and_deviation_in_a_cell():
    feature_map = torch.randn(1, 3, 8, 8)
    top_right = feature_map[0, :, :4, 4:].flatten(1)
    expected = torch.cat([top_right.mean(1), top_right.std(1, correction=0)])
    torch.testing.assert_close(stages.texture([feature_map], 2)[0, 0, 1], expected)


def test_tail_that_trains_is_the_tail_that_serves(encoder, tiles, plain_features):
    with torch.no_grad():
        found = stages.TrainableTail(encoder.backbone)(encoder.trunk(torch.from_numpy(tiles)))
    np.testing.assert_allclose(found, plain_features, atol=1e-3)


def test_glass_is_not_encoded(onnx_runtime, tiles, tmp_path):
    Image.fromarray(np.hstack([np.full_like(tiles[0], 244), tiles[0]])).save(tmp_path / "a.png")
    file = describe_slide(tmp_path / "a.png", 1)
    found = encode_tiles(onnx_runtime, TileGrid(file, 1), [Tile(0, 0), Tile(1, 0)])
    assert list(found) == [Tile(1, 0)]


def test_saved_encoder_loads_with_the_same_weights(encoder, tmp_path):
    encoder.save(tmp_path / "e.safetensors")
    assert Encoder.load(tmp_path / "e.safetensors").digest == encoder.digest


def test_default_encoder_keeps_the_digest_that_libraries_are_indexed_by(encoder):
    assert (encoder.digest, encoder.card.format_version) == ("65d7b22c6599b386", 2)


def test_default_encoders_embedding_is_timms(encoder, tiles, plain_features):
    np.testing.assert_allclose(encoder.embed(tiles), plain_features, atol=1e-4)
    assert encoder.embed(tiles[:0]).shape == (0, 1280)
    assert encoder.embed(tiles[:, :96, :96][:, ::-1]).shape == (3, 1280)


@pytest.mark.parametrize(
    "wrong",
    [
        np.zeros((1, 224, 224, 3), np.float32),
        np.zeros((224, 224, 3), np.uint8),
        np.zeros((1, 3, 224, 224), np.uint8),
        np.zeros((1, 224, 200, 3), np.uint8),
        np.zeros((1, 4, 4, 3), np.uint8),
        [np.zeros((224, 224, 3), np.uint8), np.zeros((112, 112, 3), np.uint8)],
    ],
)
def test_embed_says_what_form_tiles_must_have(encoder, wrong):
    with pytest.raises(ModelError, match="n × side × side × RGB in uint8"):
        encoder.embed(wrong)


def test_the_public_loader_brings_torch_only_when_it_is_called():
    code = "import sys; from napari_shir import load_encoder; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_local_weights_serve_in_place_of_the_download(encoder, monkeypatch, tmp_path):
    published = timm.create_model(pretrained.DEFAULT_ENCODER, pretrained=True).state_dict()
    save_file(published, tmp_path / "model.safetensors")
    monkeypatch.setenv(pretrained.WEIGHTS_VARIABLE, str(tmp_path / "model.safetensors"))
    assert pretrained.default_encoder(tmp_path / "cache").digest == encoder.digest


def test_file_of_other_weights_is_refused_not_left_random(tmp_path):
    save_file({"weight": torch.ones(2)}, tmp_path / "other.safetensors")
    with pytest.raises(ModelError, match="does not hold the weights"):
        pretrained.fetch_encoder(str(tmp_path / "other.safetensors"))


DINO = "timm/vit_small_patch14_dinov2.lvd142m"


@pytest.fixture(scope="module")
def dino():
    return pretrained.fetch_encoder(DINO)


def test_timms_dinov2_gives_its_class_token_and_states_its_licence(dino, tiles):
    network = timm.create_model(DINO.removeprefix("timm/"), pretrained=True, img_size=224)
    with torch.inference_mode():
        expected = network.eval()(standardised(tiles[:1], *IMAGENET))
    np.testing.assert_allclose(dino.embed(tiles[:1]), expected, atol=1e-3)
    assert dino.card.licence == "apache-2.0"


@pytest.mark.skipif(not has_byte_products(), reason="needs VNNI")
@pytest.mark.skipif(bool(accelerator()), reason="a GPU would be chosen")
def test_a_transformer_runs_in_8_bits_and_keeps_its_embedding(dino, tiles, tmp_path):
    runtime = exported_runtime(dino, tmp_path, tries_integers=True)
    assert runtime.is_in_8_bits
    assert not fastest_runtime(dino, tmp_path, allows_8_bits=False).is_in_8_bits
    found, expected = runtime(tiles).mean((1, 2), np.float32)[:, :384], dino.embed(tiles)
    assert torch.cosine_similarity(*map(torch.from_numpy, (found, expected))).min() > 0.995


def test_real_dinov2_gives_the_embedding_of_transformers(tiles):
    from transformers import AutoModel

    network = AutoModel.from_pretrained("facebook/dinov2-small")
    with torch.inference_mode():
        expected = network(standardised(tiles[:1], *IMAGENET)).pooler_output
    found = load_encoder("facebook/dinov2-small")
    np.testing.assert_allclose(found.embed(tiles[:1]), expected, atol=1e-3)
    assert sum(x.numel() for x in found.parameters()) == known_encoder("dinov2-small").weights


def test_published_weights_are_recognised_in_a_folder_and_in_a_bare_file(dino, tmp_path):
    published = Path(hf_hub_download(DINO, "model.safetensors"))
    hf_hub_download(DINO, "config.json")
    bare = shutil.copy(published, tmp_path / "weights.safetensors")
    for path in (published.parent, bare):
        card = (encoder := load_encoder(path)).card
        assert (card.pooling, card.mean, card.licence) == ("class", dino.card.mean, "apache-2.0")
    assert encoder.digest == dino.digest


def test_a_transformer_of_format_1_keeps_its_digest_and_its_features(tiles, tmp_path):
    network = randomised(timm.create_model("test_vit", num_classes=0, img_size=224))
    card = {"format_version": 1, "name": "old", "architecture": "test_vit"}
    card |= {"arguments": {"img_size": 224}, "mean": [0.5] * 3, "std": [0.5] * 3, "licence": "mit"}
    file = tmp_path / "encoder.safetensors"
    save_file(network.state_dict(), file, {"shir_encoder": json.dumps(card)})
    del card["name"], card["licence"]
    digest = hashlib.sha256(json.dumps(card, separators=(",", ":")).encode())
    for name, tensor in sorted(network.state_dict().items()):
        digest.update(name.encode() + tensor.numpy().tobytes())

    old = Encoder.load(file)
    with torch.inference_mode():
        tokens = network.forward_features(standardised(tiles, *HALF))[:, 1:]
        found = old(torch.from_numpy(tiles))
    torch.testing.assert_close(found, tokens.view(3, 2, 7, 2, 7, -1).mean((2, 4)))
    assert (old.digest, old.channel_groups) == (digest.hexdigest()[:16], [range(64)])


def test_default_encoder_is_never_left_random_by_a_wrong_file(monkeypatch, tmp_path):
    save_file({"weight": torch.ones(2)}, tmp_path / "other.safetensors")
    monkeypatch.setenv(pretrained.WEIGHTS_VARIABLE, str(tmp_path / "other.safetensors"))
    with pytest.raises(ModelError, match="lacks conv_stem"):
        pretrained.default_encoder(tmp_path)
