"""A bounded sample of each case's tiles, read straight from the slides."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from napari_shir.errors import SlideError
from napari_shir.library import Case
from napari_shir.progress import Progress
from napari_shir.slides import Pixels, Region, Slide, Tile, TileGrid
from napari_shir.slides.open_slides import OpenSlides
from napari_shir.training.data.batches import draw_cases

Kept = TypeVar("Kept")

_FEWEST_TILES_A_CASE = 4


@dataclass(frozen=True)
class CaseRegions:
    """Where a case's tiles are sampled from."""

    case: Case
    regions: list[Region]  # of its first path
    added: Sequence[Region] = ()  # of its other paths
    telling: Sequence[Region] = ()  # among `regions`; they give up to half of its tiles
    are_suspects: bool = False  # they tell of the case's own labels, and not just of some label


@dataclass(frozen=True)
class TileSample(Generic[Kept]):
    """What was kept of one case's tiles."""

    case: Case
    kept: Kept
    suspect_tiles: int  # how many of the first are from fields that tell of the case's labels


def slide_mpps(cases: Sequence[CaseRegions]) -> list[float]:
    """The scale of each slide of these cases, however many views it has."""
    regions = (region for item in cases for region in (*item.regions, *item.added))
    return list({region.slide.fingerprint: region.slide.mpp for region in regions}.values())


@dataclass(frozen=True)
class TileSampler:
    """Takes about `budget` tiles in all, and an equal number from each case that has them."""

    scale: float
    budget: int
    most_a_case: int
    seed: int
    threads: int

    def take(
        self,
        cases: Sequence[CaseRegions],
        keep: Callable[[Pixels, np.random.Generator], Kept],
        stage: str,
        progress: Progress,
    ) -> list[TileSample[Kept]]:
        """What `keep` makes of each case's tiles (tiles × y × x × RGB), for cases with tissue."""
        order = draw_cases([item.case for item in cases], self.seed)
        order = np.sort(order[: self.budget // _FEWEST_TILES_A_CASE])
        count = min(self.most_a_case, self.budget // max(1, len(order)))

        def work(position: int) -> list[TileSample[Kept]]:
            random = np.random.default_rng([self.seed, position])
            own = cases[position]
            telling = self._read([own.telling], count // 2, random) if own.telling else []
            rest = [region for region in own.regions if region not in own.telling]
            tiles = telling + self._read([rest, own.added], count - len(telling), random)
            suspect_tiles = len(telling) * own.are_suspects
            return (
                [TileSample(own.case, keep(np.stack(tiles), random), suspect_tiles)]
                if tiles
                else []
            )

        kept = []
        with ThreadPoolExecutor(self.threads) as pool:
            try:
                for done, found in enumerate(pool.map(work, order.tolist()), 1):
                    kept += found
                    progress(stage, done, len(order))
            finally:
                pool.shutdown(cancel_futures=True)
        return kept

    def _read(
        self, parts: Sequence[Sequence[Region]], count: int, random: np.random.Generator
    ) -> list[Pixels]:
        places: dict[tuple[Slide, Tile], TileGrid] = {}
        # Drawn apart, so that a reading's many small views cannot crowd out the case's others.
        regions = [own[n] for own in parts for n in random.permutation(len(own))[:count]]
        slides = OpenSlides(len(regions))
        for region in regions:
            with suppress(SlideError):  # indexing meets the same slide, and reports it
                grid, slide = TileGrid(region.slide, self.scale), slides.open(region.slide)
                places |= {(slide, tile): grid for tile in grid.tiles(slide, region.rect)}
        candidates, tiles = list(places.items()), []
        for position in random.permutation(len(candidates)):
            (slide, tile), grid = candidates[position]
            with suppress(SlideError):
                if (found := grid.read_tissue(slide, tile)).holds_tissue:
                    tiles.append(found.pixels)
            if len(tiles) == count:
                break
        return tiles
