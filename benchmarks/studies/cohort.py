"""A library's cases with their graphs in memory, for all the runs that share them."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import torch
from benchmarks.studies.annotations import Annotations, Labels
from benchmarks.studies.variants import Variant
from numpy.typing import NDArray
from torch import Tensor

from napari_shir.cli.output import progress_display
from napari_shir.errors import ShirError
from napari_shir.indexing.features import index_paths
from napari_shir.library import Case, FeatureSpec, FeatureStore, Library
from napari_shir.library.cases.archive import ArchivePath
from napari_shir.model.dranet.graph import ViewGraph, view_graph
from napari_shir.model.encoders.encoder import Encoder
from napari_shir.slides import Region, TileGrid
from napari_shir.training.data.examples import ExampleSource

Numbers = NDArray[np.int64]

_SAMPLED_WINDOWS = 50_000


@dataclass(frozen=True)
class Annotated:
    """A view's tiles with their labels."""

    tiles: list[tuple[Region, Labels]]

    @property
    def labels(self) -> Labels:
        """The commonest labels among the view's tiles."""
        return Counter(labels for _, labels in self.tiles).most_common(1)[0][0]


@dataclass(frozen=True)
class GraphCohort:
    """Holds every view's graph in memory. Cases and views are known by their numbers."""

    cases: list[Case]
    paths: list[Numbers]  # one a case: its views, as numbers of `graphs`
    graphs: list[ViewGraph]
    tiles: list[list[Region]]  # of each view
    encoded_per_view: float  # tiles, or exact windows
    annotated: list[Annotated] = field(default_factory=list)  # one a view

    def views_of(self, cases: Numbers) -> Numbers:
        """Return the numbers of these cases' views."""
        return np.concatenate([self.paths[case] for case in cases])

    def graphs_of(self, views: Numbers) -> list[ViewGraph]:
        """Return the graphs of these views."""
        return [self.graphs[view] for view in views]

    def sample_windows(self, cases: Numbers) -> Tensor:
        """Return all of these cases' windows or, in a large archive, some from each view."""
        graphs = self.graphs_of(self.views_of(cases))
        stride = math.ceil(sum(len(graph.windows) for graph in graphs) / _SAMPLED_WINDOWS)
        return torch.cat([graph.windows[::stride] for graph in graphs]).float()

    def case_truth(self) -> NDArray[np.float32]:
        """Return cases × labels, of 0 and 1."""
        return _truth([case.labels for case in self.cases])

    def view_truth(self) -> NDArray[np.float32]:
        """Return views × labels, of 0 and 1, from the annotations."""
        return _truth([view.labels for view in self.annotated])

    def with_annotations(self, annotations: Annotations) -> "GraphCohort":
        """Return the cohort with a label for each tile."""
        annotated = []
        for case, path in zip(self.cases, self.paths, strict=True):
            for tiles in (self.tiles[view] for view in path):
                labels = annotations(case, tiles[0].slide, [tile.rect for tile in tiles])
                annotated.append(Annotated(list(zip(tiles, labels, strict=True))))
        if len(found := {view.labels for view in annotated}) == 1:
            only = "; ".join(found.pop())
            raise ShirError(f"The annotations call every view {only}. They need two labels.")
        return replace(self, annotated=annotated)

    def disturbed(self, variant: Variant) -> "GraphCohort":
        """Erase or shuffle views as the variant asks, alike for training and for queries."""
        random, paths = np.random.default_rng(0), []
        for path in self.paths:
            kept = random.permutation(path)[: max(1, round(len(path) * (1 - variant.erased)))]
            paths.append(kept if variant.shuffled else np.sort(kept))
        return replace(self, paths=paths)


def load_cohort(
    library: Library,
    source: ExampleSource,
    paths: Sequence[ArchivePath],
    encoder: Encoder,
    scale: float,
    windows: str,
) -> GraphCohort:
    """Load every view's graph of the network's own features, encoding what the store lacks."""
    store = FeatureStore(library, FeatureSpec(encoder.digest, scale, windows == "exact"))
    runtime = partial(source.runtime, encoder)
    with progress_display() as progress:
        readable, report = index_paths(store, runtime, paths, progress)
    require_whole(report.problems)
    cases, numbers, graphs, tiles, encoded = [], [], [], [], []
    for path in readable:
        first = len(graphs)
        for region, view in zip(path.regions, store.read(path.regions), strict=True):
            if not view.tiles:
                continue
            graph = view_graph(view, store.spec.exact_windows)
            if windows == "tiles":
                graph = ViewGraph(graph.tiles, torch.tensor(view.tiles))
            own = graph.windows[:, : encoder.network_channels].clone()
            graphs.append(replace(graph, windows=own))
            encoded.append(len(graph.windows if windows == "exact" else view.tiles))
            grid = TileGrid(region.slide, scale)
            tiles.append([Region(region.slide, grid.rect(tile)) for tile in view.tiles])
        if len(graphs) > first:
            cases.append(path.case)
            numbers.append(np.arange(first, len(graphs)))
    if not cases:
        raise ShirError("No case has tissue that could be encoded.")
    return GraphCohort(cases, numbers, graphs, tiles, float(np.mean(encoded)))


def require_whole(problems: Sequence[str]) -> None:
    """Stop if a slide was left out, or partial scores would be stored as the whole cohort's."""
    if problems:
        raise ShirError(
            f"{problems[0]} The studies need every slide: restore it, or remove its case."
        )


def _truth(labelled: Sequence[Labels]) -> NDArray[np.float32]:
    names = sorted({name for labels in labelled for name in labels})
    return np.array([[name in labels for name in names] for labels in labelled], np.float32)
