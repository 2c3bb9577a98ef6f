"""Operations on boolean masks: morphology with a square, and even samples of marked pixels."""

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]


def dilated(mask: Mask, side_px: int) -> Mask:
    """Grow a mask by a square with an odd side."""
    return window_extreme(np.maximum, mask, side_px)


def eroded(mask: Mask, side_px: int) -> Mask:
    """Shrink a mask by a square with an odd side, but not from the image's edge."""
    return window_extreme(np.minimum, mask, side_px)


def opened(mask: Mask, side_px: int) -> Mask:
    """Remove the parts of a mask that are thinner than the square."""
    return dilated(eroded(mask, side_px), side_px)


def closed(mask: Mask, side_px: int) -> Mask:
    """Fill the gaps in a mask that are thinner than the square."""
    inside = slice(side_px, -side_px)  # or a gap to the image's edge would be filled too
    return eroded(dilated(np.pad(mask, side_px), side_px), side_px)[inside, inside]


def sample(planes: np.ndarray, mask: Mask) -> np.ndarray:
    """Take a few thousand of the marked pixels evenly: planes × y × x → planes × pixels."""
    rows, columns = sample_places(mask)
    return planes[:, rows, columns]


def sample_places(mask: Mask) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return the rows and columns of a few thousand of the marked pixels, taken evenly."""
    places = np.flatnonzero(mask)
    return np.divmod(places[:: 1 + len(places) // 5000], mask.shape[1])


def window_extreme(choose: np.ufunc, values: np.ndarray, side_px: int) -> np.ndarray:
    """Take the maximum or minimum over a square around each pixel."""
    # Ten times as quick as scipy's filters for such small squares.
    found = values.copy()
    for lines in (found, found.T):
        for _ in range(side_px // 2):
            pairs = choose(lines[1:], lines[:-1])
            lines[1:] = pairs
            choose(lines[:-1], pairs, out=lines[:-1])
    return found
