"""Pairs, the order by look alone, a reader's marks, and wide views."""

import shutil

import numpy as np
import pytest
import tifffile
from PIL import Image

from cohorts import CARCINOMA, NORMAL, SLIDE_PX
from napari_shir import Engine, Library, SearchOptions, ShirError, View
from napari_shir.engine.encoding import tile_cache
from slide_files import whole

BY_LOOK = SearchOptions(order="resemblance")


@pytest.fixture(scope="module")
def engines(untrained_original, trained_original, tmp_path_factory):
    folder = tmp_path_factory.mktemp("resemblance")
    roots = (shutil.copytree(x, folder / x.name) for x in (untrained_original, trained_original))
    return [Engine(Library(root)) for root in roots]


@pytest.fixture
def engine(engines):
    return engines[1]


@pytest.fixture(scope="module")
def files(cohort, tmp_path_factory):
    """A pair: N3 beside an unseen carcinoma. And a wide slide: N3 in a corner of carcinomas."""
    folder = tmp_path_factory.mktemp("slides")
    normal, unseen = whole(cohort.table.with_name("N3.tiff")), whole(cohort.unseen)
    Image.fromarray(np.hstack([normal, unseen[:SLIDE_PX, :SLIDE_PX]])).save(folder / "pair.png")
    wide = np.tile(unseen, (2, 3, 1))
    wide[-SLIDE_PX:, -SLIDE_PX:] = normal
    tifffile.imwrite(folder / "wide.tiff", wide, tile=(256, 256))
    return folder


def halves(engine, files):
    slide_id = engine.library.add_slide(files / "pair.png", mpp=1).id
    return [View(slide_id, x, 0, SLIDE_PX, SLIDE_PX, 20) for x in (0, SLIDE_PX)]


def ids(result):
    return [match.case_id for match in result.matches]


def test_each_case_is_paired_with_the_view_that_it_looks_most_like(engine, files):
    normal, carcinoma = halves(engine, files)
    matches = {m.case_id: m for m in engine.recommend([normal, carcinoma], 12).matches}
    assert (matches["N3"].query_view, matches["N3"].view.rect) == (normal, normal.rect)
    assert matches["N3"].resemblance == max(match.resemblance for match in matches.values())
    assert next(m for m in matches.values() if m.labels == (CARCINOMA,)).query_view == carcinoma
    assert all(0 <= match.resemblance <= 1 for match in matches.values())


def test_diagnosis_leads_and_resemblance_orders_its_cases(engine, files):
    result = engine.recommend(halves(engine, files)[1:], 12)
    assert [m.labels for m in result.matches] == [(CARCINOMA,)] * 6 + [(NORMAL,)] * 6
    for own in (result.matches[:6], result.matches[6:]):
        assert [m.resemblance for m in own] == sorted((m.resemblance for m in own), reverse=True)


def test_order_by_resemblance_is_the_same_before_and_after_training(engines, files):
    untrained, trained = (e.recommend(halves(e, files), 12, options=BY_LOOK) for e in engines)
    assert trained.matches == untrained.matches
    assert untrained.matches == engines[0].recommend(halves(engines[0], files), 12).matches
    assert trained.differential[0].share is not None


def test_unfamiliar_tissue_is_not_ranked_by_the_diagnosis_that_is_withheld(engine, tmp_path):
    stripes = np.where(np.arange(448)[:, None, None] % 32 < 16, (120, 50, 150), (235, 150, 200))
    noise = np.random.default_rng(0).integers(-15, 15, (448, 448, 1))
    Image.fromarray((stripes + noise).astype(np.uint8)).save(tmp_path / "stripes.png")
    view = View(engine.library.add_slide(tmp_path / "stripes.png", mpp=1).id, 0, 0, 448, 448)
    result = engine.recommend([view], 12)
    assert (result.unfamiliar, result.differential, result.cell_attention) == (True, [], [b""])
    assert result.matches == engine.recommend([view], 12, options=BY_LOOK).matches


@pytest.mark.parametrize("turns", [0, 1, 3])
def test_region_is_found_off_the_grid_in_any_orientation(engine, cohort, tmp_path, turns):
    crop = whole(cohort.table.with_name("C4.tiff"))[10:240, 120:350]
    Image.fromarray(np.rot90(crop, turns)[:, ::-1]).save(tmp_path / "crop.png")
    result = engine.similar_regions_of_slide(tmp_path / "crop.png", mpp=1)
    best = result.matches[0]
    assert (best.case_id, best.view.x, best.view.y, best.view.width) == ("C4", 112, 0, 224)
    assert result.searched == best.query_view == View(0, 0, 0, 230, 230)


