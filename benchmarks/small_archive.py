"""A small library with a fine-tuned 0.5 µm/px model, for the encoder's benchmarks.

Each case is one field of four tiles: real where SHIR_TEST_DATA is set, and synthetic otherwise.
"""

import csv
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from large_slide import MPP, bench_folder
from PIL import Image

from napari_shir import Engine, Library
from napari_shir.atomic import staged
from napari_shir.engine import TrainOptions
from napari_shir.library import CaseSource, import_cases
from napari_shir.samples.patterns import LESIONS
from napari_shir.samples.render import render_slide
from napari_shir.training.recipes import RECIPES, Tuning

TISSUE = "real" if os.environ.get("SHIR_TEST_DATA") else "synthetic"
_CASES, _FIELD_PX = 48, 448
_BRIEF_TUNING = Tuning(tile_budget=96, min_steps=16, max_steps=16, cases_per_step=4)


def brief_recipe() -> str:
    """Names a recipe that fine-tunes for a moment, so that its model costs what a real one does."""
    changes = {"name": "brief", "tuning": _BRIEF_TUNING}
    RECIPES["brief"] = RECIPES["quick"].model_copy(update=changes)
    return "brief"


def small_archive() -> Library:
    """Built once, beside the large slide."""
    root = bench_folder() / f"small-archive-{TISSUE}" / "library"
    if not root.exists():
        with staged(root) as unfinished:
            train_on_fields(unfinished, root.parent, fields(), brief_recipe())
    return Library(root)


def train_on_fields(
    root: Path, field_folder: Path, fields: Iterable[tuple[str, Image.Image]], recipe: str
) -> Library:
    """A new library with a case for each label and field, and a model of them in use."""
    field_folder.mkdir(parents=True, exist_ok=True)
    with (table := field_folder / "cases.csv").open("w", newline="", encoding="utf-8") as stream:
        writer = csv.writer(stream)
        writer.writerow(("slide", "label"))
        for number, (label, field) in enumerate(fields):
            field.save(field_folder / f"{number}.png")
            writer.writerow((f"{number}.png", label))
    import_cases(root, CaseSource(table, MPP))
    Engine(library := Library(root)).train(TrainOptions(recipe, MPP, activate=True))
    return library


def fields() -> Iterator[tuple[str, Image.Image]]:
    if TISSUE == "synthetic":
        for seed in range(_CASES):
            label = list(LESIONS)[seed % len(LESIONS)]
            yield label, render_slide(LESIONS[label], seed, _FIELD_PX, _FIELD_PX)
        return
    table = Path(os.environ["SHIR_TEST_DATA"]) / "tcga" / "cases.csv"
    with table.open(newline="", encoding="utf-8") as stream:
        cases = list({row["case_id"]: row for row in csv.DictReader(stream)}.values())
    for number in range(_CASES):
        row = cases[number * len(cases) // _CASES]
        side = _FIELD_PX * MPP / float(row["mpp"])
        image = Image.open(table.parent / row["slide"]).convert("RGB")
        yield row["label"], image.resize((_FIELD_PX, _FIELD_PX), box=(0, 0, side, side))
