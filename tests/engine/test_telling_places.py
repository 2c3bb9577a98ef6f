"""The place that shows a case's diagnosis, on a slide of normal tissue, tumour and glass."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from shapely import box

from cohorts import CARCINOMA, NORMAL, SLIDE_PX
from napari_shir import Engine, ShirError, View
from napari_shir.library import CaseSource, Conclusion, import_cases
from napari_shir.library.embeddings.tissue_store import TissueStore
from napari_shir.model.heads.tile_scorer import TileScorer
from napari_shir.model.trained import TrainedModel, load_model
from napari_shir.paths import Mark, Outline, Purpose
from napari_shir.search.archive_index import ArchiveIndex
from napari_shir.slides import Rect, open_slide

TUMOUR = Rect(2 * SLIDE_PX, 0, SLIDE_PX, SLIDE_PX)


@pytest.fixture
def add_mixed_case(cohort, tmp_path):
    """From the left: two fields of normal tissue, one of carcinoma, and glass."""

    def add(library):
        slides = [open_slide(cohort.table.with_name(f"{name}.tiff")) for name in ("N0", "N1")]
        slides.append(open_slide(cohort.unseen))
        parts = [x.read(Rect(0, 0, SLIDE_PX, SLIDE_PX), SLIDE_PX, SLIDE_PX) for x in slides]
        pixels = np.hstack([*parts, np.full_like(parts[0], 243)])
        Image.fromarray(pixels).save(tmp_path / "mixed.png")
        table = tmp_path / "more.csv"
        table.write_text(f"case_id,slide,label,mpp\nM,mixed.png,{CARCINOMA};{NORMAL},1")
        import_cases(library.root, CaseSource(table))
        return Engine(library)

    return add


@pytest.fixture
def scoring_library(trained_library, monkeypatch):
    """Its model has a tile scorer, for which the cohort is too small to train one."""
    library = trained_library
    model = load_model(library, library.state().active_model)
    index = ArchiveIndex(library, TissueStore(library, model.pretrained.digest).current())
    index.sync()
    tumour, normal = (sum(index.sample_of(f"{x}{n}").mean(0) for n in range(6)) for x in "CN")
    weight, axes = np.stack([tumour - normal, normal - tumour], 1), index.projection.axes
    offset = -index.projection.centre @ axes
    scorer = TileScorer((CARCINOMA, NORMAL), axes, offset, weight, np.zeros(2, np.float32))
    monkeypatch.setattr(TrainedModel, "load", lambda folder: replace(model, scorer=scorer))
    return library


def place_of(engine, case_id, label=None):
    (place,) = engine.telling_places([case_id], label).places
    return place


@pytest.mark.parametrize(("kind", "basis"), [("scoring", "model"), ("untrained", "peers")])
def test_each_diagnosis_of_a_case_is_shown_by_its_own_tissue(request, add_mixed_case, kind, basis):
    engine = add_mixed_case(request.getfixturevalue(f"{kind}_library"))
    engine.library.label_list.rename(CARCINOMA, "Tumour")
    tumour, normal = (place_of(engine, "M", label) for label in ("tumour", NORMAL))
    assert (tumour.label, tumour.basis) == ("Tumour", basis)
    assert tumour.view.rect.intersection(TUMOUR) == tumour.view.rect
    assert normal.view.rect.right <= TUMOUR.x

    # Of an outline that is too large for a picture, the best part is shown.
    outline = Outline(box(0, 0, 4 * SLIDE_PX, SLIDE_PX), "Tumour")
    engine.library.outlines.change(tumour.view.slide_id, [outline])
    outlined = place_of(engine, "M", "Tumour")
    assert (outlined.view, outlined.basis) == (tumour.view, "outline")


def test_a_readers_mark_comes_first_but_only_for_that_diagnosis(untrained_library):
    library, engine = untrained_library, Engine(untrained_library)
    (slide_id,) = library.case("C2").slide_ids

    def star(x, label=None, diagnosis=None, blinded=False):
        view = View(slide_id, x, 0, 100, 100)
        path_id = library.paths.record(None, [view], f"r{x}", {view: Mark(True, label)}, blinded)
        if diagnosis:
            library.paths.finish(path_id, Conclusion((diagnosis,), Purpose.TEACHING))
        place = place_of(engine, "C2")
        return place.view.x if place.basis == "star" else place.basis

    assert star(1, label=NORMAL) == star(2, diagnosis=NORMAL) == star(3, blinded=True) == "peers"
    assert star(4) == 4
    library.outlines.change(slide_id, [Outline(box(50, 60, 250, 200), CARCINOMA)])
    assert place_of(engine, "C2").view == View(slide_id, 50, 60, 200, 140)
    assert star(5, label=CARCINOMA) == 5


def test_a_lone_diagnosis_gets_typical_tissue_and_a_bad_request_a_reason(untrained_library):
    library, engine = untrained_library, Engine(untrained_library)
    for case_id in ("C0", "C1"):  # they are one patient
        library.set_case_labels(case_id, ["Rare"])
    library.set_case_labels("N0", [])
    assert [x.basis for x in engine.telling_places(["C0", "N1"]).places] == ["typical", "peers"]
    for case_ids, label, reason in (
        (["X"], None, "no case X"),
        (["N0"], None, "no diagnosis"),
        (["N1"], "Rare", "no label Rare"),
        (["N1"] * 33, None, "at most 32"),
    ):
        with pytest.raises(ShirError, match=reason):
            engine.telling_places(case_ids, label)
