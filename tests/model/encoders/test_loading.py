"""Models outside the table: each loads exactly as its library runs it, or is refused."""

import sys

import numpy as np
import pytest
import timm
import torch
from huggingface_hub import constants
from PIL import Image
from safetensors.torch import save_file

from napari_shir import Library, load_encoder
from napari_shir.errors import ModelError
from napari_shir.model.encoders.pretrained import default_encoder
from napari_shir.model.runtime import interface
from napari_shir.model.runtime.interface import fastest_runtime
from napari_shir.model.runtime.onnx_runtime import exported_runtime
from napari_shir.model.runtime.torch_runtime import TorchRuntime
from napari_shir.upkeep.networks import network_damage
from published import (
    SMALL_TIMM,
    SMALL_TOWER,
    SWIGLU,
    UNUSUAL,
    random_tiles,
    restate,
    standardised,
    write_open_clip,
    write_timm,
    write_transformers,
)

VIT = "vit_small_patch16_224"
TOWER = SMALL_TOWER | {"intermediate_size": 16}
CLIP_TOWER = {"layers": 1, "width": 24, "head_width": 12, "patch_size": 32}
STAGES = {"hidden_sizes": [8] * 4, "depths": [1] * 4}


def in_timm(architecture, stated=None, unstated=None):
    return lambda folder: write_timm(folder, architecture, stated, unstated, UNUSUAL)


def in_transformers(model, pick=lambda network, x: network(x).pooler_output.flatten(1), **settings):
    def write(folder):
        network = write_transformers(folder, model, UNUSUAL, **settings)
        return lambda images: pick(network, images)

    return write


def in_open_clip(**tower):
    return lambda folder: write_open_clip(folder, UNUSUAL, **tower).encode_image


UNSTATED = SWIGLU | {
    "init_values": 1e-5,
    "reg_tokens": 4,
    "no_embed_class": True,
    "mlp_ratio": 5.34,
}
MODELS = {
    "layers that only the weights show": (224, in_timm(VIT, unstated=UNSTATED)),
    "mean and norm of patches": (224, in_timm(VIT, SMALL_TIMM | {"global_pool": "avg"})),
    "448 px": (448, in_timm(VIT, SMALL_TIMM | {"img_size": 448, "patch_size": 32})),
    "any side": (96, in_timm(VIT, SMALL_TIMM | {"dynamic_img_size": True})),
    "norm after pooling": (160, in_timm("test_convnext", {})),
    "plain pooling": (160, in_timm("test_resnet", {})),
    "windows": (
        224,
        in_timm(
            "swin_tiny_patch4_window7_224",
            {"embed_dim": 8, "depths": [2, 1], "num_heads": [1, 1]},
        ),
    ),
    "classifier": (
        224,
        in_transformers(
            "ViTForImageClassification", lambda net, x: net.vit(x).last_hidden_state[:, 0], **TOWER
        ),
    ),
    "registers": (112, in_transformers("Dinov2WithRegistersModel", image_size=64, **SMALL_TOWER)),
    "dinov3": (96, in_transformers("DINOv3ViTModel", **TOWER | {"num_register_tokens": 2})),
    "siglip": (224, in_transformers("SiglipVisionModel", **TOWER)),
    "swin": (224, in_transformers("SwinModel", embed_dim=8, depths=[2, 1], num_heads=[1, 1])),
    "resnet": (96, in_transformers("ResNetModel", embedding_size=8, **STAGES)),
    "convnext": (96, in_transformers("ConvNextModel", **STAGES)),
    "clip": (
        224,
        in_transformers(
            "CLIPVisionModelWithProjection", lambda net, x: net(x).image_embeds, **TOWER
        ),
    ),
    "open_clip at 448 px": (448, in_open_clip(image_size=448, **CLIP_TOWER)),
    "open_clip resnet": (224, in_open_clip(layers=[1] * 4, width=4, head_width=16)),
}


