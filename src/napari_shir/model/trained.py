"""A trained DRA-Net with its own encoder, and its folder on disk."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn.functional import logsigmoid, normalize
from torch_geometric.utils import scatter

from napari_shir.atomic import staged
from napari_shir.errors import ModelError
from napari_shir.library import TileFeatures
from napari_shir.library.model_files import SLIDES_CARD, read_card, require_unaltered
from napari_shir.model.appearance import LOOK_DIMENSIONS, Appearance
from napari_shir.model.card import ModelCard
from napari_shir.model.codes import Floats, PathCode, ViewCode, tile_shares, tile_vectors, unit
from napari_shir.model.dranet import Architecture, DraNet, PathOutput
from napari_shir.model.encoder import Encoder
from napari_shir.model.evidence import EvidenceHead
from napari_shir.model.graph import view_graph
from napari_shir.model.growing_paths import GrowingPaths
from napari_shir.model.readout import Readout, owners

_NETWORKS = "networks.safetensors"
_ENCODER, _PRETRAINED = "encoder.safetensors", "pretrained.safetensors"
_VIEWS_PER_BATCH = 32
_LEAST_SUPPORT = 0.1


class Networks(nn.Module):
    """All that training fits on top of the encoder."""

    log_prior: Tensor  # undoes the class balance of DRA-Net's batches

    def __init__(self, encoder: Encoder, label_count: int, architecture: Architecture) -> None:
        super().__init__()
        groups = encoder.channel_groups
        channels = encoder.channels if architecture.reads_texture else encoder.network_channels
        self.dranet = DraNet(channels, label_count, architecture)
        self.readouts: list[Readout] = [Readout(group, label_count) for group in groups]
        for number, readout in enumerate(self.readouts):
            self.add_module(f"readout_{number}", readout)
        self.appearance = Appearance(groups)
        self.evidence = EvidenceHead(encoder.cell_channels, label_count)
        self.register_buffer("log_prior", torch.zeros(label_count))


@dataclass(frozen=True, eq=False)
class TrainedModel:
    """A path's vector is its label shares, its real-valued hash code and its appearance."""

    name: str
    card: ModelCard
    encoder: Encoder
    pretrained: Encoder  # the encoder before any fine-tuning
    networks: Networks

    @property
    def scale(self) -> float:
        return self.card.scale

    @property
    def exact_windows(self) -> bool:
        return self.card.architecture.exact_windows

    @property
    def labels(self) -> tuple[str, ...]:
        return self.card.labels

    @torch.inference_mode()
    def code_views(self, views: Sequence[TileFeatures]) -> list[ViewCode]:
        """A view's row is DRA-Net's, then each read-out's, then its appearance."""
        codes = []
        for start in range(0, len(views), _VIEWS_PER_BATCH):
            batch = views[start : start + _VIEWS_PER_BATCH]
            graphs = [view_graph(view, self.exact_windows) for view in batch]
            embedded = self.networks.dranet.embed_views(graphs)
            linear, looks, appearances = self._read_out(batch)
            rows = torch.cat([embedded, linear], dim=1).numpy()
            codes += [
                ViewCode(row.copy(), look.copy(), len(view.tiles), appearance.copy())
                for row, look, view, appearance in zip(rows, looks, batch, appearances, strict=True)
            ]
        return codes

    @torch.inference_mode()
    def looks(self, views: Sequence[TileFeatures]) -> Floats:
        return self._read_out(views)[1]

    def code_paths(self, paths: Sequence[Sequence[ViewCode]]) -> list[PathCode]:
        embed = partial(self.networks.dranet.embed_paths, lengths=list(map(len, paths)))
        return self._code_paths(paths, embed) if paths else []

    def code_growing_path(self, path: Sequence[ViewCode]) -> PathCode:
        return self._code_paths([path], partial(self._growing_paths.embed, path))[0]

    @cached_property
    def _growing_paths(self) -> GrowingPaths:
        return GrowingPaths(self.networks.dranet)

    @torch.inference_mode()
    def _code_paths(
        self, paths: Sequence[Sequence[ViewCode]], embed: Callable[[Tensor], PathOutput]
    ) -> list[PathCode]:
        networks, blend = self.networks, self.card.blend
        rows = torch.from_numpy(np.array([view.row for path in paths for view in path]))
        widths = [*[1 + len(self.labels)] * len(networks.readouts), LOOK_DIMENSIONS]
        embedded, *linear, appearance = rows.split([rows.shape[1] - sum(widths), *widths], dim=1)
        lengths = [len(path) for path in paths]
        output = embed(embedded)
        path_of_view = owners(paths)
        votes = [Readout.merge(part, path_of_view) for part in linear]
        logits, weights = (torch.stack(part).mean(0) for part in zip(*votes, strict=True))
        logits = logits.lerp(logsigmoid(output.logits) + networks.log_prior, blend.dranet_vote)
        # A view is shown to matter as far as it was weighted, and spoke for the leading label.
        leading = logits.argmax(1)[path_of_view, None]
        support = torch.stack(linear).mean(0)[:, 1:].softmax(1).gather(1, leading)[:, 0]
        weights = weights.lerp(output.attention, blend.dranet_vote) * (support + _LEAST_SUPPORT)
        attention = (weights / scatter(weights, path_of_view)[path_of_view]).numpy()
        all_shares = (logits / self.card.temperature).softmax(1).numpy()
        hashed = output.code.sign() if blend.is_binary else output.code

        codes = []
        for number, (start, end) in enumerate(pairwise(np.cumsum([0, *lengths]))):
            shares = all_shares[number]
            parts = (
                blend.diagnosis**0.5 * unit(shares),
                blend.code**0.5 * unit(hashed[number].numpy()),
                blend.appearance**0.5
                * unit(tile_shares(paths[number]) @ appearance[start:end].numpy()),
            )
            by_label = dict(zip(self.labels, shares.tolist(), strict=True))
            codes.append(PathCode(np.concatenate(parts), attention[start:end], by_label))
        return codes

    def with_labels(self, vector: Floats, labels: Sequence[str]) -> Floats:
        """A known diagnosis replaces the network's guess, unless the model has never met it."""
        known = np.array([label in labels for label in self.labels], np.float32)
        if not known.any():
            return vector
        return np.concatenate([self.card.blend.diagnosis**0.5 * unit(known), vector[len(known) :]])

    def _read_out(self, views: Sequence[TileFeatures]) -> tuple[Tensor, Floats, Floats]:
        """For each view: the end of its `ViewCode.row`, its `look` and its `appearance`."""
        tiles = torch.from_numpy(np.concatenate(list(map(tile_vectors, views))))
        view_of_tile = owners([view.tiles for view in views])
        linear = [readout.embed(tiles, view_of_tile) for readout in self.networks.readouts]
        means = scatter(tiles, view_of_tile, reduce="mean")
        appearance = untuned = self.networks.appearance(means)
        if self.card.tuned:  # fine-tuning leaves the last group of channels as it was
            untuned = self.networks.appearance(means, self.encoder.channel_groups[-1].start)
        shares = torch.stack(linear).mean(0)[:, 1:].softmax(1)
        weight = self.card.blend.region_diagnosis
        parts = [weight**0.5 * normalize(shares), (1 - weight) ** 0.5 * normalize(appearance)]
        rows = torch.cat([*linear, appearance], dim=1)
        return rows, torch.cat(parts, dim=1).numpy(), untuned.numpy()

    def save(self, models_folder: Path) -> None:
        with staged(models_folder / self.name) as folder:
            folder.mkdir()
            self.encoder.save(folder / _ENCODER)
            if self.card.tuned:
                self.pretrained.save(folder / _PRETRAINED)
            save_file(self.networks.state_dict(), folder / _NETWORKS)
            (folder / SLIDES_CARD).write_text(self.card.model_dump_json(indent=2), "utf-8")

    @classmethod
    def load(cls, folder: Path) -> "TrainedModel":
        try:
            card = ModelCard.model_validate(read_card(folder / SLIDES_CARD))
            encoder = Encoder.load(folder / _ENCODER)
            pretrained = Encoder.load(folder / _PRETRAINED) if card.tuned else encoder
            networks = Networks(encoder, len(card.labels), card.architecture)
            networks.load_state_dict(load_file(folder / _NETWORKS))
        except (OSError, KeyError, TypeError, ValueError, RuntimeError, SafetensorError) as error:
            raise ModelError(
                f"The model in {folder} is missing or damaged. Restore it, or train again."
            ) from error
        require_unaltered(folder)  # last, so that a newer format is refused as that
        return cls(folder.name, card, encoder, pretrained, networks.eval())
