"""The encoder: a network that turns a tile into its embedding, or its quadrants' features."""

import hashlib
import json
import threading
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn.functional import interpolate

from napari_shir.atomic import staged
from napari_shir.errors import ModelError
from napari_shir.model import user_cache
from napari_shir.model.encoders import stages
from napari_shir.model.encoders.card import FORMAT_VERSION, IMPORTED, EncoderCard
from napari_shir.model.encoders.loaders import network_loader
from napari_shir.model.encoders.loaders.interface import cells_of
from napari_shir.model.encoders.weights import Weights, read_safetensors
from napari_shir.options import DEFAULT_ENCODER
from napari_shir.slides import TILE_PX, FeatureKind, Pixels
from napari_shir.system.permissions import require_readable

CELLS = 7  # across a tile, in an evidence map
DEFAULT_FILE = f"{DEFAULT_ENCODER}.safetensors"  # in a library's cache
_FACTS = ("_widths", "is_tunable", "needs_whole_tiles", "size_bytes")  # cached properties
_FACTS_SUFFIX = "-facts-v1"
_DIGEST_DIGITS = 16
_BUILDING = threading.RLock()
_METADATA_KEY = "shir_encoder"
_EMBED_BATCH = 16
_LEAST_SIDE_PX = 16  # one patch of most transformers

Output = Literal["forward", "cells", "trunk"]  # the method of `Encoder` to run


class EncoderOutput(NamedTuple):
    """An encoder's result for a batch of tiles, before it is pooled to quadrants or cells."""

    embedding: Tensor  # batch × channels, as the encoder's makers define it
    patches: Tensor  # batch × (rows × columns) × channels


