import numpy as np
import pytest
from PIL import Image

from napari_shir.errors import LibraryError
from napari_shir.library import FeatureSpec, FeatureStore, Library
from napari_shir.library.embeddings.features import write_pack
from napari_shir.model.dranet.graph import view_graph
from napari_shir.progress import no_progress
from napari_shir.slides import Rect, Region, SlideFile, describe_slide
from napari_shir.training.data import batches
from napari_shir.training.data.batches import GraphCache, ViewCrop, balanced_weights, draw_crops
from napari_shir.training.data.examples import Example, StoredView
from napari_shir.training.data.sampling import CaseRegions, TileSampler
from napari_shir.training.recipes import RECIPES
from napari_shir.training.scale_probe import choose_scale
from napari_shir.training.tuning import variants
from tensors import case, random_view

RECIPE = RECIPES["default"]


class Contrast:
    """Stands in for an encoder: a tile's contrast between neighbouring pixels."""

    threads = 1

    def __call__(self, tiles):
        steps = np.abs(np.diff(tiles.astype(np.float32), axis=2)).mean((1, 2)).round()
        return np.tile(steps[:, None, None], (1, 2, 2, 5))


def striped_cases(folder, period_px):
    """At 0.5 µm/px. One label has stripes, which a coarse scale averages away if they are fine."""
    cases = []
    for number in range(12):
        pixels = np.full((700, 700, 3), (180, 100 + number, 170), np.int16)
        if number % 2:
            pixels += np.where(np.arange(700) % period_px < period_px / 2, 40, -40)[:, None]
        Image.fromarray(pixels.astype(np.uint8)).save(file := folder / f"{number}.png")
        slide = describe_slide(file, 0.5)
        cases.append(
            CaseRegions(case(str(number), "ab"[number % 2]), [Region(slide, slide.bounds)])
        )
    return cases


def test_probe_finds_the_only_scale_at_which_the_labels_differ(tmp_path):
    assert choose_scale(striped_cases(tmp_path, 2), Contrast(), RECIPE, no_progress) == 0.5


def test_probe_takes_the_middle_one_of_equally_good_scales(tmp_path):
    assert choose_scale(striped_cases(tmp_path, 16), Contrast(), RECIPE, no_progress) == 1


def test_sample_stays_within_its_budget(tmp_path):
    sampler = TileSampler(scale=0.5, budget=24, most_a_case=16, seed=0, threads=2)
    taken = sampler.take(striped_cases(tmp_path, 2), lambda t, _: len(t), "", no_progress)
    assert [own.kept for own in taken] == [4] * 6


def test_half_of_a_cases_sample_is_from_its_suspect_fields(tmp_path):
    pixels = np.full((700, 700, 3), (180, 100, 170), np.uint8)
    pixels[:224, :448, 1] = 130
    Image.fromarray(pixels).save(tmp_path / "slide.png")
    slide = describe_slide(tmp_path / "slide.png", 1)
    suspect, rest = Region(slide, Rect(0, 0, 448, 224)), Region(slide, Rect(0, 224, 700, 476))
    own = CaseRegions(case("one", "a"), [suspect, rest], telling=[suspect], are_suspects=True)
    [found] = TileSampler(1, 4, 4, 0, 1).take([own], lambda t, _: t[:, 0, 0, 1], "", no_progress)
    assert (found.kept.tolist(), found.suspect_tiles) == ([130, 130, 100, 100], 2)


def test_every_label_is_drawn_equally_often():
    targets = np.eye(2, dtype=np.float32)[[0] * 9 + [1]]
    assert balanced_weights(targets) @ targets == pytest.approx([0.5, 0.5])


def stored_example(library, views):
    """One path of these views, each on a slide of its own."""
    store, stored = FeatureStore(library, FeatureSpec("made-up", 1)), []
    with store.writing():
        for number, view in enumerate(views):
            slide = SlideFile(library.root / "absent.tiff", str(number), 2000, 2000, 1.0)
            region = Region(slide, slide.bounds)
            rows = {
                (slide.content_key, t): q for t, q in zip(view.tiles, view.quadrants, strict=True)
            }
            store.add(write_pack(store.folder, store.spec, rows, {region.key: list(view.tiles)}))
            stored.append(StoredView(region, len(view.tiles), len(view_graph(view).windows)))
    return Example(case("one", "a"), [stored], store)


def test_steps_see_prefixes_shuffles_and_whole_paths():
    path = [StoredView(None, 1, 1) for _ in range(3)]
    parts = draw_crops([path] * 200, RECIPE, np.random.default_rng(0))
    seen = {tuple(path.index(cut.view) for cut in part) for part in parts}
    assert seen >= {(0,), (0, 1), (0, 1, 2), (2,), (2, 0)}


def test_step_is_bounded_however_long_the_path(tmp_path):
    random, cache = np.random.default_rng(0), GraphCache()
    example = stored_example(Library(tmp_path), [random_view(random, 8, 8)])
    parts = (draw_crops([example.views * 500], RECIPE, random)[0] for _ in range(30))
    sizes = [sum(len(graph.windows) for graph in cache.graphs(example, part)) for part in parts]
    assert 0 < min(sizes) <= max(sizes) <= RECIPE.nodes_per_path


def test_graphs_that_outgrow_the_cache_are_read_again_and_are_the_same(tmp_path, monkeypatch):
    random = np.random.default_rng(0)
    views = [random_view(random, 3, 2) for _ in range(4)]
    example, graphs = stored_example(Library(tmp_path), views), list(map(view_graph, views))
    monkeypatch.setattr(batches, "GRAPH_CACHE_BYTES", 2 * graphs[0].windows.nbytes)
    cache, crops = GraphCache(), [ViewCrop(view, None, 8) for view in example.views]
    for _ in range(2):
        found = cache.graphs(example, crops)
        assert [g.windows.tolist() for g in found] == [g.windows.tolist() for g in graphs]
    example.store.clear()
    assert len(cache.graphs(example, crops[:2])) == 2  # the last two that were read
    with pytest.raises(LibraryError):
        cache.graphs(example, crops[2:])


def test_variants_are_the_eight_orientations_and_keep_glass_white():
    tile = np.full((1, 224, 224, 3), 255, np.uint8)
    tile[0, 10, 50] = (120, 60, 150)
    found = variants(tile, np.random.default_rng(0))
    assert len({int(variant[0].sum(2).argmin()) for variant in found}) == 8
    assert {int((variant < 255).any(-1).sum()) for variant in found} == {1}
    assert len({variant.min((0, 1, 2)).tobytes() for variant in found}) == 5
