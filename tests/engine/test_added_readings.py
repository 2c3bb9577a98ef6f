"""A reading adds to its case, in search, training and evaluation."""

from collections import Counter

import numpy as np
import pytest

from cohorts import CARCINOMA, NORMAL, SLIDE_PX
from napari_shir import Engine, Library, View
from napari_shir.library import CaseSource, import_cases
from napari_shir.library.cases.archive import archive_paths
from napari_shir.library.erasure.removal import remove_path
from napari_shir.library.paths import Conclusion, NewCase
from napari_shir.model.trained import frozen_encoder
from napari_shir.progress import no_progress
from napari_shir.slides import Region
from napari_shir.training.data.examples import ExampleSource
from napari_shir.training.data.sampling import CaseRegions, TileSampler
from reporting import write_table


def read(library, case_id, *rects, diagnosis=()):
    views = [View(library.case(case_id).slide_ids[0], *rect) for rect in rects]
    path_id = library.paths.record(None, views, "reader-1")
    library.paths.finish(path_id, Conclusion(diagnosis))
    return views


def paths_of(library, case_id):
    return [path for path in archive_paths(library) if path.case.case_id == case_id]


def example_of(library, case_id):
    encoder, source = frozen_encoder(library, None), ExampleSource(library, no_progress)
    [example] = source.examples(encoder, 1, paths_of(library, case_id), False)
    return example


def scores(result):
    return {match.case_id: match.score for match in result.matches}


@pytest.mark.parametrize(
    ("which", "defers_backlog"), [("untrained_library", False), ("trained_library", True)]
)
def test_tiny_reading_hides_none_of_its_cases_tissue(request, cohort, which, defers_backlog):
    library = request.getfixturevalue(which)
    engine = Engine(library, defers_backlog=defers_backlog)
    copy = library.root / "copy.tiff"
    copy.write_bytes(cohort.table.with_name("C3.tiff").read_bytes() + b"0")
    slide_id = library.add_slide(copy).id
    whole, corner = View(slide_id, 0, 0, SLIDE_PX, SLIDE_PX), View(slide_id, 224, 224, 224, 224)
    before = scores(engine.recommend([whole], 12))

    read(library, "C3", (0, 0, 60, 60), diagnosis=(NORMAL,))
    assert scores(engine.recommend([whole], 12)) == pytest.approx(before, abs=1e-5)
    best = engine.similar_regions(corner).matches[0]
    assert (best.case_id, best.labels, best.view.rect) == ("C3", (CARCINOMA,), corner.rect)


def test_path_is_trained_on_in_proportion_to_its_tissue(untrained_library):
    read(untrained_library, "C3", *[(n, n, 60, 60) for n in range(30)], diagnosis=(CARCINOMA,))
    example, random = example_of(untrained_library, "C3"), np.random.default_rng(0)
    drawn = Counter(len(example.draw_path(random)) for _ in range(1000))
    assert drawn[30] / 1000 == pytest.approx(1 / 5, abs=0.04)  # one tile, beside the slide's four
    assert example.tile_count == 4


@pytest.fixture
def wide_library(cohort, tmp_path):
    """Case W's one slide is 896 px square, and its proposed path is cut to the top half."""
    table = write_table(
        tmp_path / "t.csv", ("case_id", "slide", "label"), [("W", cohort.unseen, CARCINOMA)]
    )
    import_cases(tmp_path / "library", CaseSource(table))
    library = Library(tmp_path / "library")
    library.paths.revise(library.paths.all()[0].id, [View(1, 0, 0, 896, 448)], {})
    return library


@pytest.mark.parametrize(
    ("diagnosis", "tiles"), [((), 10), ((CARCINOMA, "Polyp"), 10), ((NORMAL,), 8)]
)
def test_reading_with_another_diagnosis_is_not_trained_on_but_still_asks(
    wide_library, diagnosis, tiles
):
    read(wide_library, "W", (0, 448, 448, 224), diagnosis=diagnosis)
    example, random = example_of(wide_library, "W"), np.random.default_rng(0)
    assert example.tile_count == tiles
    drawn = {example.draw_path(random)[0].tile_count for _ in range(100)}
    assert drawn == ({8, 2} if tiles == 10 else {8})
    assert [view.tile_count for view in example.query_views] == [8, 2]


def test_reading_with_another_diagnosis_is_trained_on_if_its_case_has_nothing_else(wide_library):
    read(wide_library, "W", (0, 448, 448, 224), diagnosis=(NORMAL,))
    remove_path(wide_library, wide_library.paths.all()[0].id)
    assert example_of(wide_library, "W").tile_count == 2


def test_many_small_views_do_not_crowd_a_cases_tissue_out_of_fine_tuning(wide_library):
    views = read(wide_library, "W", *[(n, 700, 60, 60) for n in range(100)])
    [proposed, reading] = archive_paths(wide_library)
    assert reading.regions == tuple(Region(wide_library.slide(1), view.rect) for view in views)
    case = CaseRegions(proposed.case, list(proposed.regions), reading.regions)
    [sample] = TileSampler(1, 8, 8, 0, 1).take([case], lambda t, _: len(t), "", no_progress)
    assert sample.kept == 8


def test_case_made_of_a_reading_is_at_once_searched_by_all_its_tissue(untrained_library, cohort):
    library, engine = untrained_library, Engine(untrained_library, defers_backlog=True)
    seen = [View(library.add_slide(cohort.unseen).id, 0, 0, 60, 60)]
    engine.recommend(seen)
    conclusion = Conclusion((CARCINOMA,), new_case=NewCase("new"))
    library.paths.finish(library.paths.record(None, seen, "reader-1"), conclusion)
    copy = library.root / "copy.tiff"
    copy.write_bytes(cohort.unseen.read_bytes() + b"0")
    far = View(library.add_slide(copy).id, 448, 448, 448, 448)
    best = engine.recommend([far]).matches[0]
    assert (best.case_id, best.view.rect) == ("new", far.rect)


def test_readings_on_a_slide_that_a_rescan_replaced_are_not_searched(cohort, tmp_path):
    file = tmp_path / "slide.tiff"
    table = write_table(tmp_path / "t.csv", ("case_id", "slide", "label"), [("A", file, CARCINOMA)])
    file.write_bytes(cohort.table.with_name("C2.tiff").read_bytes())
    import_cases(tmp_path / "library", CaseSource(table))
    library = Library(tmp_path / "library")
    read(library, "A", (0, 0, 300, 300))
    file.write_bytes(cohort.table.with_name("C3.tiff").read_bytes())
    import_cases(library.root, CaseSource(table))
    assert [[view.slide_id for view in path.views] for path in archive_paths(library)] == [[2]]
    status = Engine(library).prepare()
    assert (status.searchable_cases, status.problems) == (1, [])
