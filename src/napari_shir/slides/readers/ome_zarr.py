"""OME-Zarr up to 0.5, plain or in bioformats2raw's layout."""

import math
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from napari_shir.slides import source
from napari_shir.slides.finding import is_ome_zarr
from napari_shir.slides.pyramid import block_level
from napari_shir.slides.readers.colour import Samples, bits_in_use, to_rgb
from napari_shir.slides.rect import Rect
from napari_shir.slides.source import Level, Source, UnsuitableError

_UM_PER_UNIT = {"nanometer": 1e-3, "micrometer": 1.0, "millimeter": 1e3, "centimeter": 1e4}
_EARLY_AXES = "tczyx"  # before 0.3, axes were fixed and unnamed
_ARRAY_DESCRIPTIONS = {2: ".zarray", 3: "zarr.json"}  # by the version of Zarr
_SAMPLED_CHUNKS = 32
_LEAST_BLOCK_PX = 256


def open_zarr(path: Path) -> Source | None:
    """Open the largest image in an OME-Zarr folder. None for another format."""
    if not is_ome_zarr(path):
        return None
    import zarr  # slow to import, and other formats do without

    root = zarr.open_group(path, mode="r")
    groups = [root] if "multiscales" in _ome(root) else [g for _, g in sorted(root.groups())]
    images = [_ZarrImage(group) for group in groups if "multiscales" in _ome(group)]
    if not images:
        raise UnsuitableError("it holds no image at its top. Give the folder of one image in it")
    # The label and the macro are further images, at times before the slide.
    image = max(images, key=_ZarrImage.rank)
    finest, last = image.arrays[0], len(image.arrays) - 1
    source.check_one_image(dict(zip(image.axes, finest.shape, strict=True)), finest.dtype)
    for index in range(last + 1):
        source.check_piece(image.chunk(index))
    bits = 8
    if finest.dtype.itemsize == 2:
        bits = bits_in_use(image.size(last), partial(image.samples, last))

    def level(index: int) -> Level:
        # Each call on Zarr costs a millisecond, so tiny chunks are read several at a time.
        width, height = (side * math.ceil(_LEAST_BLOCK_PX / side) for side in image.chunk(index))
        read = partial(image.samples, index)
        return block_level(image.size(index), (width, height), lambda at: to_rgb(read(at), bits))

    description = path / finest.path / _ARRAY_DESCRIPTIONS[finest.metadata.zarr_format]
    # Every chunk of the coarsest level covers much of the slide, so few tell two slides apart.
    files = [description, *_sampled_chunks(path, image.arrays[-1]), *_sampled_chunks(path, finest)]
    return Source("ome-zarr", image.mpp, [level(index) for index in range(last + 1)], files)


class _ZarrImage:
    def __init__(self, group: Any) -> None:
        self._stated = stated = _ome(group)["multiscales"][0]
        self.name = stated.get("name") or ""
        self.arrays = [group[dataset["path"]] for dataset in stated["datasets"]]
        self._axes = [
            {"name": axis} if isinstance(axis, str) else axis
            for axis in stated.get("axes", _EARLY_AXES)
        ]
        self.axes = ["C" if a.get("type") == "channel" else a["name"].upper() for a in self._axes]
        self._x, self._y = self.axes.index("X"), self.axes.index("Y")

    @property
    def mpp(self) -> float | None:
        """The finest level's scale. Converters misstate the others', so their shapes are used."""
        um_per_unit = _UM_PER_UNIT.get(self._axes[self._x].get("unit", ""))
        scales = [
            step["scale"][self._x]
            for owner in (self._stated["datasets"][0], self._stated)
            for step in owner.get("coordinateTransformations") or ()
            if "scale" in step
        ]
        return um_per_unit * math.prod(scales) if um_per_unit and scales else None

    def rank(self) -> tuple[bool, int]:
        return not source.is_label_name(self.name), math.prod(self.size(0))

    def size(self, index: int) -> tuple[int, int]:
        return self.arrays[index].shape[self._x], self.arrays[index].shape[self._y]

    def chunk(self, index: int) -> tuple[int, int]:
        return self.arrays[index].chunks[self._x], self.arrays[index].chunks[self._y]

    def samples(self, index: int, rect: Rect) -> Samples:
        spans = {"Y": slice(rect.y, rect.bottom), "X": slice(rect.x, rect.right)}
        found = self.arrays[index][tuple(spans.get(axis, slice(None)) for axis in self.axes)]
        return np.moveaxis(found, (self._y, self._x), (0, 1)).reshape(rect.height, rect.width, -1)


def _ome(group: Any) -> Any:
    return group.attrs.get("ome", group.attrs)  # 0.5 moved its keys under "ome"


def _sampled_chunks(root: Path, array: Any) -> list[Path]:
    """Pick chunk files spread evenly over an array, without listing its folders."""
    stored = array.shards or array.chunks
    grid = [math.ceil(side / chunk) for side, chunk in zip(array.shape, stored, strict=True)]
    numbers = np.unique(np.linspace(0, math.prod(grid) - 1, _SAMPLED_CHUNKS, dtype=np.int64))
    keys = [array.metadata.encode_chunk_key(np.unravel_index(n, grid)) for n in numbers]
    return [file for key in keys if (file := root / array.path / key).is_file()]