def assert_embeds_as(encoder, network, side=224, norm=UNUSUAL):
    with torch.no_grad():
        expected = network(standardised(random_tiles(side), *norm))
    np.testing.assert_allclose(encoder.embed(random_tiles(side)), expected, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("kind", MODELS)
def test_a_model_outside_the_table_gives_its_librarys_embedding(kind, hub):
    side, write = MODELS[kind]
    network = write(hub.root / "lab/model")
    (hub.root / "lab/model/README.md").write_text("---\nlicense: cc-by-4.0\n---\n")
    encoder = load_encoder("hf-hub:lab/model")
    assert_embeds_as(encoder, network, side)
    assert (encoder.card.credit, encoder.card.scale) == ("lab/model (licence: cc-by-4.0)", None)
    is_mean = kind in ("plain pooling", "windows", "swin", "resnet")
    assert len(encoder.channel_groups) == (1 if is_mean else 2)


@pytest.mark.parametrize(
    "kind", ["448 px", "registers", "classifier", "clip", "open_clip at 448 px"]
)
def test_onnx_agrees_with_torch_in_each_library(kind, tmp_path):
    MODELS[kind][1](tmp_path / "model")
    encoder, tiles = load_encoder(tmp_path / "model"), random_tiles()
    expected = TorchRuntime(encoder, "cpu", torch.float32, batch_size=2)(tiles)
    np.testing.assert_allclose(exported_runtime(encoder, tmp_path)(tiles), expected, atol=3e-3)


def test_quadrants_and_cells_come_from_their_own_patch_tokens(tmp_path):
    network = write_timm(tmp_path / "model", VIT, SMALL_TIMM | {"reg_tokens": 4}, norm=UNUSUAL)
    encoder, tiles = load_encoder(tmp_path / "model"), random_tiles()
    with torch.no_grad():
        patches = network.forward_features(standardised(tiles, *UNUSUAL))[:, 5:]
        quadrants, cells = encoder(torch.from_numpy(tiles)), encoder.cells(torch.from_numpy(tiles))
    assert (encoder.channel_groups, encoder.cell_channels) == ([range(24), range(24, 48)], 24)
    torch.testing.assert_close(quadrants[..., 24:], patches.view(2, 2, 7, 2, 7, 24).mean((2, 4)))
    torch.testing.assert_close(cells, patches.view(2, 7, 2, 7, 2, 24).mean((2, 4)))


def test_a_tile_of_another_side_is_resized_as_the_makers_do(tmp_path):
    write_timm(tmp_path / "model", VIT)
    encoder, tiles = load_encoder(tmp_path / "model"), random_tiles(256) // 2 + 64
    resized = [Image.fromarray(x).resize((224, 224), Image.Resampling.BICUBIC) for x in tiles]
    np.testing.assert_allclose(encoder.embed(tiles), encoder.embed(np.stack(resized)), atol=2e-2)


def test_a_large_encoder_runs_in_torch_without_an_export_or_a_copy(tmp_path, monkeypatch):
    write_transformers(tmp_path / "model", "Dinov2Model", use_swiglu_ffn=True, **SMALL_TOWER)
    encoder, tiles = load_encoder(tmp_path / "model"), random_tiles()
    monkeypatch.setattr(interface, "accelerator", lambda: None)
    monkeypatch.setattr(interface, "MOST_EXPORTED_BYTES", encoder.size_bytes - 1)
    runtime = fastest_runtime(encoder, tmp_path / "cache")
    np.testing.assert_allclose(runtime(tiles)[:, 0, 0, :24], encoder.embed(tiles), atol=3e-3)
    assert not (tmp_path / "cache").exists()

    def memory(tensors):
        return {x.untyped_storage().data_ptr() for x in tensors if x.ndim == 2}

    published = memory(encoder.backbone.published_weights.values())
    assert memory(runtime._network.parameters()) == memory(encoder.parameters()) == published


def test_weights_in_parts_or_in_half_precision_load(tmp_path):
    network = write_transformers(tmp_path / "whole", "Dinov2Model", UNUSUAL, **SMALL_TOWER)
    (tmp_path / "whole/model.safetensors").unlink()
    network.bfloat16().save_pretrained(tmp_path / "whole", max_shard_size="20KB")
    assert (tmp_path / "whole/model.safetensors.index.json").exists()
    assert_embeds_as(load_encoder(tmp_path / "whole"), lambda x: network.float()(x).pooler_output)


def without_a_mean(folder):
    write_timm(folder, "test_resnet", {}, norm=None)


def with_tokens_only(folder):
    write_timm(folder, VIT, SMALL_TIMM | {"global_pool": ""}, SWIGLU)


def restated(write, **changes):
    return lambda folder: (write(folder), restate(folder, **changes))


DINOV2 = in_transformers("Dinov2Model", **SMALL_TOWER)


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (without_a_mean, "no pretrained_cfg with the mean"),
        (with_tokens_only, "does not say how they make an embedding"),
        (restated(in_timm(VIT), model_args={}, num_features=1536), "states 1,536 channels"),
        (restated(in_timm(VIT), architecture="their_net"), "no architecture their_net"),
        (restated(in_timm(VIT), model_args={"their_layer": 1}), "their_layer"),
        (restated(in_timm(VIT), pretrained_cfg={"mean": [0] * 3, "std": [0] * 3}), "std is not"),
        (restated(DINOV2, auto_map={"AutoModel": "own.Model"}), "code of its own"),
        (restated(DINOV2, model_type="bert"), "model_type is bert"),
        (lambda x: write_transformers(x, "Dinov2Model", None, **SMALL_TOWER), "no preprocessor"),
        (lambda x: (DINOV2(x), (x / "config.json").write_text("{}")), "not in the format of"),
        (lambda x: (DINOV2(x), (x / "config.json").write_text("[")), "cannot be read"),
        (lambda x: (DINOV2(x), (x / "config.json").unlink()), "has no config.json"),
    ],
)
def test_a_configuration_that_says_too_little_is_refused_before_the_weights(write, cause, hub):
    write(hub.root / "lab/model")
    with pytest.raises(ModelError, match=f"lab/model.*{cause}"):
        load_encoder("lab/model")
    assert "model.safetensors" not in hub.downloaded


