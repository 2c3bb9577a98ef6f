"""Shows another slide in the last one's layer. Replacing a layer takes napari half a second."""

from typing import Any

import numpy as np
from napari.settings import get_settings

from napari_shir.viewer.napari_reader import LayerData

# What a user may have changed for the last slide, and must not find on the next.
_AS_MADE: dict[str, Any] = {
    "visible": True,
    "opacity": 1,
    "gamma": 1,
    "contrast_limits": [0, 255],
    "auto_contrast": False,
    "blending": "translucent",
    "interpolation2d": "linear",
    "mode": "pan_zoom",
    "translate": [0, 0],
    "rotate": np.eye(2),
    "shear": [0],
}


def can_take(layer: Any, slide: LayerData) -> bool:
    """Whether a slide would look in this layer just as it does in a new one."""
    _, settings, _ = slide
    return (
        layer.source.path is None  # napari shows the file that a reader opened
        and not get_settings().experimental.async_  # or the last picture would linger
        and layer.multiscale == settings["multiscale"]
        and "scale" in settings
        and str(layer.units[0]) == "micrometer"
        and np.array_equal(layer.affine.affine_matrix, np.eye(3))
        and all(np.array_equal(getattr(layer, name), value) for name, value in _AS_MADE.items())
    )


def put_into(layer: Any, slide: LayerData) -> None:
    """Give a layer the slide's picture, scale and metadata. Its name is left to blinding."""
    data, settings, _ = slide
    layer.metadata = settings["metadata"]
    # napari turns to the coarsest level, but would read the part of it that was last in sight.
    coarsest = data[-1] if layer.multiscale else data
    layer.corner_pixels = np.array([(0, 0), np.subtract(coarsest.shape[:2], 1)])
    layer.data = data
    if not np.array_equal(layer.scale, settings["scale"]):
        layer.scale = settings["scale"]
