from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from napari_shir.search.looks import Look, look_at
from napari_shir.search.places import PlaceSearch
from napari_shir.search.projection import normalised
from napari_shir.slides import Rect
from napari_shir.slides.tissue_vectors import TissueVectors

TILE_PX = 224


def make_slide(key, columns, rows, *, side=2, width=32, kept=1.0, seed=0):
    """Random vectors at 1 µm/px, on a share of a grid's tiles that includes two far corners."""
    random = np.random.default_rng([seed, *str(key).encode()])
    tiles = np.array(list(product(range(columns), range(rows))), np.int32)
    chosen = random.random(len(tiles)) < kept
    chosen[[0, -1]] = True
    tiles = tiles[chosen]
    vectors = random.normal(size=(len(tiles), side, side, width)).astype(np.float16)
    tissue = random.choice([0.25, 1, 1], vectors.shape[:3]).astype(np.float16)
    return TissueVectors(str(key), 1.0, TILE_PX, tiles, tiles * TILE_PX, vectors, tissue, True)


def search_of(slides):
    places = PlaceSearch()
    for slide in slides:
        places.add(slide)
    return places


def everywhere(places, look):
    return places.similarities(look, np.ones(len(places), bool))


def random_look(width_um, height_um, rows=1, width=32, seed=1):
    vectors = np.random.default_rng(seed).normal(size=(rows, width)).astype(np.float32)
    return Look(normalised(vectors), width_um, height_um)


def brute_force(slide, look):
    """The best similarity and its rectangle, by trying one rectangle after another."""
    cell = round(slide.cell_px)

    def spans(length_um, extent):
        side = min(max(1, round(length_um / cell)), extent)
        starts = {*range(0, extent - side, max(1, side // 3)), extent - side}
        return [(start * cell, side * cell) for start in starts]

    across, down = (slide.corners_px.max(0) + TILE_PX) // cell
    found, shapes = [], [(look.width_um, look.height_um), (look.height_um, look.width_um)]
    for width_um, height_um in shapes[: len(look.vectors)]:
        pairs = product(spans(width_um, across), spans(height_um, down))
        rects = [Rect(x, y, width, height) for (x, width), (y, height) in pairs]
        tissue = np.array([(slide.shares_in(rect) * slide.tissue).sum() for rect in rects])
        found += [
            ((look.vectors @ look_at(slide, rects[n]).vectors[0]).max(), rects[n])
            for n in np.flatnonzero(tissue >= tissue.max() / 2)
        ]
    return max(found, key=lambda pair: pair[0])


@pytest.mark.parametrize(("side", "width"), [(2, 32), (1, 6)])
@pytest.mark.parametrize("size_um", [(50, 50), (230, 340), (900, 670), (1500, 800), (9e4, 9e4)])
@pytest.mark.parametrize("rows", [1, 8])
def test_each_slides_best_place_is_that_of_brute_force(side, width, size_um, rows):
    shapes = [(1, 1, 1), (3, 2, 1), (9, 7, 1), (11, 8, 0.3), (1, 12, 1)]
    slides = [
        make_slide(n, across, down, side=side, width=width, kept=kept)
        for n, (across, down, kept) in enumerate(shapes)
    ]
    places, look = search_of(slides), random_look(*size_um, rows, width)
    best = [brute_force(slide, look) for slide in slides]
    assert everywhere(places, look) == pytest.approx([value for value, _ in best], abs=1e-5)
    for slot, (value, rect) in enumerate(best):
        place = places.best_place(look, slot)
        assert place.similarity == pytest.approx(value, abs=1e-5)
        assert (look.vectors @ look_at(slides[slot], place.rect).vectors[0]).max() == pytest.approx(
            value, abs=1e-5
        )
        assert sorted([place.rect.width, place.rect.height]) == sorted([rect.width, rect.height])


def test_slides_that_are_excluded_removed_or_glass_have_no_similarity():
    slides = [make_slide(n, 2, 2) for n in range(4)]
    slides[1] = replace(slides[1], tissue=0 * slides[1].tissue)
    places, look = search_of(slides), random_look(224, 224)
    assert np.isnan(everywhere(places, look)).tolist() == [False, True, False, False]
    places.remove("2")
    found = places.similarities(look, np.array([False, True, True, True]))
    assert np.isnan(found).tolist() == [True, True, True, False]
    assert places.best_place(look, 1) is places.best_place(look, 2) is None


def test_a_slide_that_is_added_again_keeps_its_slot_and_has_its_new_tissue():
    places = search_of(make_slide(n, 20, 20) for n in range(4))
    new = make_slide(1, 5, 5, seed=7)
    look = look_at(new, rect := Rect(336, 448, 336, 224))
    before = everywhere(places, look)
    assert places.add(new) == 1
    assert everywhere(places, look) == pytest.approx([before[0], 1, *before[2:]])
    assert places.best_place(look, 1).rect == rect


def test_a_place_follows_a_tile_that_is_shifted_inward():
    slide = make_slide(0, 4, 4)
    slide = replace(slide, corners_px=slide.corners_px.clip(max=630), tissue=slide.tissue**0)
    places = search_of([slide])
    look = look_at(slide, corner := Rect(742, 742, 112, 112))
    assert places.best_place(look, 0).rect == corner
    assert places.best_place(random_look(5000, 5000), 0).rect == Rect(0, 0, 854, 854)
