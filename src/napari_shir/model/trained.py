"""A trained DRA-Net with its own encoder, its card, and its folder on disk."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import BaseModel
from safetensors import SafetensorError
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from napari_shir.atomic import staged
from napari_shir.errors import ModelError
from napari_shir.library import FeatureSpec, Library, TileFeatures
from napari_shir.library.models import files
from napari_shir.library.models.encoders import weights_file
from napari_shir.model.codes import Floats, PathCode, ViewCode
from napari_shir.model.dranet.graph import view_graph
from napari_shir.model.dranet.layers import SERVING_LAYERS, GraphLayers
from napari_shir.model.dranet.network import Architecture, DraNet, IncrementalDraNet, PathOutput
from napari_shir.model.encoders.encoder import DEFAULT_FILE, Encoder
from napari_shir.model.encoders.loaders.interface import MissingExtraError
from napari_shir.model.encoders.weights import read_safetensors
from napari_shir.model.groups import group_sum
from napari_shir.model.heads.attention import AttentionNetwork
from napari_shir.model.heads.evidence import EvidenceHead
from napari_shir.model.heads.readout import Readout
from napari_shir.model.heads.tile_scorer import TileScorer
from napari_shir.model.heads.voter import Voter, group_indices, merge_views
from napari_shir.system.permissions import require_readable

_NETWORKS, _SCORER = "networks.safetensors", "tile-scorer.safetensors"
_ENCODER, _PRETRAINED = "encoder.safetensors", "pretrained.safetensors"
_VIEWS_PER_BATCH = 32
_LEAST_SUPPORT, _LEAST_CELL_SUPPORT = 0.1, 0.01


class TuningData(BaseModel, frozen=True):
    """What the encoder was fine-tuned on."""

    labels: tuple[str, ...]
    archive_cases: int


class Validation(BaseModel, frozen=True):
    """The metrics of a trial model on patients who were held out of its training."""

    metrics: dict[str, float]


class ModelCard(BaseModel, frozen=True):
    """A model's `model.json`: everything about it but its weights, and nothing about any case."""

    format_version: int = files.FORMAT_VERSIONS[files.SLIDES_CARD]
    created: datetime
    scale: float
    scale_was_chosen: bool  # by the user or by a probe; later models then keep it
    evidence_scale: float
    labels: tuple[str, ...]
    label_revision: int = 0  # the library's, when they were read; later renamings apply to them
    architecture: Architecture
    dranet_vote: float  # its part in the shares and the attention; the voters have the rest
    attention_vote: float = 0  # the attention networks' part of that rest, beside the read-outs
    ranks_by_hash: bool = False  # as in the paper: cases are ranked by Hamming distance alone
    telling_labels: tuple[str, ...] = ()  # those that its `TileScorer` scores
    temperature: float = 1.0
    recipe: dict[str, Any]  # a record of the settings; nothing reads it back
    tuned: TuningData | None = None
    validation: Validation | None = None  # None in an archive too small to hold patients out

    @property
    def is_calibrated(self) -> bool:
        """Whether held-out patients set the temperature."""
        return self.validation is not None


class Networks(nn.Module):
    """All that training fits on top of the encoder."""

    log_prior: Tensor  # undoes the class balance of DRA-Net's batches

    def __init__(
        self,
        encoder: Encoder,
        label_count: int,
        architecture: Architecture,
        layers: GraphLayers | None = None,
    ) -> None:
        super().__init__()
        groups = encoder.channel_groups
        channels = encoder.channels if architecture.reads_texture else encoder.network_channels
        self.dranet = DraNet(channels, label_count, architecture, layers)
        self.readouts: list[Readout] = [Readout(group, label_count) for group in groups]
        for number, readout in enumerate(self.readouts):
            self.add_module(f"readout_{number}", readout)
        self.attention: Any = nn.ModuleList(
            AttentionNetwork(encoder.channels, label_count)
            for _ in range(architecture.attention_networks)
        )
        self.evidence = EvidenceHead(encoder.cell_channels, label_count)
        self.register_buffer("log_prior", torch.zeros(label_count))

    @property
    def voters(self) -> list[Voter]:
        """The read-outs, and then the attention networks."""
        return [*self.readouts, *self.attention]


