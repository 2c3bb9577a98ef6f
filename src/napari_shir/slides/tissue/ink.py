"""Finding what darkens a slide and is not tissue: pen, canvas and the coverslip's edge.

Colour only says where to look, since blood is as red as a pen and nuclei are as blue. A few spots
read at high power then decide: ink on glass shows no detail, and ink over tissue leaves no clear
gap between cells.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from napari_shir.slides.source import Pixels
from napari_shir.slides.tissue.masks import Mask, closed, dilated, eroded, opened, sample
from napari_shir.slides.tissue.overview import Plane, TissueOverview, contrast, optical_density

STROKE_UM = 70  # no marker is finer
_STREAK_LEVELS = 14  # the roughness that a felt tip leaves
_MOST_PIECES = 48  # of the pieces that one search finds, only the largest are inspected
_FAINT, _SHADE, _PALE, _OPAQUE = 0.12, 0.3, 0.45, 1.5  # densities


class _MaskPiece(NamedTuple):
    """A connected piece of a mask, within a box that leaves a margin around it."""

    box: tuple[slice, slice]
    mask: Mask


def featureless_marks(overview: TissueOverview) -> Mask:
    """Find the smooth cores of pen marks and of canvas."""
    density, hue = overview.density, overview.hue
    is_mucin = _is_pink_or_lilac(hue, density[1]) & (density[1] < _PALE)
    is_smooth = overview.is_smooth & (density.max(0) > _FAINT) & ~is_mucin & ~_is_shade(overview)
    # Much tissue is no rougher than a streaky stroke, and only high power tells them apart.
    is_streaked = (overview.roughness <= _STREAK_LEVELS) & (density.max(0) > _PALE)
    marks = np.zeros_like(is_smooth)
    for suspect in (is_smooth, is_streaked) if overview.has_detail else (is_smooth,):
        for piece in _pieces(overview, opened(suspect & ~marks, 3)):
            if _holds_at_high_power(overview, piece, _lacks_detail, 2) and not _could_be_tissue(
                overview, piece
            ):
                marks[piece.box] |= piece.mask
    return marks


def whole_marks(overview: TissueOverview, cores: Mask, is_tissue: Mask, is_he: bool) -> Mask:
    """Extend the cores over their soft edges and across tissue, and add pen that lies on H&E."""
    marks, stroke_px = cores.copy(), overview.px(STROKE_UM)
    usual_hue = np.array([0, 0.15], np.float32)
    if is_tissue.any():
        usual_hue = np.median(sample(overview.hue, is_tissue), 1)
    shift = overview.hue - usual_hue[:, None, None]
    if is_he and is_tissue.any():
        marks |= _marks_on_tissue(overview, shift, is_tissue)
    if not marks.any():
        return marks
    strength, beside_cores = overview.density.max(0), dilated(cores, 3)
    is_tinted = np.zeros_like(marks)
    is_dark = (strength > _FAINT / 2) & ~_is_shade(overview)
    for ink in _main_inks(sample(np.stack([*shift, strength]), cores)):
        # Ink over tissue moves its hue part of the way to the ink's own.
        way = np.tensordot(ink[:2] / max(float(ink[:2] @ ink[:2]), 0.1**2), shift, 1)
        is_covered = opened((way > 0.4) & (strength > 0.7 * min(1, ink[2])), stroke_px)
        for piece in _pieces(overview, is_covered & ~cores):
            if (beside_cores[piece.box] & piece.mask).any() and _lacks_clear_gaps(overview, piece):
                marks[piece.box] |= piece.mask
        is_tinted |= opened(is_dark & (way > 0.5), stroke_px)
    marks |= is_tinted & dilated(marks, 3 * stroke_px)  # their soft edges
    return dilated(closed(marks, stroke_px), stroke_px)


def _marks_on_tissue(overview: TissueOverview, shift: Plane, is_tissue: Mask) -> Mask:
    """Find pen by its `shift` from the tissue's usual hue. Brown may be melanin, so it is kept."""
    density, (blueness, pinkness) = overview.density, overview.hue
    usual = np.median(sample(density, is_tissue), 1)
    is_dense = density.max(0) > usual.max() + 0.2
    is_green = (pinkness < np.maximum(blueness / 3, -0.03) - 0.02) & (blueness > -0.15)
    is_red = (blueness < -0.2) & (pinkness > 0.08) & (density[1] > 0.85)
    is_black = (density.min(0) > usual.min() + 0.35) & (np.abs(blueness) < 0.1) & (pinkness < 0.11)

    marks = np.zeros_like(is_tissue)
    for suspect, could_be_stain in (
        ((is_green & (density.max(0) > _PALE)) | is_black, False),
        (is_dense & (shift[0] > 0.08), True),  # bluer than the tissue
        (is_dense & (shift[0] < -0.12) & is_red, True),
    ):
        for piece in _pieces(overview, opened(suspect, overview.px(STROKE_UM))):
            if (not could_be_stain or _is_stroke(piece)) and _lacks_clear_gaps(overview, piece):
                marks[piece.box] |= piece.mask
    return marks


