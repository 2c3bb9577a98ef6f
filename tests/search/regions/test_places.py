import shutil
import tracemalloc
from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from napari_shir.library.embeddings.tissue_packs import (
    IndexChangedError,
    PackEntry,
    PackSet,
    TileSpan,
    write_pack,
)
from napari_shir.search.regions.looks import Look, look_at
from napari_shir.search.regions.places import PlaceSearch
from napari_shir.search.regions.projection import normalised
from napari_shir.search.regions.summaries import summarise
from napari_shir.slides import Rect
from napari_shir.slides.tissue_vectors import TissueVectors

TILE_PX = 224


def make_slide(key, columns, rows, *, side=2, width=32, kept=1.0, seed=0):
    """Random vectors at 1 µm/px, on a share of a grid's tiles that includes two far corners."""
    random = np.random.default_rng([seed, *str(key).encode()])
    tiles = np.array([(x, y) for y in range(rows) for x in range(columns)], np.int32)
    chosen = random.random(len(tiles)) < kept
    chosen[[0, -1]] = True
    tiles = tiles[chosen]
    vectors = random.normal(size=(len(tiles), side, side, width)).astype(np.float16)
    tissue = random.choice([0.25, 1, 1], vectors.shape[:3]).astype(np.float16)
    return TissueVectors(f"{key:03}", 1.0, TILE_PX, tiles, tiles * TILE_PX, vectors, tissue, True)


class Stored(PackSet):
    """Packs of slides, whose slots are in the order of their keys."""

    def __init__(self, folder):
        folder.mkdir(exist_ok=True)
        super().__init__([folder])

    def add(self, slides, summary_of=summarise, tiles_tried=1):
        span = TileSpan(0, tiles_tried, tiles_tried)
        write_pack(self.folder, [PackEntry(x, summary_of(x), span) for x in slides], self.folder)
        self.refresh()
        return self

    def remove(self, key):
        self.drop(lambda slide: int(slide.slide_key) == key, self.folder)

    def search(self, exact_tiles=10**6):
        places = PlaceSearch(self, exact_tiles)
        places.follow()
        return places


@pytest.fixture
def packs(tmp_path):
    return Stored(tmp_path)


def no_summary(slide):
    return b""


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
def test_each_slides_best_place_is_that_of_brute_force(packs, side, width, size_um, rows):
    shapes = [(1, 1, 1), (3, 2, 1), (9, 7, 1), (11, 8, 0.3), (1, 12, 1)]
    slides = [
        make_slide(n, across, down, side=side, width=width, kept=kept)
        for n, (across, down, kept) in enumerate(shapes)
    ]
    places, look = packs.add(slides, no_summary).search(), random_look(*size_um, rows, width)
    best = [brute_force(slide, look) for slide in slides]
    assert everywhere(places, look) == pytest.approx([value for value, _ in best], abs=1e-5)
    for slot, (value, rect) in enumerate(best):
        place = places.best_places(look, [slot])[0]
        assert place.similarity == pytest.approx(value, abs=1e-5)
        assert (look.vectors @ look_at(slides[slot], place.rect).vectors[0]).max() == pytest.approx(
            value, abs=1e-5
        )
        assert sorted([place.rect.width, place.rect.height]) == sorted([rect.width, rect.height])


def test_slides_that_are_excluded_removed_or_glass_have_no_similarity(packs):
    slides = [make_slide(n, 2, 2) for n in range(4)]
    slides[1] = replace(slides[1], tissue=0 * slides[1].tissue)
    places, look = packs.add(slides).search(), random_look(224, 224)
    assert np.isnan(everywhere(places, look)).tolist() == [False, True, False, False]
    packs.remove(2)
    places.follow()
    found = places.similarities(look, np.array([False, True, True, True]))
    assert np.isnan(found).tolist() == [True, True, True, False]
    assert places.best_places(look, [1])[0] is places.best_places(look, [2])[0] is None


def test_a_slide_that_is_added_again_keeps_its_slot_and_has_its_new_tissue(packs):
    places = packs.add((make_slide(n, 20, 20) for n in range(4)), no_summary).search()
    new = make_slide(1, 5, 5, seed=7)
    look = look_at(new, rect := Rect(336, 448, 336, 224))
    before = everywhere(places, look)
    packs.add([new], tiles_tried=2)
    assert places.follow() and not places.follow()
    assert everywhere(places, look) == pytest.approx([before[0], 1, *before[2:]])
    assert places.best_places(look, [1])[0].rect == rect