@dataclass(frozen=True, eq=False)
class TrainedModel:
    """Predicts a path's diagnosis, and says which of its views and places support it.

    `code_views` does the work that can be cached for each view, and `code_paths` combines views.
    """

    name: str
    card: ModelCard
    encoder: Encoder
    pretrained: Encoder  # the encoder before any fine-tuning
    networks: Networks
    scorer: TileScorer | None = None  # finds a whole slide's telling places

    @property
    def scale(self) -> float:
        """The µm/px at which it reads tiles."""
        return self.card.scale

    @property
    def exact_windows(self) -> bool:
        """Whether it reads the paper's exact windows in place of quadrants."""
        return self.card.architecture.exact_windows

    @property
    def labels(self) -> tuple[str, ...]:
        """The diagnoses that it can give, in the order of its outputs."""
        return self.card.labels

    @property
    def feature_spec(self) -> FeatureSpec:
        """The key of the stored features that it reads."""
        return FeatureSpec(self.encoder.digest, self.scale, self.exact_windows)

    @torch.inference_mode()
    def code_views(self, views: Sequence[TileFeatures]) -> list[ViewCode]:
        """Run the networks on each view by itself. Every view must hold tissue."""
        starts = range(0, len(views), _VIEWS_PER_BATCH)
        return [c for at in starts for c in self._code_batch(views[at : at + _VIEWS_PER_BATCH])]

    @torch.inference_mode()
    def tile_shares(self, features: NDArray[np.float16]) -> Floats:
        """Classify each tile or cell on its own: … × channels → … × labels."""
        return self._shares(torch.from_numpy(features).float()).numpy()

    def _shares(self, cells: Tensor) -> Tensor:
        return self._mixed([voter.logits(cells) for voter in self.networks.voters]).softmax(-1)

    def _mixed(self, by_voter: Sequence[Tensor]) -> Tensor:
        """Average what the voters give, each by its part in the vote."""
        values, count = torch.stack(list(by_voter)), len(self.networks.readouts)
        if len(values) == count:
            return values.mean(0)
        return values[:count].mean(0).lerp(values[count:].mean(0), self.card.attention_vote)

    def code_paths(
        self, paths: Sequence[Sequence[ViewCode]], field_counts: Sequence[int] = ()
    ) -> list[PathCode]:
        """Combine each path's views into a diagnosis. Every path must hold a view.

        `field_counts` says, for each view of all the paths, of how many fields of one wide view it
        is one. Those together weigh as one view, or a glance would drown the closer looks.
        """
        embed = partial(self.networks.dranet.embed_paths, lengths=list(map(len, paths)))
        return self._code_paths(paths, embed, field_counts) if paths else []

    def code_growing_path(
        self, path: Sequence[ViewCode], field_counts: Sequence[int] = ()
    ) -> PathCode:
        """Code one path, faster if it was recently coded without its newest view."""
        return self._code_paths([path], partial(self._incremental.embed, path), field_counts)[0]

    @cached_property
    def _incremental(self) -> IncrementalDraNet:
        return IncrementalDraNet(self.networks.dranet)

    def _code_batch(self, views: Sequence[TileFeatures]) -> list[ViewCode]:
        graphs = [view_graph(view, self.exact_windows) for view in views]
        embedded = self.networks.dranet.embed_views(graphs)
        cells = torch.from_numpy(np.concatenate([view.quadrants for view in views])).float()
        tiles, view_of_tile = cells.mean((1, 2)), group_indices([view.tiles for view in views])
        embedded_by = (voter.embed(tiles, view_of_tile) for voter in self.networks.voters)
        rows, tile_weights = zip(*embedded_by, strict=True)
        votes, weights = torch.stack(rows, dim=1), self._mixed(tile_weights)
        support = self._shares(cells)
        parts = (weights[:, None, None, None] * (support + _LEAST_CELL_SUPPORT)).movedim(-1, 0)
        parts = parts.expand(-1, -1, 2, 2)  # an imported tile is one cell
        by_view = parts.split([len(view.tiles) for view in views], dim=1)
        return [
            ViewCode(
                embedding.numpy().copy(),
                vote.numpy().copy(),
                (own / own.sum((1, 2, 3), keepdim=True)).half().numpy(),
            )
            for embedding, vote, own in zip(embedded, votes, by_view, strict=True)
        ]

    @torch.inference_mode()
    def _code_paths(
        self,
        paths: Sequence[Sequence[ViewCode]],
        embed: Callable[[Tensor], PathOutput],
        field_counts: Sequence[int],
    ) -> list[PathCode]:
        views, dranet_vote = [view for path in paths for view in path], self.card.dranet_vote
        output = embed(torch.from_numpy(np.array([view.embedding for view in views])))
        votes = torch.from_numpy(np.array([view.votes for view in views]))
        path_of_view, attended = group_indices(paths), output.attention
        if len(set(field_counts)) > 1:
            counts = torch.tensor(field_counts, dtype=votes.dtype)
            votes[..., 0] -= counts.log()[:, None]
            attended = attended / counts
            attended /= group_sum(attended, path_of_view)[path_of_view]
        merged = [merge_views(own, path_of_view) for own in votes.unbind(1)]
        logits, weights = map(self._mixed, zip(*merged, strict=True))
        logits = logits.lerp(logsigmoid(output.logits) + self.networks.log_prior, dranet_vote)
        # A view's attention is its weight times its support for the leading label.
        leading = logits.argmax(1)
        view_shares = self._mixed(votes.unbind(1))[:, 1:].softmax(1)
        support = view_shares.gather(1, leading[path_of_view, None])[:, 0]
        weights = weights.lerp(attended, dranet_vote) * (support + _LEAST_SUPPORT)
        weights /= group_sum(weights, path_of_view)[path_of_view]
        attention = [own.numpy() for own in weights.split(list(map(len, paths)))]
        shares = (logits / self.card.temperature).softmax(1).tolist()
        return [
            PathCode(
                dict(zip(self.labels, shares[n], strict=True)),
                attention[n],
                output.code[n].numpy(),
                [view.cell_parts[label] for view in path],
            )
            for n, (path, label) in enumerate(zip(paths, leading.tolist(), strict=True))
        ]

    def save(self, models_folder: Path) -> None:
        """Write the model's folder, which appears whole or not at all."""
        with staged(models_folder / self.name) as folder:
            folder.mkdir()
            self.encoder.save(folder / _ENCODER)
            if self.card.tuned:
                self.pretrained.save(folder / _PRETRAINED)
            save_file(self.networks.state_dict(), folder / _NETWORKS)
            if self.scorer:
                tensors = {k: torch.tensor(v).contiguous() for k, v in self.scorer.arrays().items()}
                save_file(tensors, folder / _SCORER)
            (folder / files.SLIDES_CARD).write_text(self.card.model_dump_json(indent=2), "utf-8")

    @classmethod
    def load(cls, folder: Path) -> "TrainedModel":
        """Read a model's folder, or raise `ModelError` if it is missing, damaged or too new."""
        require_readable(folder)
        try:
            card = ModelCard.model_validate(files.read_card(folder / files.SLIDES_CARD))
            encoder = Encoder.load(folder / _ENCODER)
            pretrained = Encoder.load(folder / _PRETRAINED) if card.tuned else encoder
            networks = Networks(encoder, len(card.labels), card.architecture, SERVING_LAYERS)
            stored, scorer = read_safetensors(folder / _NETWORKS), None
            networks.load_state_dict({name: stored[name] for name in networks.state_dict()})
            if card.telling_labels:
                tensors = read_safetensors(folder / _SCORER)
                arrays = {name: own.numpy() for name, own in tensors.items()}
                scorer = TileScorer(card.telling_labels, **arrays)
        except (OSError, KeyError, TypeError, ValueError, RuntimeError, SafetensorError) as error:
            raise ModelError(
                f"The model in {folder} is missing or damaged. Restore it, or train again."
            ) from error
        files.require_unaltered(folder)  # last, so that a newer format is refused as that
        return cls(folder.name, card, encoder, pretrained, networks.eval(), scorer)


