"""One indexing task: some views into one pack. It needs no catalogue, so it can run anywhere."""

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import CancelledError
from dataclasses import dataclass
from pathlib import Path

from napari_shir.errors import SlideError
from napari_shir.indexing.plan import SlideJob
from napari_shir.library.features import FeatureSpec, Pack, SlideTile, write_pack
from napari_shir.model.runtimes import Runtime
from napari_shir.model.tiles import encode_stream, read_tissue, tile_network
from napari_shir.slides import Pixels, Slide, SlideFile, Tile, TileGrid

_LEAST_BATCH = 32  # decoding a run of tiles is cheaper: the encoder empties the core's cache


@dataclass(frozen=True)
class TaskResult:
    pack: Pack  # its views still list glass
    glass: set[SlideTile]
    problems: dict[str, str]  # by the slide's content key


def run_task(
    jobs: list[SlideJob],
    folder: Path,
    spec: FeatureSpec,
    runtime: Runtime,
    is_cancelled: Callable[[], bool] = lambda: False,
    opened: Mapping[SlideFile, Slide] | None = None,
) -> TaskResult:
    views: dict[str, list[Tile]] = {}
    glass: set[SlideTile] = set()
    problems: dict[str, str] = {}

    def decode(job: SlideJob) -> Iterator[tuple[SlideTile, Pixels | None]]:
        key, grid = job.file.content_key, TileGrid(job.file, spec.scale)
        try:
            slide = (opened or {}).get(job.file) or job.file.open()
            chosen = job.chosen or {view.key: grid.tiles(slide, view.rect) for view in job.regions}
            # View by view, so that neighbours follow each other while their chunks are cached.
            for tile in dict.fromkeys(t for ts in chosen.values() for t in ts if t not in job.done):
                if is_cancelled():
                    raise CancelledError
                if (pixels := read_tissue(slide, grid, tile, spec.exact_windows)) is None:
                    glass.add((key, tile))
                yield (key, tile), pixels
            views.update(chosen)
        except (SlideError, OSError) as error:
            problems[key] = str(error)

    decoded = (pair for job in jobs for pair in decode(job))  # a batch may span small slides
    features = encode_stream(
        tile_network(runtime, spec.exact_windows), max(runtime.batch_size, _LEAST_BATCH), decoded
    )
    return TaskResult(write_pack(folder, spec, features, views), glass, problems)
