"""Attention and evidence as a raster on the tissue, with a few contours."""

from dataclasses import replace

import numpy as np
import pytest
import shapely
from PIL import Image

from napari_shir import Library
from napari_shir.api import EvidenceMap, Recommendation
from napari_shir.paths import View
from napari_shir.slides import Rect
from napari_shir.viewer.canvas.heatmap import MOST_CONTOURS, attention_heatmap, evidence_heatmap
from napari_shir.viewer.search.recommendations import Answer

TILE = Rect(0, 0, 224, 224)


@pytest.fixture(scope="module")
def slide(tmp_path_factory):
    """896 × 448 px at 1 µm/px: pink tissue, and glass to the right of 600."""
    folder = tmp_path_factory.mktemp("heatmap")
    pixels = np.full((448, 896, 3), 244, np.uint8)
    pixels[:, :600] = np.random.default_rng(0).normal((200, 120, 180), 12, (448, 600, 3))
    Image.fromarray(pixels).save(folder / "slide.png")
    return Library(folder / "library").add_slide(folder / "slide.png", 1.0)


def paint(slide, *views):
    """Each view is its rectangle, its one tile, and that tile's levels."""
    rects, tiles, levels = zip(*views, strict=True)
    result = Recommendation(
        matches=[],
        differential=[],
        attention=[1 / len(views)] * len(views),
        tiles=[[tile] for tile in tiles],
        cell_attention=list(map(bytes, levels)),
        neighbours=0,
        trained=True,
        notes=[],
    )
    return attention_heatmap(
        Answer(tuple(View.of(slide.id, rect) for rect in rects), result), slide
    )


def value_at(heatmap, x, y):
    rows, columns = heatmap.levels.shape
    return heatmap.levels[y * rows // 448, x * columns // 896] / 255


def evidence(slide, levels):
    rows, columns = levels.shape
    found = EvidenceMap(
        label="Tumour", rows=rows, columns=columns, levels=levels.tobytes(), done=1, total=1
    )
    return evidence_heatmap(found, slide)


def test_attention_peaks_in_its_quadrant_which_alone_has_a_contour(slide):
    heatmap = paint(slide, (TILE, TILE, [1, 255, 1, 1]))
    centres = [(x, y) for y in (56, 168) for x in (56, 168)]
    assert [value_at(heatmap, *at) for at in centres] == pytest.approx([0, 1, 0, 0], abs=0.08)
    assert np.abs(np.diff(heatmap.levels[:25, :25] / 255, axis=1)).max() < 0.1
    (ring,) = heatmap.contours
    assert shapely.contains_xy(shapely.Polygon(ring), centres).tolist() == [0, 1, 0, 0]


def test_even_attention_has_no_contour(slide):
    assert paint(slide, (TILE, TILE, [255, 250, 245, 250])).contours == ()


def test_glass_stays_clear_also_within_an_attended_quadrant(slide):
    tile = Rect(448, 0, 224, 224)
    heatmap = paint(slide, (tile, tile, [255] * 4))
    assert (value_at(heatmap, 590, 100), value_at(heatmap, 610, 100)) == (1, 0)


def test_evidence_stays_off_the_glass_in_each_of_its_forms(slide):
    heatmap = evidence(slide, np.full((2, 4), 255, np.uint8))
    assert (value_at(heatmap, 590, 100), value_at(heatmap, 610, 100)) == (1, 0)
    opacity = heatmap.small[..., 3]
    assert opacity[:, :70].all() and not opacity[:, 77:].any()
    (ring,) = heatmap.contours
    assert max(x for x, _ in ring) == pytest.approx(600, abs=30)


def test_only_the_few_strongest_places_have_a_contour(slide):
    levels = np.full((28, 56), 20, np.uint8)
    for number, (row, column) in enumerate(np.ndindex(2, 4)):
        levels[4 + 14 * row :, 1 + 9 * column :][:4, :4] = 250 - 8 * number
    centres = [shapely.Polygon(ring).centroid for ring in evidence(slide, levels).contours]
    assert len(centres) == MOST_CONTOURS
    assert (centres[0].x, centres[0].y) == pytest.approx((48, 96), abs=15)


def test_the_part_of_a_tile_that_was_not_on_the_screen_is_not_painted(slide):
    heatmap = paint(slide, (Rect(100, 40, 120, 160), TILE, [255] * 4))
    assert [value_at(heatmap, *at) for at in ((110, 50), (90, 50), (110, 30))] == [1, 0, 0]


def test_tissue_that_the_model_did_not_read_stays_clear(slide):
    wide = paint(slide, (slide.bounds, TILE, [255] * 4))
    assert (value_at(wide, 100, 100), value_at(wide, 500, 350)) == (1, 0)


@pytest.mark.parametrize("levels", [(255, 50), (50, 255)])
def test_a_shared_tile_takes_the_higher_attention(slide, levels):
    assert value_at(paint(slide, *((TILE, TILE, [level] * 4) for level in levels)), 99, 99) == 1


def test_nothing_is_painted_without_attention_or_beside_the_slide(slide):
    assert paint(slide, (TILE, TILE, [])) is None
    assert paint(slide, (replace(TILE, x=2000), TILE, [255] * 4)) is None
