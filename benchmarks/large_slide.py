"""A 100,000 × 80,000 pyramidal slide of solid tissue at 0.5 µm/px, tiled at run time.

Its tissue is real where SHIR_TEST_DATA is set, and synthetic otherwise. It takes about 2.5 GB.
"""

import math
import os
from itertools import product
from pathlib import Path

import imagecodecs
import numpy as np
import tifffile
from PIL import Image

from napari_shir.atomic import staged
from napari_shir.samples.patterns import LESIONS
from napari_shir.samples.render import render_slide

WIDTH_PX, HEIGHT_PX, MPP = 100_000, 80_000, 0.5
_TILE_PX, _PATCH_PX, _PATCHES_ACROSS = 256, 1024, 8
_DOWNSAMPLES = (1, 4, 16, 32)  # as an Aperio scanner writes them
_REGION_MPP = 0.78
_JPEG_QUALITY = 80
_GLASS_LEVEL = 220


def bench_folder() -> Path:
    return Path(os.environ.get("SHIR_BENCH_FOLDER", "build/bench")).resolve()


def large_slide() -> Path:
    """Written once, under build/ or SHIR_BENCH_FOLDER."""
    data = os.environ.get("SHIR_TEST_DATA")
    file = bench_folder() / f"large-{'real' if data else 'synthetic'}.svs"
    if not file.exists():
        _write(file, _mosaic(_real_patches(Path(data)) if data else _synthetic_patches()))
    return file


def _real_patches(data: Path) -> list[np.ndarray]:
    side = round(_PATCH_PX * MPP / _REGION_MPP)
    files = sorted((data / "tcga" / "images").glob("*.jpg"))
    crops = [Image.open(file).convert("RGB").crop((0, 0, side, side)) for file in files]
    crops.sort(key=lambda crop: (np.asarray(crop)[::8, ::8, 1] > _GLASS_LEVEL).mean())
    return [np.asarray(c.resize((_PATCH_PX, _PATCH_PX))) for c in crops[: _PATCHES_ACROSS**2]]


def _synthetic_patches() -> list[np.ndarray]:
    drawn = [render_slide(lesion, 0, 1536, 1536) for lesion in LESIONS.values()]
    middles = [image.crop((512, 512, 1024, 1024)).resize((_PATCH_PX, _PATCH_PX)) for image in drawn]
    return [np.rot90(middles[n % len(middles)], n // 5) for n in range(_PATCHES_ACROSS**2)]


def _mosaic(patches: list[np.ndarray]) -> Image.Image:
    starts = range(0, len(patches), _PATCHES_ACROSS)
    return Image.fromarray(np.vstack([np.hstack(patches[n : n + _PATCHES_ACROSS]) for n in starts]))


def _write(file: Path, mosaic: Image.Image) -> None:
    """The mosaic repeats, so each of its tiles is compressed once."""
    with staged(file) as path, tifffile.TiffWriter(path, bigtiff=True) as tiff:
        for downsample in _DOWNSAMPLES:
            level = np.asarray(mosaic.reduce(downsample))
            period = len(level) // _TILE_PX
            tiles = level.reshape(period, _TILE_PX, period, _TILE_PX, 3)
            encoded = {
                (row, column): imagecodecs.jpeg8_encode(tiles[row, :, column], _JPEG_QUALITY)
                for row, column in product(range(period), repeat=2)
            }
            height, width = HEIGHT_PX // downsample, WIDTH_PX // downsample
            places = product(*(range(math.ceil(side / _TILE_PX)) for side in (height, width)))
            tiff.write(
                (encoded[row % period, column % period] for row, column in places),
                shape=(height, width, 3),
                dtype=np.uint8,
                tile=(_TILE_PX, _TILE_PX),
                compression="jpeg",
                description=f"Aperio Image Library\n{width}x{height}|MPP = {MPP}",
                metadata=None,
            )