@pytest.mark.parametrize(
    ("write", "file", "key"),
    [
        (in_timm(VIT), "model.safetensors", "norm.bias"),
        (in_timm("test_resnet", {}), "model.safetensors", "bn1.bias"),
        (DINOV2, "model.safetensors", "layernorm.bias"),
        (in_open_clip(**CLIP_TOWER), "open_clip_model.safetensors", "visual.ln_post.bias"),
    ],
)
def test_a_weight_that_is_missing_unexpected_or_misshapen_is_named(write, file, key, tmp_path):
    write(folder := tmp_path / "model")
    own = timm.models.load_state_dict(str(next(folder.glob("*model.*"))))
    own, name = {k: t.clone() for k, t in own.items()}, key.removeprefix("visual.")
    for weights, problem in (
        ({k: t for k, t in own.items() if k != key}, f"it lacks {name}"),
        (own | {"adapter.weight": torch.ones(2)}, "no place for adapter.weight"),
        (own | {key: torch.ones(3)}, f"shape is wrong for {name}"),
        (own | {key: own[key] * torch.nan}, "not finite"),
    ):
        save_file(weights, folder / file)
        with pytest.raises(ModelError, match=problem):
            load_encoder(folder)


def test_a_classifier_and_what_only_pretraining_uses_are_left_out(tmp_path):
    network = write_timm(folder := tmp_path / "model", VIT, norm=UNUSUAL)
    unused = {name: torch.ones(2) for name in ("head.weight", "mask_token", "decoder_norm.bias")}
    save_file(network.state_dict() | unused, folder / "model.safetensors")
    assert_embeds_as(load_encoder(folder), network)


def test_a_folders_name_does_not_make_a_resnet_a_known_transformer(tmp_path):
    network = in_timm("test_resnet", {})(tmp_path / "uni")
    assert_embeds_as(load_encoder(tmp_path / "uni"), network)


def test_a_bare_resnet_gets_no_guessed_normalisation(tmp_path):
    with torch.device("meta"):
        shapes = timm.create_model("resnet18").state_dict()
    save_file({k: torch.zeros(t.shape) for k, t in shapes.items()}, tmp_path / "own.safetensors")
    with pytest.raises(ModelError, match=r"how to normalise tiles.*config\.json beside it"):
        load_encoder(tmp_path / "own.safetensors")


