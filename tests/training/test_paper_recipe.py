import numpy as np
import pytest
from PIL import Image

from cohorts import CARCINOMA
from napari_shir import Engine
from napari_shir.engine import TrainOptions
from napari_shir.library import FeatureStore, TileFeatures
from napari_shir.library.cases.archive import archive_paths
from napari_shir.library.models.store import delete_model, stored_models
from napari_shir.model.dranet.graph import view_graph
from napari_shir.model.encoders.pretrained import default_encoder
from napari_shir.model.encoders.tiles import encode_tiles
from napari_shir.model.runtime.interface import fastest_runtime
from napari_shir.model.trained import TrainedModel
from napari_shir.progress import no_progress
from napari_shir.samples import write_sample_slide
from napari_shir.slides import Rect, Tile, TileGrid
from napari_shir.training import fitting
from napari_shir.training.recipes import RECIPES
from napari_shir.training.switching import switch_to


@pytest.fixture(autouse=True)
def brief_recipe(monkeypatch):
    brief = {"epochs": 1, "min_steps": 4, "batch_size": 8, "evidence_tiles": 48}
    monkeypatch.setitem(RECIPES, "paper", RECIPES["paper"].model_copy(update=brief))


def test_each_node_is_the_encoding_of_its_own_window(untrained_library, tmp_path):
    write_sample_slide(tmp_path / "slide.tiff", CARCINOMA, 1, 400, 448)
    file = untrained_library.add_slide(tmp_path / "slide.tiff")
    runtime = fastest_runtime(default_encoder(tmp_path), tmp_path)
    tiles = [Tile(column, row) for column in range(2) for row in range(2)]
    found = encode_tiles(runtime, TileGrid(file, 1.0), tiles, exact_windows=True)
    features = np.stack([own.quadrants for own in found.values()])
    graph = view_graph(TileFeatures(tuple(found), features), True)
    assert len(graph.windows) == 9
    for window, (column, row) in zip(graph.windows, graph.positions.tolist(), strict=True):
        # The last tile of a row moves inward, and the window before it with it.
        rect = Rect(column * (file.width - 224) // 2, row * (file.height - 224) // 2, 224, 224)
        expected = runtime(file.open().read(rect, 224, 224)[None])[0].mean((0, 1), np.float32)
        np.testing.assert_allclose(window, expected, rtol=2e-3, atol=2e-3)


def test_paper_model_serves_exact_windows_and_ranks_by_hamming_distance(
    untrained_library, cohort, tmp_path
):
    library = untrained_library
    report = Engine(library).train(TrainOptions("paper", activate=True))
    model = TrainedModel.load(library.models_folder / report.model)
    assert not report.fine_tuned
    assert model.networks.dranet.view_network.gcns[0].steps[0].lin.weight.shape[1] == 1280

    stored = FeatureStore(library, model.feature_spec).read(archive_paths(library)[0].regions)
    [expected] = model.code_paths([model.code_views(stored)])
    copy = tmp_path / "copy.png"  # the same pixels, as a slide that the model has not learned from
    slide = archive_paths(library)[0].regions[0].slide
    Image.fromarray(slide.open().read(slide.bounds, slide.width, slide.height)).save(copy)
    asked = Engine(library).recommend_slide(copy, mpp=1).differential
    assert {d.label: d.share for d in asked} == pytest.approx(expected.shares, abs=1e-4)

    matches = Engine(library).recommend_slide(cohort.unseen, top=12).matches
    agreeing_bits = np.array([16 * (1 + match.score) for match in matches])
    assert len(matches) == 12
    np.testing.assert_allclose(agreeing_bits, agreeing_bits.round(), atol=0.02)

    switch_to(library, next(m for m in stored_models(library) if m.is_untrained), no_progress)
    delete_model(library, report.model)
    assert not FeatureStore(library, model.feature_spec).folder.exists()


def test_equal_codes_are_a_collapse_even_where_the_differential_is_right(
    untrained_library, monkeypatch
):
    fit_model = fitting.fit_model

    def collapsing(*arguments):
        fitted = fit_model(*arguments)
        fitted.model.networks.dranet.hash_layer.weight.data.zero_()
        return fitted

    monkeypatch.setattr(fitting, "fit_model", collapsing)
    report = Engine(untrained_library).train(TrainOptions("paper"))
    assert (report.activated, untrained_library.state().active_model) == (False, None)
    assert "collapsed" in report.reason