def load_model(library: Library, name: str | None) -> TrainedModel | None:
    """Load one of a library's models of slides. With no name, as when untrained, return None."""
    return TrainedModel.load(library.models_folder / name) if name else None


def frozen_encoder(library: Library, model: TrainedModel | None) -> Encoder:
    """Return the tissue index's encoder: the model's before fine-tuning, or else the library's."""
    if kind := library.state().features:
        return Encoder.for_imported(kind)
    if model:
        return model.pretrained
    if digest := library.state().encoder:
        return load_stored_encoder(library, digest)
    if (kept := library.cache_folder / DEFAULT_FILE).exists():
        return Encoder.load(kept)
    from napari_shir.model.encoders.pretrained import default_encoder  # it imports timm

    return default_encoder(library.cache_folder)


def load_stored_encoder(library: Library, digest: str) -> Encoder:
    """Load an encoder that a library keeps, or raise `ModelError` if it is missing or damaged."""
    file = weights_file(library, digest)
    damaged = ModelError(
        f"The encoder in {file.parent} is missing or damaged. Restore it from a backup, or choose "
        "it again with `shir encoders --use`."
    )
    try:
        encoder = Encoder.load(file)
    except ModelError as error:
        if error.__cause__ is None or isinstance(error, MissingExtraError):  # the file is sound
            raise
        raise damaged from error
    if encoder.digest != digest:  # safetensors loads changed numbers silently
        raise damaged
    return encoder
