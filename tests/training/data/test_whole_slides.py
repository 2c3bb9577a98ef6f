from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from napari_shir import Engine, Library, View
from napari_shir.engine import TrainOptions
from napari_shir.library import CaseSource, import_cases
from napari_shir.library.paths import Conclusion
from napari_shir.samples.render import render_slide
from napari_shir.training.recipes import RECIPES

PIECE_PX, LESION_PX = 368, 260  # 5 × 5 pieces are just too wide for one view, and 2% is lesion


@cache
def piece(lesion, seed):
    return np.asarray(render_slide(lesion, seed, 736, 736))[184:552, 184:552]


def test_a_small_pale_lesion_is_learned_leads_and_lights_up_the_map(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[3] / "benchmarks")
    from small_lesion import CLEAR_CELLS, LESION, NONE, map_and_mask, write_slides

    def draw(seed, has_lesion, is_query):
        random = np.random.default_rng(seed)
        seeds = random.integers(4, size=(5, 5))
        rows = [[np.rot90(piece(None, n), random.integers(4)) for n in row] for row in seeds]
        pixels = np.vstack(list(map(np.hstack, rows)))
        mask, (y, x) = np.zeros(pixels.shape[:2], bool), random.integers(1500, size=2)
        if has_lesion:
            mask[y : y + LESION_PX, x : x + LESION_PX] = True
            lesion = piece(replace(CLEAR_CELLS, share=(1, 1)), seed)[:LESION_PX, :LESION_PX]
            pixels[mask] = lesion.reshape(-1, 3)
            assert pixels[mask].mean() > pixels[~mask].mean()
        return pixels, mask

    brief = {"epochs": 1, "min_steps": 4, "batch_size": 8, "evidence_tiles": 96}
    monkeypatch.setitem(RECIPES, "quick", RECIPES["quick"].model_copy(update=brief))
    write_slides(tmp_path / "slides", draw, range(8), is_query=False)
    write_slides(tmp_path / "queries", draw, range(100, 102), is_query=True)
    import_cases(tmp_path / "library", CaseSource(tmp_path / "slides"))
    engine = Engine(library := Library(tmp_path / "library"))
    for slide in library.slides()[::2]:  # readings that never leave low power
        views = [View(slide.id, left, 0, slide.width - left, slide.height, 2) for left in (0, 60)]
        library.paths.finish(library.paths.record(None, views, "reader-1"), Conclusion())
    assert engine.train(TrainOptions("quick")).activated

    for label in (NONE, LESION):
        (file,) = (tmp_path / "queries" / label).glob("*.tiff")
        result = engine.recommend_slide(file)
        assert result.differential[0].label == label
    values, mask = map_and_mask(engine, file)
    assert roc_auc_score(mask[values > 0], values[values > 0]) > 0.9

    levels, mask = result.attention_levels(0), np.load(file.with_suffix(".npy"))
    tile, row, column = np.unravel_index(levels.argmax(), levels.shape)
    rect = result.tiles[0][int(tile)]
    assert mask[rect.y + 112 * row :, rect.x + 112 * column :][:112, :112].any()
