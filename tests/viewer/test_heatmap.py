"""Attention, painted from the quadrants of each view's tiles."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from napari_shir import Library
from napari_shir.api import Recommendation
from napari_shir.paths import View
from napari_shir.slides import Rect
from napari_shir.viewer.canvas.heatmap import LEAST, attention_heatmap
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
    row, column = (y - heatmap.top) // heatmap.cell_px, (x - heatmap.left) // heatmap.cell_px
    return heatmap.values[row, column]


def test_attention_peaks_in_its_quadrant_and_falls_smoothly(slide):
    heatmap = paint(slide, (TILE, TILE, [1, 255, 1, 1]))
    centres = [value_at(heatmap, x, y) for y in (56, 168) for x in (56, 168)]
    assert centres == pytest.approx([LEAST, 1, LEAST, LEAST], abs=0.05)
    assert np.abs(np.diff(heatmap.values, axis=1)).max() < 0.05


def test_glass_stays_clear_also_within_an_attended_quadrant(slide):
    tile = Rect(448, 0, 224, 224)
    heatmap = paint(slide, (tile, tile, [255] * 4))
    assert (value_at(heatmap, 575, 100), value_at(heatmap, 640, 100)) == pytest.approx((1, 0))


def test_the_part_of_a_tile_that_was_not_on_the_screen_is_not_painted(slide):
    heatmap = paint(slide, (Rect(100, 40, 120, 160), TILE, [255] * 4))
    assert (heatmap.left, heatmap.top) == (100, 40)
    assert [side * heatmap.cell_px for side in heatmap.values.shape] == [160, 120]


def test_tissue_that_the_model_did_not_read_stays_clear(slide):
    wide = paint(slide, (slide.bounds, TILE, [255] * 4))
    assert (value_at(wide, 100, 100), value_at(wide, 500, 350)) == pytest.approx((1, 0))


def test_without_attention_the_tissue_seen_is_shown(slide):
    assert value_at(paint(slide, (TILE, TILE, [])), 100, 100) == pytest.approx(LEAST)


@pytest.mark.parametrize("levels", [(255, 50), (50, 255)])
def test_a_shared_tile_takes_the_higher_attention(slide, levels):
    assert paint(slide, *((TILE, TILE, [level] * 4) for level in levels)).values == pytest.approx(1)


def test_a_view_beside_the_slide_paints_nothing(slide):
    assert paint(slide, (replace(TILE, x=2000), TILE, [])) is None