class Encoder(nn.Module):
    """Wraps a network to give a tile's features. Runtimes must reproduce its results.

    Importing timm takes longer than a search. So `load` builds a network that this user has built
    before only when something uses it, which a runtime that has been cached does not.
    """

    mean: Tensor
    std: Tensor
    backbone: Any

    def __init__(self, card: EncoderCard, backbone: nn.Module | None) -> None:
        super().__init__()
        self.card = card
        self._unbuilt: Weights | None = None  # until there is a `backbone`
        self.register_buffer("mean", torch.tensor(card.mean).view(3, 1, 1) * 255, persistent=False)
        self.register_buffer("std", torch.tensor(card.std).view(3, 1, 1) * 255, persistent=False)
        if backbone is not None:
            self.backbone = backbone
        self.eval()

    def __getattr__(self, name: str) -> Any:
        if name == "backbone":
            self._build()
        return super().__getattr__(name)

    def named_children(self) -> Iterator[tuple[str, nn.Module]]:
        """List the network, built if need be. Moving the encoder goes through this."""
        self._build()
        return super().named_children()

    def named_modules(self, *args: Any, **kwargs: Any) -> Any:
        """List every layer, built if need be. Listing the parameters goes through this."""
        self._build()
        return super().named_modules(*args, **kwargs)

    def state_dict(self, *args: Any, **kwargs: Any) -> Any:
        """Return the tensors of the network, built if need be."""
        self._build()
        return super().state_dict(*args, **kwargs)

    def _build(self) -> None:
        with _BUILDING:
            if (weights := vars(self).get("_unbuilt")) is not None:
                self.backbone = _network(self.card, weights)
                self._unbuilt = None

    @classmethod
    def for_imported(cls, kind: FeatureKind) -> "Encoder":
        """Make an encoder with no network, which stands for whatever made some features."""
        card = EncoderCard(
            name=f"features of {kind.title}",
            architecture=IMPORTED,
            arguments=kind._asdict(),
            mean=(0, 0, 0),
            std=(1, 1, 1),
            licence="that of its makers",
        )
        encoder = cls(card, nn.Module())
        encoder._widths = _Widths(kind.channels, kind.channels, kind.channels)
        return encoder

    def embed(self, tiles: Pixels) -> NDArray[np.float32]:
        """Return the makers' embedding: n × side × side × RGB in `uint8` → n × channels.

        It runs in single precision, on the CPU unless the encoder was moved with `to("cuda")`.
        """
        if self.card.imported:
            raise ModelError(f"The {self.card.name} have no network here to encode pixels with.")
        tiles = _checked(tiles)
        parts = [np.empty((0, self.network_channels), np.float32)] if not len(tiles) else []
        with torch.inference_mode():
            for start in range(0, len(tiles), _EMBED_BATCH):
                batch = torch.from_numpy(tiles[start : start + _EMBED_BATCH].copy())
                embedding = self.features(batch.to(self.mean.device)).embedding
                parts.append(embedding.float().cpu().numpy().copy())  # a view keeps every token
        return np.concatenate(parts)

    def forward(self, tiles: Tensor) -> Tensor:
        """Encode tiles: batch × 224 × 224 × RGB in `uint8` → batch × 2 × 2 × channels.

        The first `network_channels`, averaged over the quadrants, are the embedding. Local features
        follow: a trunk's texture, or the patch tokens if the embedding is not simply their mean.
        """
        if self.is_tunable:
            maps = stages.run_trunk(self.backbone, self.normalise(tiles))
            top = self.pool(cells_of(stages.run_tail(self.backbone, maps[-1])), 2)
            return torch.cat([top, stages.texture(maps, 2)], dim=-1)
        embedding, patches = self.features(tiles)
        if self.card.pooling == "mean":
            return self.pool(patches, 2)
        return torch.cat([embedding[:, None, None].repeat(1, 2, 2, 1), self.pool(patches, 2)], -1)

    def cells(self, tiles: Tensor) -> Tensor:
        """Return local features for an evidence map: batch × CELLS × CELLS × channels."""
        if not self.is_tunable:
            return self.pool(self.features(tiles).patches, CELLS)
        return stages.texture(stages.run_trunk(self.backbone, self.normalise(tiles))[1:], CELLS)

    def trunk(self, tiles: Tensor) -> Tensor:
        """Return the maps that fine-tuning starts from: batch × 14 × 14 × channels."""
        return stages.run_trunk(self.backbone, self.normalise(tiles))[-1].permute(0, 2, 3, 1)

    def features(self, tiles: Tensor) -> EncoderOutput:
        """Run the whole network, and pool its tokens as the card says."""
        card = self.card
        summary, patches = network_loader(card.loader).run(
            self.backbone, self.normalise(tiles), card
        )
        if card.pooling == "mean":
            summary = patches.mean(1)
        elif card.pooling == "class+mean":
            summary = torch.cat([summary, patches.mean(1)], dim=-1)
        return EncoderOutput(summary, patches)

    def normalise(self, tiles: Tensor) -> Tensor:
        """Convert `uint8` tiles to the network's input: batch × RGB × side × side, standardised.

        Some makers also crop the centre. That is left out, because it would drop tissue.
        """
        images, sides = tiles.permute(0, 3, 1, 2), self.card.input_px
        if sides and int(tiles.shape[1]) not in sides:
            images = interpolate(images.float(), (sides[0],) * 2, mode="bicubic", antialias=True)
            images = images.clamp(0, 255)
        return (images.to(self.mean.dtype) - self.mean) / self.std

    @staticmethod
    def pool(patches: Tensor, side: int) -> Tensor:
        """Average a square of patches to side × side. One on a border is shared by both sides."""
        shares = pooling_shares(round(int(patches.shape[1]) ** 0.5), side, patches.device)
        return (shares.to(patches.dtype) @ patches).unflatten(1, (side, side))

    @property
    def channels(self) -> int:
        """How many channels `forward` returns."""
        return self._widths.forward

    @property
    def cell_channels(self) -> int:
        """How many channels `cells` returns."""
        return self._widths.cells

    @property
    def network_channels(self) -> int:
        """How many of the channels make the embedding."""
        return self._widths.embedding

    @cached_property
    def is_tunable(self) -> bool:
        """Whether it is an EfficientNet, whose late stages can be fine-tuned."""
        card = self.card
        is_timm_map = (card.loader, card.pooling) == ("timm", "mean") and not card.imported
        return is_timm_map and stages.has_stages(self.backbone)

    @cached_property
    def needs_whole_tiles(self) -> bool:
        """Whether it is a transformer, to which mirrored pixels look like no tissue."""
        return any("Attention" in type(module).__name__ for module in self.backbone.modules())

    @property
    def channel_groups(self) -> list[range]:
        """The channels of the embedding, then those of the local features if it has any."""
        groups = (range(self.network_channels), range(self.network_channels, self.channels))
        return list(filter(None, groups))

    @cached_property
    def _widths(self) -> "_Widths":
        tile = blank_tiles(1).to(self.mean.device)
        with torch.inference_mode():
            if self.is_tunable:
                own = self.backbone.num_features
                return _Widths(own, self(tile).shape[-1], self.cells(tile).shape[-1])
            own, local = (part.shape[-1] for part in self.features(tile))
        return _Widths(own, own if self.card.pooling == "mean" else own + local, local)

    @cached_property
    def size_bytes(self) -> int:
        """How much memory the weights take."""
        return sum(tensor.nbytes for tensor in self.backbone.state_dict().values())

    @property
    def digest(self) -> str:
        """A name for these exact weights. It is cached, so read it only after any training."""
        return self.whole_digest[:_DIGEST_DIGITS]

    @cached_property
    def whole_digest(self) -> str:
        """All of the digest. It is never stored, so only the weights themselves give it."""
        return _digest(self.card, self._weights())

    def _weights(self) -> Weights:
        return self._unbuilt or network_loader(self.card.loader).weights_of(self.backbone)

    def save(self, file: Path) -> None:
        """Write the weights and the card to one safetensors file."""
        weights = {name: tensor.contiguous() for name, tensor in self._weights().items()}
        with staged(file) as path:
            save_file(weights, path, {_METADATA_KEY: self.card.model_dump_json()})
        self._remember()

    @staticmethod
    def is_saved_in(file: Path) -> bool:
        """Say whether a file was written by `save`."""
        with suppress(OSError, SafetensorError), safe_open(file, "pt") as stored:
            return _METADATA_KEY in (stored.metadata() or {})
        return False

    @classmethod
    def load(cls, file: Path) -> "Encoder":
        """Read a file that `save` wrote, or raise `ModelError`. Nothing is downloaded."""
        require_readable(file)
        try:
            with safe_open(file, "pt") as stored:
                stated = json.loads((stored.metadata() or {})[_METADATA_KEY])
            if stated["format_version"] > FORMAT_VERSION:
                raise ModelError(f"{file} was written by a newer napari-shir. Upgrade to use it.")
            card = EncoderCard.model_validate(stated)
            if card.imported:
                return cls.for_imported(card.imported)
            return cls._of_weights(card, read_safetensors(file))
        except (OSError, KeyError, TypeError, ValueError, RuntimeError, SafetensorError) as error:
            raise ModelError(
                f"The encoder in {file} cannot be loaded ({error}). Restore it, or delete it and "
                "train again."
            ) from error

    @classmethod
    def _of_weights(cls, card: EncoderCard, weights: Weights) -> "Encoder":
        digest = _digest(card, weights) if card.loader == "timm" else None
        if digest and (stored := user_cache.read(f"{digest[:_DIGEST_DIGITS]}{_FACTS_SUFFIX}")):
            encoder, facts = cls(card, None), json.loads(stored)
            vars(encoder).update(facts, whole_digest=digest, _widths=_Widths(*facts["_widths"]))
            encoder._unbuilt = weights
            return encoder
        encoder = cls(card, _network(card, weights))
        encoder._remember()
        return encoder

    def _remember(self) -> None:
        """Note what only the built network can tell. Other libraries may since be uninstalled."""
        if self.card.loader == "timm" and not self.card.imported:
            facts = {name: getattr(self, name) for name in _FACTS}
            user_cache.write(f"{self.digest}{_FACTS_SUFFIX}", json.dumps(facts).encode())