def _pieces(overview: TissueOverview, mask: Mask) -> Iterator[_MaskPiece]:
    if not mask.any():
        return
    from scipy import ndimage  # slow to import, and most commands need none

    numbers, _ = ndimage.label(mask)
    boxes, sizes = ndimage.find_objects(numbers), np.bincount(numbers[mask] - 1)
    margin = 2 * overview.px(STROKE_UM)
    for index in np.argsort(-sizes, kind="stable")[:_MOST_PIECES]:
        if sizes[index] >= overview.px(STROKE_UM) ** 2:
            rows, columns = (slice(max(0, s.start - margin), s.stop + margin) for s in boxes[index])
            yield _MaskPiece((rows, columns), numbers[rows, columns] == index + 1)


def _holds_at_high_power(
    overview: TissueOverview, piece: _MaskPiece, holds: Callable[[Pixels], bool], misses: int
) -> bool:
    """Test five spots of a piece, allowing some `misses`. A coarse slide always passes."""
    if not overview.has_detail:
        return True
    insides = (eroded(piece.mask, side_px) for side_px in (9, 7, 5, 3))
    least = np.count_nonzero(piece.mask) / 10
    rows, columns = np.nonzero(next((m for m in insides if m.sum() >= least), piece.mask))
    places = [len(rows) * tenth // 10 for tenth in (5, 1, 9, 3, 7)]
    top, left = (at.start for at in piece.box)
    for place in places:
        misses -= not holds(overview.read_detail(top + rows[place], left + columns[place]))
        if misses < 0:
            return False
    return True


def _lacks_detail(pixels: Pixels) -> bool:
    return bool(contrast(pixels) < 0.025 * (pixels[..., 1].mean() + 60))


def _lacks_clear_gaps(overview: TissueOverview, piece: _MaskPiece) -> bool:
    """Say whether even the clearest pixels of a piece are dark, as they are under ink."""

    def lacks_gaps(pixels: Pixels) -> bool:
        clearest, typical = np.percentile(optical_density(pixels, overview.glass).sum(0), [3, 50])
        return bool(clearest > 0.5 * typical)

    return _holds_at_high_power(overview, piece, lacks_gaps, 1)


def _is_stroke(piece: _MaskPiece) -> bool:
    """Say whether a piece is long, thin and of a nearly even width."""
    from scipy.ndimage import distance_transform_edt

    padded = np.pad(closed(piece.mask, 7), 1)
    depths = distance_transform_edt(padded)[padded]
    typical, deep = np.percentile(depths, [50, 90])
    return bool(len(depths) > 5 * (2.2 * deep) ** 2 and typical > 0.45 * deep)


def _is_shade(overview: TissueOverview) -> Mask:
    """Mark glass in an uneven light, which is neither tissue nor ink."""
    return np.asarray((np.abs(overview.hue).max(0) < 0.05) & (overview.density[1] < _SHADE))


def _is_pink_or_lilac(hue: Plane, green: Plane | np.float32) -> Mask:
    blueness, pinkness = hue
    is_eosin = (pinkness > 0.2) & (green < 0.6)  # unmixed, it is nearly as warm as a red pen
    is_red = (blueness < -0.25) & ~is_eosin
    return np.asarray((pinkness > 0.04) & ~is_red & (blueness < 0.15 + 1.5 * pinkness))


def _could_be_tissue(overview: TissueOverview, piece: _MaskPiece) -> bool:
    """Spare colloid and laked blood, which show no detail but are pink and lie within tissue."""
    rows, columns = piece.box
    hue = np.median(sample(overview.hue[:, rows, columns], piece.mask), 1)
    green, stroke_px = overview.density[1, rows, columns], overview.px(STROKE_UM)
    if not (overview.has_detail and overview.is_textured.any()):  # only its colour can tell
        return bool(_is_pink_or_lilac(hue, np.median(green[piece.mask])))
    if hue[0] > 0.1 or hue[1] < 0.06 or np.median(green[piece.mask]) > _OPAQUE:
        return False
    around = dilated(piece.mask, 4 * stroke_px + 1) & ~dilated(piece.mask, 2 * stroke_px + 1)
    enclosed = np.count_nonzero(green[around] > _FAINT) / max(1, int(around.sum()))
    return bool(enclosed > 0.7 or (enclosed > 0.45 and not _is_stroke(piece)))


def _main_inks(colours: Plane) -> list[Plane]:
    """Return the median colour of each of the commonest hues, from (hue, strength) × n."""
    rounded = (colours[:2] * 6).round()
    _, groups, sizes = np.unique(rounded, axis=1, return_inverse=True, return_counts=True)
    commonest = np.argsort(-sizes, kind="stable")[:6]
    return [np.median(colours[:, groups.ravel() == number], 1) for number in commonest]
