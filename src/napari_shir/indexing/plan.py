"""Dividing the views that lack features into tasks, one task at a time."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from napari_shir.errors import SlideError
from napari_shir.library import FeatureStore
from napari_shir.slides import Region, Slide, SlideFile, Tile, TileGrid

# A task is what one thread holds in memory, and what one pack holds. Tasks start small, so that the
# first cases and a time estimate come soon, and shrink at the end, so that threads finish together.
MOST_TASK_TILES = 2048
_FIRST_TASK_TILES, _LEAST_TASK_TILES = 128, 16
_TASKS_LEFT_PER_THREAD = 2


@dataclass(frozen=True)
class SlideJob:
    """Views of one slide."""

    file: SlideFile
    regions: list[Region]
    done: frozenset[Tile]  # stored, or left to an earlier task
    chosen: dict[str, list[Tile]] | None = None  # by region key, if planning had to find them


class Plan:
    """No tile is in two tasks, so a task's views may need the tiles of earlier ones."""

    def __init__(self, store: FeatureStore, regions: Sequence[Region]) -> None:
        self.problems: list[str] = []  # one for each slide that was left out
        self.opened: dict[SlideFile, Slide] = {}  # the slide that was split last
        self._store = store
        self._views: dict[SlideFile, list[Region]] = defaultdict(list)
        for region in regions:
            self._views[region.slide].append(region)
        self._most_tiles: dict[SlideFile, int] = {}
        for file, views in self._views.items():
            try:
                grid = TileGrid(file, store.spec.scale)
                self._most_tiles[file] = sum(grid.most_tiles(view.rect) for view in views)
            except SlideError as error:
                self.problems.append(str(error))
        self.view_count = sum(len(self._views[file]) for file in self._most_tiles)
        self._all_tiles = self._tiles_left = sum(self._most_tiles.values())

    def tasks(self, threads: Callable[[], int]) -> Iterator[list[SlideJob]]:
        """Small slides share a task, and a slide that fills more than one is split."""
        jobs: list[SlideJob] = []
        size = 0
        for file, most_tiles in self._most_tiles.items():
            left = self._tiles_left + size
            limit = _task_tiles(self._all_tiles - left, left, threads())
            if jobs and size + most_tiles > limit:
                yield jobs
                jobs, size = [], 0
            stored = {tile for _, tile in self._store.stored_tiles([file.content_key])}
            if most_tiles <= limit or len(self._views[file]) == 1:
                jobs.append(SlideJob(file, self._views[file], frozenset(stored)))
                size += most_tiles
            else:
                try:
                    yield from ([job] for job in self._split(file, stored, threads))
                except (SlideError, OSError) as error:
                    self.problems.append(str(error))
            self._tiles_left -= most_tiles
        if jobs:
            yield jobs

    def _split(
        self, file: SlideFile, done: set[Tile], threads: Callable[[], int]
    ) -> Iterator[SlideJob]:
        slide, grid = file.open(), TileGrid(file, self._store.spec.scale)
        self.opened = {file: slide}
        views = sorted(self._views[file], key=lambda view: (view.rect.y, view.rect.x))
        elsewhere = self._tiles_left - self._most_tiles[file]
        chosen: dict[str, list[Tile]] = {}
        new: set[Tile] = set()
        start = planned = 0
        for end, view in enumerate(views, 1):
            chosen[view.key] = grid.tiles(slide, view.rect)
            new.update(tile for tile in chosen[view.key] if tile not in done)
            # Views overlap, so the rest of the slide is judged by its views so far.
            left = elsewhere + (planned + len(new)) * len(views) // end - planned
            limit = _task_tiles(self._all_tiles - self._tiles_left + planned, left, threads())
            is_full = len(new) >= limit or len(chosen) >= MOST_TASK_TILES
            if is_full or end == len(views):
                shared = frozenset(t for tiles in chosen.values() for t in tiles if t in done)
                yield SlideJob(file, views[start:end], shared, chosen)
                done |= new
                start, planned, chosen, new = end, planned + len(new), {}, set()


def _task_tiles(tiles_planned: int, tiles_left: int, threads: int) -> int:
    growing = max(tiles_planned // threads, _FIRST_TASK_TILES)
    shrinking = max(tiles_left // (threads * _TASKS_LEFT_PER_THREAD), _LEAST_TASK_TILES)
    return min(growing, shrinking, MOST_TASK_TILES)
