"""From napari's shapes to outlines."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from napari_shir.paths import Outline
from napari_shir.paths.geojson import FoundOutlines
from napari_shir.paths.outline import as_label, enclosed

_ELLIPSE_CORNERS = 64


def corners_of(data: Any, shape_type: str) -> Any:
    """The x and y around a shape whose `data` is y and x. A line has none."""
    corners = np.array(data, float)[:, ::-1]
    if shape_type == "ellipse":  # napari holds the box around it
        angles = np.linspace(0, 2 * np.pi, _ELLIPSE_CORNERS, endpoint=False)[:, None]
        across, along = (corners[1:3] - corners[:2]) / 2
        corners = corners.mean(0) + np.cos(angles) * across + np.sin(angles) * along
    elif shape_type not in ("polygon", "rectangle"):
        return corners[:0]
    return corners.round(2)


def outlines_in(layers: Sequence[Any], slide_layer: Any, label: str | None) -> FoundOutlines:
    """Of the user's own Shapes layers. A feature called `label` outweighs the one given."""
    outlines: list[Outline] = []
    skipped: Counter[str] = Counter()
    for layer in layers:
        to_slide = _to_slide(layer, slide_layer)
        names = layer.features.get("label", [None] * len(layer.data))
        for data, shape_type, name in zip(layer.data, layer.shape_type, names, strict=True):
            polygons = enclosed(
                [corners_of(np.c_[data, np.ones(len(data))] @ to_slide, shape_type)]
            )
            own = as_label(name) if isinstance(name, str) else None
            outlines += [Outline(polygon, own or label) for polygon in polygons]
            skipped["line"] += not polygons
    return FoundOutlines(tuple(outlines), dict(skipped))


def _to_slide(layer: Any, slide_layer: Any) -> Any:
    """The affine map from the layer's y, x and 1 to the slide's pixels; shape (3, 2)."""
    down, right, origin = (
        np.array(slide_layer.world_to_data(layer.data_to_world(point)), float) + 0.5
        for point in ((1.0, 0.0), (0.0, 1.0), (0.0, 0.0))
    )
    return np.array([down - origin, right - origin, origin])