class OpensAFile:
    def __init__(self, file):
        self.file = file

    def __reduce__(self):
        return open, (str(self.file), "w")


def test_a_pickle_with_code_is_refused_and_not_run(tmp_path):
    write_timm(folder := tmp_path / "model", VIT)
    (folder / "model.safetensors").unlink()
    torch.save({"weight": OpensAFile(tmp_path / "ran")}, folder / "pytorch_model.bin")
    with pytest.raises(ModelError, match="could run code"):
        load_encoder(folder)
    assert not (tmp_path / "ran").exists()


def test_only_settings_of_the_architecture_reach_transformers(tmp_path):
    network = DINOV2(folder := tmp_path / "model")
    restate(folder, attn_implementation="lab/kernel", _attn_implementation="lab/kernel")
    assert_embeds_as(encoder := load_encoder(folder), network)
    assert "lab/kernel" not in encoder.card.model_dump_json()


def test_an_image_tower_cannot_name_another_file_to_load(tmp_path):
    write_open_clip(folder := tmp_path / "model", **CLIP_TOWER)
    tower = {"timm_model_name": "test_vit", "timm_model_kwargs": {"checkpoint_path": "other.pth"}}
    restate(folder, "open_clip_config.json", model_cfg={"embed_dim": 12, "vision_cfg": tower})
    with pytest.raises(ModelError, match="may not ask for other files"):
        load_encoder(folder)


@pytest.mark.parametrize(
    ("name", "failure", "message"),
    [
        ("uni", (401, "GatedRepo"), r"is gated.*huggingface\.co/MahmoodLab/UNI.*hf auth login"),
        ("uni", (403, None), "is gated"),
        ("lab/model", (403, "GatedRepo"), "is gated"),
        ("uni", (503, None), r"hub is down or cannot be reached \(HTTP 503\).*folder named UNI"),
        ("lab/model", (403, None), r"hub refused \(HTTP 403\)"),
        ("lab/model", None, "The hub has no model lab/model. Check the spelling"),
        ("unii", None, "neither a known encoder.*shir encoders"),
        ("resnet18.no_such_tag", None, "neither a known encoder"),
    ],
)
def test_each_failure_of_the_hub_has_its_own_next_step(name, failure, message, hub):
    hub.failure = failure
    with pytest.raises(ModelError, match=message):
        load_encoder(name)


def test_without_a_connection_the_default_says_how_to_give_a_local_file(hub, tmp_path):
    hub.shutdown()
    hub.server_close()
    with pytest.raises(ModelError, match=r"cannot be reached.*SHIR_ENCODER_WEIGHTS"):
        default_encoder(tmp_path / "cache")
    assert not (tmp_path / "cache").exists()


def test_a_download_outlasts_an_outage(hub, monkeypatch):
    network = in_open_clip(**CLIP_TOWER)(hub.root / "lab/model")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(ModelError, match="HF_HUB_OFFLINE is set"):
        load_encoder("lab/model")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    load_encoder("lab/model")
    hub.failure = 503, None
    assert_embeds_as(load_encoder("lab/model"), network)


@pytest.mark.parametrize(
    ("name", "library"), [("phikon", "transformers"), ("quiltnet-b32", "open_clip")]
)
def test_a_missing_extra_is_named_before_any_download(name, library, hub, monkeypatch):
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(ModelError, match=rf"needs {library}.*napari-shir\[encoders\]"):
        load_encoder(name)


def test_a_stored_encoder_is_not_taken_for_damaged_without_its_extra(tmp_path, monkeypatch):
    DINOV2(tmp_path / "model")
    library = Library(tmp_path / "library")
    load_encoder(tmp_path / "model").save(library.cache_folder / "kept.safetensors")
    monkeypatch.setitem(sys.modules, "transformers", None)
    (damage,) = network_damage(library, lambda *_: None)
    assert "napari-shir[encoders]" in damage.problem
    assert damage.repair is None
