"""LazySlide's way from a slide's file to its tiles' features, in an environment of its own.

`make bench` installs that beside the large slide, with this environment's torch and timm.
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

_LARGE_PX = 50_000  # on the large slide, the level that it would choose takes over 22 GB


class PeerSettings(NamedTuple):
    batch_size: int
    workers: int
    channels_last: bool = False  # not a setting of LazySlide's, but a change to the timm network
    most_glass: float = 0.3  # of a tile that it keeps; this is its default


class PeerRun(NamedTuple):
    tile_count: int
    tiling_s: float  # opening the slide, finding its tissue and listing its tiles
    encoding_s: float  # in proportion, if only some of the tiles were encoded

    @property
    def total_s(self) -> float:
        return self.tiling_s + self.encoding_s


Peer = Callable[[Path, PeerSettings, int | None], PeerRun]  # the last is the most tiles to encode


@contextmanager
def lazyslide(environment: Path, encoder: str, scale: float) -> Iterator[Peer]:
    """Load the encoder once, and give a function that runs LazySlide on a slide."""
    command = [environment / "bin" / "python", __file__, encoder, str(scale)]
    settings = {name: value for name, value in os.environ.items() if not name.startswith("OMP_")}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=settings, **pipes) as child:

        def run(slide: Path, settings: PeerSettings, most_tiles: int | None) -> PeerRun:
            print(json.dumps([str(slide), settings, most_tiles]), file=child.stdin, flush=True)
            return PeerRun(*json.loads(child.stdout.readline()))

        yield run


def _serve(encoder: str, scale: float) -> None:
    import lazyslide as zs
    import torch
    from lazyslide_models import TimmModel
    from wsidata import open_wsi

    models = {False: TimmModel(encoder), True: TimmModel(encoder)}
    models[True].model.to(memory_format=torch.channels_last)
    for line in sys.stdin:
        file, (batch_size, workers, channels_last, most_glass), most_tiles = json.loads(line)
        started, slide = time.perf_counter(), open_wsi(file, store=None)
        is_large = max(slide.properties.shape) > _LARGE_PX
        zs.pp.find_tissues(slide, level=-1 if is_large else "auto")
        # It does not enlarge, so a slide that is a little coarser is read as it is.
        own = min(scale, slide.properties.mpp)
        zs.pp.tile_tissues(slide, 224, mpp=scale, slide_mpp=own, background_fraction=most_glass)
        tiles, tiled = slide["tiles"], time.perf_counter()
        slide.shapes["tiles"] = some = tiles.iloc[:most_tiles]
        options = {"batch_size": batch_size, "num_workers": workers, "pbar": False}
        zs.tl.feature_extraction(slide, models[channels_last], **options)
        encoding_s = (time.perf_counter() - tiled) * len(tiles) / len(some)
        print(json.dumps([len(tiles), tiled - started, encoding_s]), flush=True)


if __name__ == "__main__":
    _serve(sys.argv[1], float(sys.argv[2]))
