"""What the loader for each library offers, and the parts that they share."""

from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from torch import Tensor, nn

from napari_shir.encoder_table import EXTRA, KnownEncoder, Loader, Normalisation, Pooling
from napari_shir.errors import ModelError
from napari_shir.model.encoders.card import EncoderCard
from napari_shir.model.encoders.weights import Weights
from napari_shir.slides import TILE_PX

if TYPE_CHECKING:
    from napari_shir.model.encoders.sources import Source

Config = dict[str, Any]  # the content of a model's config.json, or of open_clip's own file


class MissingExtraError(ModelError):
    """An encoder needs a library that is not installed. Nothing is wrong with its files."""


class Design(NamedTuple):
    """The fields of an `EncoderCard` that a model's configuration decides."""

    architecture: str
    arguments: dict[str, Any]
    pooling: Pooling
    input_px: tuple[int, ...]


class Tokens(NamedTuple):
    """What a network makes of a batch of tiles."""

    summary: Tensor  # batch × channels: the head's output for that pooling, else the class token
    patches: Tensor  # batch × (rows × columns) × channels: patch tokens, or the last map's cells


class NetworkLoader(Protocol):
    """A module that builds one library's networks. It refuses with a `ValueError` that says why."""

    def describe(self, config: Config, row: KnownEncoder | None) -> Design:
        """Work out the network before its weights are downloaded."""

    def stated_normalisation(self, config: Config, source: "Source") -> Normalisation | None:
        """Return the normalisation that the model's files declare, if they declare one."""

    def adapt(self, card: EncoderCard, weights: Weights) -> tuple[EncoderCard, Weights]:
        """Drop the published weights that no embedding uses, and add what their shapes prove."""

    def build(self, card: EncoderCard, weights: Weights) -> nn.Module:
        """Make the network with exactly these weights."""

    def weights_of(self, network: Any) -> Weights:
        """Return the weights from which `build` makes this network again."""

    def run(self, network: Any, images: Tensor, card: EncoderCard) -> Tokens:
        """Run the network on standardised images: batch × RGB × side × side."""


def library_of(loader: Loader) -> Any:
    """Import a loader's library, or say how to install it."""
    try:
        return import_module(loader)
    except ImportError as error:
        raise MissingExtraError(
            f"This encoder needs {loader}, which is not installed. Install the extra with "
            f"`pip install 'napari-shir[{EXTRA}]'`, and try again."
        ) from error


def cells_of(feature_map: Tensor) -> Tensor:
    """Turn batch × channels × rows × columns into batch × (rows × columns) × channels."""
    return feature_map.flatten(2).transpose(1, 2)


def square_side(size: Any) -> int:
    """Return the side of an input size that is one number, or that ends in height and width."""
    sides = set(size[-2:]) if isinstance(size, list | tuple) else {size}
    if len(sides) != 1:
        raise ValueError(f"its input is not square ({size})")
    return int(sides.pop())


def input_sides(row: KnownEncoder | None, stated_px: int, is_flexible: bool) -> tuple[int, ...]:
    """Return `input_px` for a transformer that can adapt its position embeddings to any side.

    `is_flexible` says that its library does that by default. Otherwise makers resize their tiles.
    """
    if row:
        return tuple(dict.fromkeys([row.input_px, stated_px])) if row.input_px else ()
    return () if is_flexible else tuple(dict.fromkeys([stated_px, TILE_PX]))