def test_small_boxes_side_by_side_get_their_own_matches(engine, cohort, tmp_path):
    """Stroma of N3, and tumour of C4. One tile of the grid holds both."""
    stroma = whole(cohort.table.with_name("N3.tiff"))[224:336, 224:336]
    tumour = whole(cohort.table.with_name("C4.tiff"))[70:182, 30:142]
    Image.fromarray(np.hstack([stroma, tumour])).save(tmp_path / "two.png")
    slide_id = engine.library.add_slide(tmp_path / "two.png", mpp=1).id
    left, right = (View(slide_id, x, 0, 112, 112) for x in (0, 112))
    for ask in (engine.similar_regions, lambda view: engine.recommend([view], options=BY_LOOK)):
        assert ids(ask(left))[0] == "N3"
        assert {match.labels for match in ask(right).matches[:3]} == {(CARCINOMA,)}


@pytest.mark.parametrize("search", ["recommend", "similar_regions"])
def test_marks_move_cases_and_leave_a_pairs_resemblance_true(engines, files, search):
    engine = engines[0]
    view = halves(engine, files)[1]

    def ask(**marks):
        asked = [view] if search == "recommend" else view
        return {m.case_id: m for m in getattr(engine, search)(asked, top=12, **marks).matches}

    before = ask()
    first, *_, middle = list(before)[:6]
    liked, unliked = ask(like=[before[middle].view] * 3), ask(unlike=[before[first].view] * 3)
    assert list(liked).index(middle) < 2
    assert list(unliked).index(first) > 0
    assert liked[middle].resemblance == pytest.approx(before[middle].resemblance, abs=0.02)
    assert ask() == before
    with pytest.raises(ShirError, match="at most 100"):
        ask(like=[view] * 101)


def test_whole_slide_is_answered_from_a_sample_and_then_from_all_of_it(engine, files):
    slide = engine.library.add_slide(files / "wide.tiff", mpp=1)
    view, steps = View.of(slide.id, slide.bounds, 1.25), []
    while not steps or steps[-1].done < steps[-1].total:
        assert len(steps) < 100
        steps.append(engine.recommend([view], 12, options=SearchOptions(most_tiles=40)))
    total = steps[0].total
    assert [step.done for step in steps] == [*range(40, total, 40), total]
    assert all(step.differential[0].label == CARCINOMA for step in steps)
    assert steps[-1].attention == [1]

    [rare] = [match for match in steps[-1].matches if match.case_id == "N3"]
    assert rare.query_view.x >= slide.width - SLIDE_PX
    assert rare.query_view.y >= slide.height - SLIDE_PX
    engine.clear_caches()
    assert engine.recommend([view], 12) == steps[-1]


def test_a_prefetched_wide_view_is_answered_with_no_encoding_and_then_refined(
    engine, files, monkeypatch
):
    slide = engine.library.add_slide(files / "wide.tiff", mpp=1)
    view, bounded = View.of(slide.id, slide.bounds, 5), SearchOptions(most_tiles=8)
    engine.clear_caches()
    engine.prefetch([view], wait=True)
    with monkeypatch.context() as patch:
        patch.setattr(tile_cache, "encode_tiles", None)
        first = engine.recommend([view], options=bounded)
    assert first.differential[0].label == CARCINOMA
    assert 0 < first.done < first.total
    path = [view, View(slide.id, 0, 0, 448, 448)]
    assert engine.recommend(path, options=bounded).done == first.done
    assert engine.recommend(path, options=bounded).done == first.done + 8


def test_the_model_reads_the_fields_of_a_wide_view_a_few_at_a_time(engine, files):
    slide = engine.library.add_slide(files / "wide.tiff", mpp=1)
    view = View.of(slide.id, slide.bounds)
    settled = engine.recommend([view])
    engine._served.index_if_loaded().encoders.view_codes.clear()
    engine._served.index_if_loaded().query_encoder._views.clear()  # its sample of tiles stays
    steps = [engine.recommend([view], options=(bounded := SearchOptions(most_tiles=8)))]
    while steps[-1].is_refinable(steps[-2] if steps[1:] else None):
        steps.append(engine.recommend([view], options=bounded))
    assert 0 < len(steps[0].tiles[0]) < len(steps[1].tiles[0])
    assert ids(steps[-1]) == ids(settled)
    assert (steps[-1].tiles, steps[-1].total) == (settled.tiles, settled.done)


def test_attention_differs_within_a_view_and_leaves_glass_out(engine, files, tmp_path):
    pixels = np.pad(whole(files / "pair.png"), ((0, 224), (0, 0), (0, 0)), constant_values=245)
    pixels[336:] = 245
    Image.fromarray(pixels).save(tmp_path / "cut.png")
    result = engine.recommend_slide(tmp_path / "cut.png", mpp=1)
    levels, tiles = result.attention_levels(0), list(result.tiles[0])
    assert len(levels) == len(tiles)
    assert not levels[[tile.y == 224 for tile in tiles], 1].any()
    is_right = np.array([tile.x >= SLIDE_PX for tile in tiles])
    is_leading = is_right == (result.differential[0].label == CARCINOMA)
    assert levels[is_leading].mean() > 1.5 * levels[~is_leading].mean()
    assert levels.max() == 255
