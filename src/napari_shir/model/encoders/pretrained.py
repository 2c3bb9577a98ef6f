"""Loading a published encoder by its name, id, file or folder: exactly, or not at all."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import timm
import torch
from huggingface_hub.repocard import metadata_load
from pydantic import ValidationError

from napari_shir.encoder_table import (
    KNOWN_ENCODERS,
    NORMALISATIONS,
    KnownEncoder,
    Loader,
    Normalisation,
    known_encoder,
)
from napari_shir.errors import ModelError
from napari_shir.model.encoders.card import EncoderCard
from napari_shir.model.encoders.encoder import DEFAULT_FILE, Encoder, blank_tiles
from napari_shir.model.encoders.loaders import network_loader
from napari_shir.model.encoders.loaders.interface import Config, library_of
from napari_shir.model.encoders.sources import WEIGHTS_VARIABLE, FolderSource, HubSource, Source
from napari_shir.model.encoders.weights import INDEX_SUFFIX, fingerprint, read_published
from napari_shir.options import DEFAULT_ENCODER

_CONFIG, _CLIP_CONFIG, _README = "config.json", "open_clip_config.json", "README.md"
_WHOLE_FILES = ("model.safetensors", "pytorch_model.bin")
_USUAL_FILES = (*_WHOLE_FILES, *(name + INDEX_SUFFIX for name in _WHOLE_FILES))
_CLIP_FILES = ("open_clip_model.safetensors", "open_clip_pytorch_model.bin")
_WEIGHT_FILES = {"timm": _USUAL_FILES, "transformers": _USUAL_FILES, "open_clip": _CLIP_FILES}
# The key by which each library's configuration is known.
_LOADER_OF: dict[str, Loader] = {
    "model_cfg": "open_clip",
    "architecture": "timm",
    "model_type": "transformers",
}
_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*(?<!\.safetensors)(?<!\.bin)(?<!\.pth)(?<!\.pt)")
_HUB_CACHE_FOLDER = re.compile(r"models--(.+)--(.+)")
_NO_LICENCE = "not stated"
# Shapes do not tell a network's normalisation, so a file alone must hold these very weights.
_TIMM_NAME_OF_FINGERPRINT = {
    "5bfedc9a724ff03d": DEFAULT_ENCODER,
    "0198ec1ffd915990": "resnet18.a1_in1k",
    "f52d8e1d371872f1": "resnet50.a1_in1k",
    "cb91f5a740744d75": "vit_small_patch14_dinov2.lvd142m",
}


class _Located(NamedTuple):
    """A published model that is known to be usable, as far as can be told without its weights."""

    card: EncoderCard
    source: Source
    weights_file: str


def default_encoder(cache_folder: Path) -> Encoder:
    """Load the default encoder. A copy is kept in the folder, so it is downloaded at most once."""
    kept = cache_folder / DEFAULT_FILE
    if kept.exists():
        return Encoder.load(kept)
    encoder = _load(_by_timm_name(DEFAULT_ENCODER))
    encoder.save(kept)
    return encoder


def fetch_encoder(name: str | Path) -> Encoder:
    """Load an encoder by its name in the table, hub id, timm name, weights file or folder."""
    found = _locate(name)
    return Encoder.load(found) if isinstance(found, Path) else _load(found)


def _locate(name: str | Path) -> _Located | Path:
    """Find a published model, or else a file that `Encoder.save` wrote."""
    path, text = Path(name).expanduser(), re.sub(r"^hf[-_]hub:", "", str(name))
    row = known_encoder(text) if isinstance(name, str) else None
    # A library or other folder that merely has an encoder's name must not hide that encoder.
    holds_weights = FolderSource(path).find(*_USUAL_FILES, *_CLIP_FILES)
    if holds_weights or (text and not row and path.exists()):
        return _on_disk(path.absolute())
    if row and row.hub_id.startswith("timm/"):
        return _by_timm_name(row.name)
    if row:
        library_of(row.loader)
        is_id = "/" in text  # as it was typed, it is also the key of the hub's cache
        return _on_hub(text if is_id else row.hub_id, text if is_id else row.name, row)
    if isinstance(name, str) and _timm_settings(text.removeprefix("timm/")):
        return _by_timm_name(text.removeprefix("timm/"))
    if isinstance(name, str) and _HUB_ID.fullmatch(text):
        return _on_hub(text, text, None)
    raise ModelError(
        f"{name} is neither a known encoder, a file, a timm model with weights nor a Hugging Face "
        "id. `shir encoders` lists the known ones."
    )


def _timm_settings(name: str) -> Any:
    """Return what timm knows of one of its own models, if its weights are on the hub."""
    with suppress(RuntimeError):  # an unknown tag
        if (settings := timm.get_pretrained_cfg(name)) and settings.hf_hub_id:
            return settings
    return None


def _timm_card(name: str) -> EncoderCard:
    settings = _timm_settings(name)
    config = {"architecture": settings.architecture, "pretrained_cfg": settings.to_dict()}
    card = _card(name, config, HubSource(settings.hf_hub_id), known_encoder(name))
    return card.model_copy(update={"licence": settings.license or _NO_LICENCE})


def _by_timm_name(name: str) -> _Located:
    if name == DEFAULT_ENCODER and (file := os.environ.get(WEIGHTS_VARIABLE)):
        return _Located(_timm_card(name), FolderSource(Path(file).parent), Path(file).name)
    settings = _timm_settings(name)
    source, own = HubSource(settings.hf_hub_id), settings.hf_hub_filename
    return _Located(_timm_card(name), source, _require(source, (own,) if own else _WHOLE_FILES))


def _on_hub(hub_id: str, name: str, row: KnownEncoder | None) -> _Located:
    source = HubSource(hub_id)
    if (config := _read_config(source, row)) is None:
        raise ModelError(
            f"{hub_id} has no {_CONFIG} or {_CLIP_CONFIG}, so its network is unknown. Check the "
            "id, or choose one from `shir encoders`."
        )
    card = _card(name, config, source, row)
    if not row:
        card = _with_stated_licence(card, source)
    return _Located(card, source, _require(source, _WEIGHT_FILES[card.loader]))


def _on_disk(path: Path) -> _Located | Path:
    source = FolderSource(path if path.is_dir() else path.parent)
    file = path.name if path.is_file() else _require(source, (*_USUAL_FILES, *_CLIP_FILES))
    if Encoder.is_saved_in(source.get(file)):
        return source.get(file)
    name = _hub_id_of(source.folder) or path.name
    if file in (*_USUAL_FILES, *_CLIP_FILES) and path.is_file():
        name = _hub_id_of(source.folder) or source.folder.name  # the file's own says nothing
    named = _row_named(_hub_id_of(source.folder), path.stem, source.folder.name)
    config = _read_config(source, named, prefers_clip=file in _CLIP_FILES)
    if config is None and named and named.loader == "timm":
        config = {"architecture": named.architecture}
    if config is None:
        return _Located(_card_by_fingerprint(name, source, file), source, file)
    card = _with_stated_licence(_card(name, config, source, _row_of_copy(named, config)), source)
    if path.is_dir():
        file = _require(source, _WEIGHT_FILES[card.loader])
    return _Located(card, source, file)


def _hub_id_of(folder: Path) -> str | None:
    """Return the id of a model whose folder is a snapshot in the hub's own cache."""
    found = _HUB_CACHE_FOLDER.fullmatch(folder.parent.parent.name)
    return "/".join(found.groups()) if found else None