def test_a_place_follows_a_tile_that_is_shifted_inward(packs):
    slide = make_slide(0, 4, 4)
    slide = replace(slide, corners_px=slide.corners_px.clip(max=630), tissue=slide.tissue**0)
    places = packs.add([slide], no_summary).search()
    look = look_at(slide, corner := Rect(742, 742, 112, 112))
    assert places.best_places(look, [0])[0].rect == corner
    assert places.best_places(random_look(5000, 5000), [0])[0].rect == Rect(0, 0, 854, 854)


def test_a_sliver_answers_a_sliver_and_not_solid_tissue(packs):
    slide = make_slide(0, 8, 2)
    slide.tissue[slide.tiles[:, 0] >= 4] = 0
    slide.tissue[-1, 1, 1] = 0.25
    places, sliver = (
        packs.add([slide], no_summary).search(),
        look_at(slide, rect := Rect(1456, 112, 336, 336)),
    )
    assert places.best_places(sliver, [0])[0].rect == rect
    assert places.best_places(replace(sliver, tissue=1), [0])[0].rect.x < 4 * TILE_PX


def test_glass_between_a_huge_slides_tiles_takes_no_memory(packs):
    places = packs.add([make_slide(0, 446, 357, kept=0.001)]).search()  # 100,000 × 80,000 px
    tracemalloc.start()
    assert np.isfinite(everywhere(places, random_look(900, 670))).all()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 446 * 357 * 4 * 32 * 4 / 20  # of a dense grid


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    """More boxes than a search reads. Each slide has two of twelve kinds of tissue."""
    random, slides = np.random.default_rng(0), []
    kinds = random.normal(size=(12, 192)).astype(np.float16)
    for number in range(120):
        slide = make_slide(number, 12, 12, width=192, kept=0.9)
        own = random.choice(kinds, 2) + 0.5 * random.normal(size=(2, 192)).astype(np.float16)
        own = own[slide.tiles[:, 0] // 6, None, None]
        slides.append(replace(slide, vectors=slide.vectors + own))
    return slides, Stored(tmp_path_factory.mktemp("packs")).add(slides)


def look_near(slide, rect, rows=8):
    """Of a place, with noise, of which its last orientation has least."""
    look = look_at(slide, rect)
    vectors = look.vectors + 0.5 * random_look(1, 1, 1, 192, seed=rect.x).vectors.repeat(rows, 0)
    vectors[:-1, 64:] += random_look(1, 1, rows, 192).vectors[:-1, 64:]
    return replace(look, vectors=normalised(vectors), tissue=1)


@pytest.mark.parametrize("cells", [(1, 1), (2, 2), (3, 3), (2, 3), (8, 6), (24, 24)])
def test_a_large_archive_finds_a_place_again_and_keeps_exact_searchs_first_ten(archive, cells):
    slides, on_disk = archive
    exact, large, kept = on_disk.search(), on_disk.search(exact_tiles=0), []
    for slot in range(4):
        solid = slides[slot].tiles[slides[slot].tissue[:, 0, 0] == 1][3] // 2 * 2 * (cells[0] < 8)
        rect = Rect(*(solid * TILE_PX).tolist(), *(112 * side for side in cells))
        look = look_near(slides[slot], rect)
        found, wanted = everywhere(large, look), everywhere(exact, look)
        assert found.argmax() == wanted.argmax() == slot
        assert large.best_places(look, [slot])[0].rect == exact.best_places(look, [slot])[0].rect
        kept += np.isin(wanted.argsort()[-10:], first := found.argsort()[-10:]).tolist()
        for other in first:
            place = large.best_places(look, [other])[0]
            theirs = look_at(slides[other], place.rect).vectors[0]
            assert place.similarity == found[other] == pytest.approx((look.vectors @ theirs).max())
    assert np.mean(kept) >= 0.9


def test_a_large_archive_does_not_answer_solid_tissue_with_a_sliver(packs):
    slide = make_slide(0, 8, 4, width=192)
    slide.tissue[:] = slide.tiles[:, 0, None, None] < 4
    slide.tissue[-1, 1] = 1  # two cells on their own: half of a square, and a third of the query
    look = replace(look_at(slide, Rect(1568, 560, 224, 336)), tissue=1)
    place = packs.add([slide]).search(exact_tiles=0).best_places(look, [0])[0]
    assert place.rect == packs.search().best_places(look, [0])[0].rect
    assert place.rect.x < 4 * TILE_PX


def test_a_large_archive_leaves_slides_out_before_it_makes_its_shortlist(archive):
    slides, on_disk = archive
    look, large = look_near(slides[0], Rect(0, 0, 224, 224)), on_disk.search(exact_tiles=0)
    wanted = everywhere(on_disk.search(), look)
    allowed = wanted <= np.sort(wanted)[2]
    found = large.similarities(look, allowed)
    assert found[allowed] == pytest.approx(wanted[allowed], abs=1e-5)
    assert np.isnan(found[~allowed]).all()


def test_slides_that_a_search_only_estimated_have_the_same_places_together_as_alone(archive):
    slides, on_disk = archive
    look, large = look_near(slides[0], Rect(0, 0, 900, 670)), on_disk.search(exact_tiles=0)
    found = everywhere(large, look)
    assert np.isfinite(found).all()
    places = large.best_places(look, last := found.argsort()[:5].tolist())
    for slot, place in zip(last, places, strict=True):
        theirs = look_at(slides[slot], place.rect).vectors[0]
        assert place.similarity == pytest.approx((look.vectors @ theirs).max(), abs=1e-5)
        assert place.rect == large.best_places(look, [slot])[0].rect


@pytest.mark.parametrize(("side", "width"), [(2, 192), (1, 6), (2, 300)])
@pytest.mark.parametrize("size_um", [(100, 100), (230, 340), (9e4, 9e4)])
def test_summaries_serve_slides_of_any_shape(packs, side, width, size_um):
    shapes = [(1, 1, 1), (3, 2, 1), (300, 3, 0.02), (1, 12, 1), (4, 4, 1), (2, 2, 1)]
    slides = [
        make_slide(n, across, down, side=side, width=width, kept=kept)
        for n, (across, down, kept) in enumerate(shapes)
    ]
    slides = [replace(slide, tissue=slide.tissue**0) for slide in slides]
    slides[4] = replace(slides[4], corners_px=slides[4].corners_px.clip(max=500))
    slides[5] = replace(slides[5], tissue=0 * slides[5].tissue)
    look, exact = random_look(*size_um, 8, width), packs.add(slides).search()
    large = packs.search(exact_tiles=0)
    assert everywhere(large, look) == pytest.approx(everywhere(exact, look), abs=1e-5, nan_ok=True)
    assert large.best_places(look, [4])[0].rect == exact.best_places(look, [4])[0].rect


def test_an_archive_that_grows_large_keeps_its_answers_and_then_reads_from_disk(packs, tmp_path):
    slides, look = [make_slide(n, 3, 3) for n in range(4)], random_look(224, 224)
    wanted = everywhere(Stored(tmp_path / "all").add(slides).search(), look)
    packs.add(slides[:1], lambda slide: b"\xff" + summarise(slide)[1:])  # of another version
    places = packs.add(slides[1:2]).search(exact_tiles=20)
    assert everywhere(places, look) == pytest.approx(wanted[:2], abs=1e-5)
    packs.add(slides[2:]).remove(2)
    places.follow()
    wanted[2] = np.nan
    assert everywhere(places, look) == pytest.approx(wanted, abs=1e-5, nan_ok=True)

    shutil.rmtree(packs.slides["001"].pack)
    with pytest.raises(IndexChangedError):
        everywhere(places, look)
    packs.add([new := make_slide(1, 2, 2, seed=5)])
    places.follow()
    assert everywhere(places, look)[1] == pytest.approx(brute_force(new, look)[0], abs=1e-5)


def test_a_huge_slide_is_summarised_in_little_memory_and_each_corner_is_found(packs):
    slide = make_slide(0, 138, 132, width=192)
    slide = replace(slide, tissue=np.ones_like(slide.tissue))
    tracemalloc.start()
    summary = summarise(slide)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 150e6
    places = packs.add([slide], lambda _: summary).search(exact_tiles=0)
    for side in (112, 3 * 112, 12 * 112):
        for x, y in product((0, 138 * TILE_PX - side), (0, 132 * TILE_PX - side)):
            look = look_at(slide, rect := Rect(x, y, side, side))
            assert places.best_places(look, [0])[0].rect == rect


def test_a_summary_takes_under_300_bytes_a_tile():
    slide = make_slide(0, 23, 22, width=192)
    assert 0 < len(summarise(slide)) < 300 * len(slide.tiles)