def _network(card: EncoderCard, weights: Weights) -> nn.Module:
    # Building draws random numbers. When that happens must not change what a seeded training does.
    with torch.inference_mode(False), torch.random.fork_rng(devices=[]):
        return network_loader(card.loader).build(card, weights).eval()


def _digest(card: EncoderCard, weights: Weights) -> str:
    digest = hashlib.sha256(card.identity.encode())
    for name, tensor in sorted(weights.items()):
        digest.update(name.encode())
        digest.update(tensor.cpu().contiguous().numpy().data)
    return digest.hexdigest()


class _Widths(NamedTuple):
    embedding: int
    forward: int
    cells: int


def _checked(given: Any) -> Pixels:
    """Return the tiles as one array, or raise `ModelError`."""
    wanted = f"n × side × side × RGB in uint8, with a side of at least {_LEAST_SIDE_PX} px"
    try:
        tiles = np.asarray(given)
    except ValueError as error:
        raise ModelError(f"The tiles differ in size. Give one array of {wanted}.") from error
    is_square_rgb = tiles.ndim == 4 and tiles.shape[2:] == (tiles.shape[1], 3)
    if tiles.dtype != np.uint8 or not is_square_rgb or tiles.shape[1] < _LEAST_SIDE_PX:
        raise ModelError(
            f"The tiles have the shape {tiles.shape}, in {tiles.dtype}. Give {wanted}."
        )
    return tiles


def pooling_shares(own_side: int, side: int, device: torch.device | None = None) -> Tensor:
    """Return how much of each pooled cell comes from each cell of a map: side² × own_side²."""
    # Made on the device, since a copy from the CPU would wait for all of its earlier work.
    cells = torch.arange(own_side, device=device)
    under = cells[:, None].repeat(1, side).view(side, own_side, 1)
    counts = (under == cells).float().sum(1)
    return (counts[:, None, :, None] * counts[None, :, None]).view(side**2, -1) / own_side**2


def blank_tiles(count: int) -> Tensor:
    """Make a batch of black tiles, to trace a network or find its output's shape."""
    return torch.zeros(count, TILE_PX, TILE_PX, 3, dtype=torch.uint8)