def _row_named(*names: str | None) -> KnownEncoder | None:
    """Find the row that one of these names: by its name, its id, or its id without the owner."""
    rows = {row.hub_id.partition("/")[2].casefold(): row for row in KNOWN_ENCODERS}
    found = (known_encoder(name) or rows.get(name.casefold()) for name in names if name)
    return next(filter(None, found), None)


def _row_of_copy(named: KnownEncoder | None, config: Config) -> KnownEncoder | None:
    """Recognise a local copy of a known encoder, by its configuration or else by its name."""
    with suppress(AttributeError, TypeError):  # `_card` says what is wrong with it
        stated = config.get("pretrained_cfg", config)
        marks = [stated.get("tag"), *(config.get("architectures") or ())]
        marked = [row for row in KNOWN_ENCODERS if row.mark and row.mark in marks]
        tagged = f"{config.get('architecture')}.{stated.get('tag')}"
        own = _row_named(stated.get("hf_hub_id"), tagged)
        # transformers leaves here the model that training started from, so the name counts first.
        origin = _row_named(config.get("_name_or_path"))
        for row in (named if named in marked else None, *marked, own, named, origin):
            if row and _is_of_family(row, config):
                return row
    return None


def _is_of_family(row: KnownEncoder, config: Config) -> bool:
    """Say whether a row's pooling can apply: a ResNet in a folder named `uni` is no ViT."""
    family = re.sub(r"[^a-z].*", "", row.architecture)
    stated = config.get("architecture") or config.get("model_type") or ""
    return row.loader == _loader_of(config) and family in stated


def _card_by_fingerprint(name: str, source: Source, file: str) -> EncoderCard:
    if known := _TIMM_NAME_OF_FINGERPRINT.get(fingerprint(read_published(source, file))):
        return _timm_card(known).model_copy(update={"name": name})
    raise ModelError(
        f"{source.get(file)} does not hold the weights of a model that is recognised, and weights "
        f"alone do not say how to normalise tiles. Put the model's {_CONFIG} beside it. If it is "
        "one of `shir encoders` in timm's format, you can instead give its folder that name."
    )


