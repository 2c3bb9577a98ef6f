"""Loading pretrained encoders from timm, the Hugging Face hub or a file, never random weights."""

import json
import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

import timm
import torch
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError
from huggingface_hub.repocard import metadata_load

from napari_shir.errors import ModelError
from napari_shir.model.encoders.encoder import Encoder, EncoderCard, blank_tiles
from napari_shir.options import DEFAULT_ENCODER
from napari_shir.slides import TILE_PX

WEIGHTS_VARIABLE = "SHIR_ENCODER_WEIGHTS"
_CONFIG, _README = "config.json", "README.md"
_WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")
# A weights file with no config.json beside it is recognised if it fits one of these.
_RECOGNISED = (
    DEFAULT_ENCODER,
    "resnet18.a1_in1k",
    "resnet50.a1_in1k",
    *(f"vit_{size}_patch14_dinov2.lvd142m" for size in ("small", "base", "large")),
)


def default_encoder(cache_folder: Path) -> Encoder:
    """Load the default encoder. A copy is kept in the folder, so it is downloaded at most once."""
    kept = cache_folder / f"{DEFAULT_ENCODER}.safetensors"
    if kept.exists():
        return Encoder.load(kept)
    if file := os.environ.get(WEIGHTS_VARIABLE):
        encoder = _create(_timm_card(DEFAULT_ENCODER), Path(file))
    else:
        encoder = fetch_encoder(DEFAULT_ENCODER)
    encoder.save(kept)
    return encoder


def fetch_encoder(name: str) -> Encoder:
    """Load an encoder from a weights file or its folder, a timm name, or a Hugging Face id."""
    if Path(name).exists():
        return _from_disk(Path(name).absolute())
    name = name.removeprefix("hf-hub:").removeprefix("hf_hub:").removeprefix("timm/")
    is_hub_id = name.count("/") == 1 and not name.endswith((".safetensors", ".bin", ".pth", ".pt"))
    if not is_hub_id and not timm.is_model(name):
        raise ModelError(
            f"{name} is neither a file, a timm model nor a Hugging Face id. Give a name such as "
            f"{DEFAULT_ENCODER}."
        )
    try:
        return _from_disk(_download(name), name) if is_hub_id else _create(_timm_card(name))
    except ModelError:
        raise
    except Exception as error:  # the hub's client raises many kinds
        advice = (
            f"Copy model.safetensors from https://huggingface.co/timm/{name} to this machine, and "
            f"set the environment variable {WEIGHTS_VARIABLE} to its path."
            if name == DEFAULT_ENCODER
            else "Check its name and the connection; a gated model needs `hf auth login`. Or copy "
            f"its weights and {_CONFIG} to a folder here, and give that folder."
        )
        raise ModelError(
            f"The weights of {name} could not be downloaded ({type(error).__name__}). {advice}"
        ) from error


def _download(hub_id: str) -> Path:
    folder = Path(hf_hub_download(hub_id, _CONFIG)).parent
    with suppress(EntryNotFoundError):
        hf_hub_download(hub_id, _README)  # it states the licence
    for name in _WEIGHT_FILES:
        with suppress(EntryNotFoundError):
            return Path(hf_hub_download(hub_id, name))
    return folder


def _from_disk(path: Path, name: str | None = None) -> Encoder:
    candidates = [path / name for name in _WEIGHT_FILES] if path.is_dir() else [path]
    if not (file := next(filter(Path.is_file, candidates), None)):
        raise ModelError(f"{name or path} holds neither {' nor '.join(_WEIGHT_FILES)}.")
    if Encoder.is_saved_in(file):
        return Encoder.load(file)
    name = name or path.name
    if file.with_name(_CONFIG).exists():
        return _create(_configured_card(file.parent, name), file)
    weights = _read_weights(file)
    for known in _RECOGNISED:
        with torch.device("meta"):
            expected = timm.create_model(known, num_classes=0).state_dict()
        shapes_agree = all(weights[k].shape == t.shape for k, t in expected.items() if k in weights)
        if shapes_agree and not _lacking(expected, weights):
            update = {"name": name, "licence": "not stated"}
            return _create(_timm_card(known).model_copy(update=update), file)
    raise ModelError(
        f"{file} does not hold the weights of a network that is known by its shape. Put the "
        f"model's {_CONFIG} beside it."
    )


def _timm_card(name: str) -> EncoderCard:
    config: Any = timm.get_pretrained_cfg(name)
    return EncoderCard(
        name=name,
        architecture=config.architecture,
        arguments={"img_size": TILE_PX} if config.fixed_input_size else {},
        mean=config.mean,
        std=config.std,
        licence=config.license or "not stated",
    )


def _configured_card(folder: Path, name: str) -> EncoderCard:
    try:
        config = json.loads((folder / _CONFIG).read_bytes())
        card, stated = _timm_card(config["architecture"]), config.get("pretrained_cfg", config)
    except (ValueError, KeyError, AttributeError, TypeError) as error:
        raise ModelError(
            f"The {_CONFIG} of {name} names no timm architecture. Only timm's format is read."
        ) from error
    readme = (metadata_load(folder / _README) or {}) if (folder / _README).exists() else {}
    # UNI and others keep these beside, not inside, their arguments.
    arguments = {k: config[k] for k in ("patch_size", "init_values", "global_pool") if k in config}
    arguments |= config.get("model_args", {}) | card.arguments
    arguments.pop("num_classes", None)
    return EncoderCard(
        name=name,
        architecture=card.architecture,
        arguments=arguments,
        mean=stated.get("mean", card.mean),
        std=stated.get("std", card.std),
        licence=str(readme.get("license") or stated.get("license") or "not stated"),
    )


def _create(card: EncoderCard, file: Path | None = None) -> Encoder:
    if file is None:
        backbone = timm.create_model(card.name, pretrained=True, num_classes=0, **card.arguments)
        return Encoder(card, backbone)
    weights = _read_weights(file)
    try:
        backbone = timm.create_model(
            card.architecture,
            pretrained=True,
            pretrained_cfg_overlay={"state_dict": dict(weights), "custom_load": False},
            num_classes=0,
            **card.arguments,
        )
        # timm leaves whatever a file lacks at random, with only a log line.
        if lacking := _lacking(backbone.state_dict(), weights):
            raise ValueError(f"it lacks {lacking[0]}")
        encoder = Encoder(card, backbone)
        with torch.inference_mode():
            encoder(blank_tiles(1))
    except (ValueError, RuntimeError, TypeError, AssertionError) as error:
        cause = " ".join(str(error).split())[:200]
        raise ModelError(
            f"{file} does not hold the weights of {card.architecture}: {cause}."
        ) from error
    return encoder


def _read_weights(file: Path) -> dict[str, Any]:
    try:
        return timm.models.load_state_dict(str(file), weights_only=True)
    except Exception as error:  # each weight format has its own error types
        raise ModelError(f"{file} cannot be read as a file of weights.") from error


def _lacking(expected: Collection[str], weights: Collection[str]) -> list[str]:
    return [key for key in expected if key not in weights and "num_batches_tracked" not in key]
