"""Labels finer than a case's. They supervise only where a row says so, and score region search."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from napari_shir.errors import ShirError, TableError
from napari_shir.library import Case
from napari_shir.library.importing.case_table import FileFinder, header_key
from napari_shir.library.importing.sheet import read_sheet
from napari_shir.slides import Rect, SlideFile

OTHER, LESION = 1, 2  # in a mask; any other value is unknown
NO_LESION = ("no lesion",)
_COLUMNS = (header_key("slide"), header_key("field_label"))

Labels = tuple[str, ...]
Annotations = Callable[[Case, SlideFile, Sequence[Rect]], list[Labels]]


def read_annotations(source: Path) -> Annotations:
    """Read a folder of masks or a table of labels, as a function that labels rectangles."""
    if not source.exists():
        raise ShirError(f"{source} does not exist. Give a folder of masks, or a table of labels.")
    return _masks(source) if source.is_dir() else _table(source)


def _masks(folder: Path) -> Annotations:
    """A rectangle has its case's labels where most of its known pixels are lesion."""
    owners: dict[Path, Path] = {}

    def labels(case: Case, slide: SlideFile, rects: Sequence[Rect]) -> list[Labels]:
        file = folder / f"{slide.path.stem}.png"
        if owners.setdefault(file, slide.path) != slide.path:
            raise ShirError(f"{file} could be for {owners[file]} or {slide.path}. Rename one.")
        mask = _read_mask(file)
        zoom = np.repeat([len(mask) / slide.height, mask.shape[1] / slide.width], 2)
        edges = (np.array([(r.y, r.bottom, r.x, r.right) for r in rects]) * zoom).astype(int)
        edges[:, 1::2] = np.maximum(edges[:, 1::2], edges[:, ::2] + 1)  # even on a coarse mask
        parts = [mask[top:bottom, left:right] for top, bottom, left, right in edges]
        return [
            case.labels if (part == LESION).sum() > (part == OTHER).sum() else NO_LESION
            for part in parts
        ]

    return labels


def _read_mask(file: Path) -> np.ndarray:
    if not file.exists():
        raise ShirError(f"{file} is missing. Every slide needs a mask.")
    try:
        with Image.open(file) as image:
            mask = np.asarray(image)
    except (OSError, Image.DecompressionBombError) as error:
        raise ShirError(f"{file} cannot be read as a mask: {error}") from error
    if not np.isin(mask, (OTHER, LESION)).any():
        raise ShirError(f"{file} marks nothing. Use {LESION} for lesion, {OTHER} for other tissue.")
    return mask


def _table(file: Path) -> Annotations:
    """All of a slide has its row's label. Slides are named as in a case table."""
    sheet = read_sheet(file, lambda row: len(set(_COLUMNS) & set(map(header_key, row))))
    header, finder = list(map(header_key, sheet.header)), FileFinder(file.parent, None)
    if any(header.count(column) != 1 for column in _COLUMNS):
        raise TableError(f"{file} needs one column slide, and one column field_label.")
    label_of: dict[Path, str] = {}
    for number, row in sheet.rows:
        name, text = (dict(zip(header, row, strict=False)).get(column, "") for column in _COLUMNS)
        label = " ".join(text.casefold().split())
        try:
            if name and label and label_of.setdefault(finder.slide(name).resolve(), label) != label:
                raise TableError(f"{name} already has another label.")
        except ShirError as error:
            raise TableError(f"{file}, row {number}: {error}") from error

    def labels(case: Case, slide: SlideFile, rects: Sequence[Rect]) -> list[Labels]:
        if not (label := label_of.get(slide.path.resolve())):
            raise TableError(f"{file} has no label for {slide.path}. Every slide needs one.")
        return [(label,)] * len(rects)

    return labels