def _read_config(
    source: Source, row: KnownEncoder | None, prefers_clip: bool = False
) -> Config | None:
    """Read the first configuration that is of a known library. Some models publish two."""
    prefers_clip = prefers_clip or bool(row and row.loader == "open_clip")
    names, config = [_CLIP_CONFIG, _CONFIG] if prefers_clip else [_CONFIG, _CLIP_CONFIG], None
    while not (config and _loader_of(config)) and names and (name := source.find(*names)):
        names.remove(name)
        file = source.get(name)
        try:
            config = {**json.loads(file.read_bytes())}
        except (OSError, ValueError, TypeError) as error:
            raise ModelError(f"The {name} of {source} cannot be read. Copy it again.") from error
    return config


def _loader_of(config: Config) -> Loader | None:
    return next((loader for key, loader in _LOADER_OF.items() if key in config), None)


def _card(name: str, config: Config, source: Source, row: KnownEncoder | None) -> EncoderCard:
    step = (
        "Choose one from `shir encoders`; a copy of one of those is recognised in a folder of its "
        "name. Or copy the model to a folder, and complete its configuration there."
    )
    with _refusing(f"The configuration of {source} does not say enough to load it", step):
        if not (loader := _loader_of(config)):
            raise ValueError("it is not in the format of timm, transformers or open_clip")
        design = network_loader(loader).describe(config, row)
        return EncoderCard(
            name=name,
            loader=loader,
            licence=row.licence if row else _NO_LICENCE,
            scale=row.scale if row else None,
            **design._asdict(),
            **_normalisation(loader, config, source, row)._asdict(),
        )


def _normalisation(
    loader: Loader, config: Config, source: Source, row: KnownEncoder | None
) -> Normalisation:
    # A folder may hold a known encoder that was trained further, with a normalisation of its own.
    if row and (isinstance(source, HubSource) or row.misstates_normalisation):
        return NORMALISATIONS[row.normalisation]
    if stated := network_loader(loader).stated_normalisation(config, source):
        return stated
    if row:
        return NORMALISATIONS[row.normalisation]
    place = "preprocessor_config.json" if loader == "transformers" else "pretrained_cfg"
    raise ValueError(f"it has no {place} with the mean and deviation that normalise its input")


def _with_stated_licence(card: EncoderCard, source: Source) -> EncoderCard:
    """Take the licence from the header of the model's README, if that names one."""
    with suppress(Exception):  # a README that is absent or malformed is no reason to refuse
        header = (source.find(_README) and metadata_load(source.get(_README))) or {}
        if (licence := header.get("license_name") or header["license"]) != "other":
            return card.model_copy(update={"licence": str(licence)})
    return card


def _require(source: Source, names: tuple[str, ...]) -> str:
    if name := source.find(*names):
        return name
    raise ModelError(
        f"{source} holds no weights in {' or '.join(names[:2])}. Give the path of the weights "
        "file itself, or another model."
    )


def _load(found: _Located) -> Encoder:
    card, source, file = found
    loader, weights = network_loader(card.loader), read_published(source, file)
    problem = f"The {file} of {source} does not hold the weights of {card.architecture}"
    with _refusing(problem, "Check that the weights and the configuration are of the same model."):
        card, weights = loader.adapt(card, weights)
        return _tried(Encoder(card, loader.build(card, weights)))


def _tried(encoder: Encoder) -> Encoder:
    """Run an encoder on one tile, and note if its head only takes the mean of its last map."""
    tile = blank_tiles(1).random_(generator=torch.Generator().manual_seed(0))
    with torch.inference_mode():
        embedding, patches = encoder.features(tile)
        encoder.pool(patches, 2)
    if not embedding.isfinite().all():
        raise ValueError("it gives features that are not finite")
    mean = patches.mean(1)
    may_be_mean = encoder.card.pooling == "head" and mean.shape == embedding.shape
    if may_be_mean and (mean - embedding).norm() < 1e-5 * mean.norm():
        # Each quadrant can then have its own part of the embedding, in half the room.
        return Encoder(encoder.card.model_copy(update={"pooling": "mean"}), encoder.backbone)
    return encoder


@contextmanager
def _refusing(problem: str, next_step: str) -> Iterator[None]:
    """Raise whatever a library makes of a bad model as one `ModelError`."""
    try:
        yield
    except (ModelError, MemoryError):
        raise
    except Exception as error:  # each library has its own error types
        if isinstance(error, ValidationError):
            cause = f"its {error.errors()[0]['loc'][0]} is not valid"
        elif isinstance(error, KeyError):
            cause = f"{error} is missing or unknown"
        else:
            cause = " ".join(str(error).split())[:300].rstrip(".")
        raise ModelError(f"{problem}: {cause}. {next_step}") from error
