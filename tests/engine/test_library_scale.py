"""A library's scale suits most of its slides, and those that are too coarse are named."""

import pytest
from PIL import Image

from cohorts import CARCINOMA, SLIDE_PX
from napari_shir import Engine, Library, SearchOptions, View
from napari_shir.engine import TrainOptions
from napari_shir.library import CaseSource, import_cases
from napari_shir.library.embeddings.tissue_store import tissue_stores
from napari_shir.model.trained import TrainedModel
from napari_shir.slides.scale import default_scale, finest_scale
from napari_shir.training.recipes import RECIPES
from napari_shir.upkeep import check_library
from reporting import write_table


def add(root, *slides):
    """Each is a case's id with the µm/px of a new pink field."""
    rows = []
    for case_id, mpp in slides:
        number = len(list(root.parent.glob("*.png")))
        file = root.parent / f"field{number}.png"
        Image.new("RGB", (224, 224), (200, 80 + number, 170)).save(file)
        rows.append((case_id, file, CARCINOMA, mpp))
    table = write_table(root.parent / "t.csv", ("case_id", "slide", "label", "mpp"), rows)
    import_cases(root, CaseSource(table))
    return Library(root)


@pytest.mark.parametrize(
    ("mpps", "current", "expected"),
    [
        ([0.5] * 12 + [2.5], None, 0.5),
        ([0.5] * 2 + [2.5], None, 0.5),
        ([0.5] * 12 + [1, 1, 2.5], None, 0.5),
        ([1] * 12 + [0.5, 2.5], None, 1),
        ([2] * 12 + [0.5] * 3, None, 2),
        ([0.5] * 6 + [2] * 6, None, 2),
        ([0.5] * 6 + [2] * 5, 0.5, 0.5),
        ([0.5] * 6 + [2] * 7, 0.5, 2),
        ([0.5] * 7 + [2] * 3, 2, 2),
        ([0.5] * 12 + [2.5], 2, 0.5),
    ],
)
def test_scale_suits_most_slides_and_stays_until_it_is_clearly_wrong(mpps, current, expected):
    assert default_scale(mpps, current) == expected


@pytest.mark.parametrize(("others", "expected"), [([], 0.25), ([2.5], 0.25), ([0.5] * 3, 0.5)])
def test_finest_scale_is_used_only_where_nearly_every_slide_has_it(others, expected):
    assert finest_scale([0.25] * 12 + others, 0.5) == expected


@pytest.mark.parametrize(
    ("first", "odd", "expected"), [([0.5] * 4, [2.5] * 3, 1), ([0.5] * 3 + [2] * 2, [0.5], 2)]
)
def test_few_odd_slides_do_not_change_an_indexed_librarys_scale(tmp_path, first, odd, expected):
    library = add(tmp_path / "library", *enumerate(first))
    Engine(library).index()
    add(library.root, *enumerate(odd, 10))
    Engine(library).index()
    assert [store.current().scale for store in tissue_stores(library)] == [expected]


def test_coarse_slides_are_named_with_their_cases_and_change_no_answer(untrained_library):
    library, engine = untrained_library, Engine(untrained_library)
    query = [View(library.case("C2").slide_ids[0], 0, 0, SLIDE_PX, SLIDE_PX)]
    methods = [SearchOptions(), SearchOptions("patches", sampled_patches=1, kept_patches=1)]

    def scores():
        answers = {o.method: engine.recommend(query, 20, options=o).matches for o in methods}
        return {(method, m.case_id): m.score for method, own in answers.items() for m in own}

    before = scores()
    add(library.root, ("alone", 2.5), ("C3", 2.5))

    report = engine.index()
    assert report.encoded_tiles == 0
    alone, beside = report.problems
    assert alone.startswith("field0.png is too coarse")
    assert alone.endswith("Case alone has no finer slide, so no search by image finds it.")
    assert beside.endswith("Case C3 is searched without it.")
    assert Engine(library).prepare().problems == report.problems
    checked = check_library(library.root)
    assert (checked.sound, sorted(checked.notes)) == (True, report.problems)
    assert scores() == pytest.approx(before, abs=1e-5)


def test_coarse_slide_coarsens_neither_a_model_nor_its_evidence(untrained_library, monkeypatch):
    brief = {"epochs": 1, "min_steps": 10, "evidence_tiles": 60, "probe_tiles": 48}
    monkeypatch.setitem(RECIPES, "quick", RECIPES["quick"].model_copy(update=brief))
    library = add(untrained_library.root, ("alone", 2.5))

    def trained(scale):
        report = Engine(library).train(TrainOptions("quick", scale))
        return report, TrainedModel.load(library.models_folder / report.model).card

    report, card = trained(None)
    assert (card.scale, report.cases) == (1, 12)
    assert "Case alone has no finer slide" in report.problems[0]
    report, card = trained(2)
    assert (card.evidence_scale, report.cases) == (1, 13)
