"""Telling H&E from other stains, by colour."""

import numpy as np

from napari_shir.slides.tissue.overview import (
    Mask,
    Overview,
    Plane,
    hue_of,
    optical_density,
    sample,
)

_LEAST_PX = 200  # with less tissue than this, nothing speaks against H&E
_SMALL_FIELD_MM2 = 1.0
_LEAST_SHARE, _LEAST_SHARE_OF_SMALL_FIELD = 0.3, 0.1


def _has_he_colour(hue: Plane) -> Mask:
    """Eosin absorbs green above all. Haematoxylin alone, DAB and Giemsa's blue do not."""
    blueness, pinkness = hue
    # Mixtures of haematoxylin and DAB reach a pinkness of about 0.063 + 0.14 × blueness.
    return np.asarray(pinkness > np.maximum(0.078 + 0.14 * blueness, 0.03 + 0.3 * blueness))


def looks_like_he(overview: Overview, is_tissue: Mask) -> bool:
    """Whether enough of the tissue has the colours of H&E. In doubt, it has."""
    if np.count_nonzero(is_tissue) < _LEAST_PX:
        return True
    share = _has_he_colour(sample(overview.hue, is_tissue)).mean()
    if is_tissue.size * (overview.mpp / 1000) ** 2 > _SMALL_FIELD_MM2:
        return bool(share >= _LEAST_SHARE)
    # A camera's field may show one kind of tissue, in a tinted light and with no glass to tell by.
    brightest = np.percentile(overview.pixels, 99, axis=(0, 1)).astype(np.uint8)
    balanced = hue_of(optical_density(overview.pixels[is_tissue], brightest))
    return bool(max(share, _has_he_colour(balanced).mean()) >= _LEAST_SHARE_OF_SMALL_FIELD)
