"""Whether a small, pale lesion is learned from case labels: python benchmarks/small_lesion.py

Half of the slides have a lesion that is 2% of their tissue and paler than the rest. It imports them
with their labels alone, runs `shir train`, and asks about slides that the library has never seen.

- `synthetic` slides are drawn from random numbers, and the lesion is a pool of clear cells.
- A `mosaic` is made of real tcga regions of five organs, cancers among them, and no patient is in
  both the archive and the queries. Its lesion is a disc of kidney cancer, faded. A mosaic without
  the lesion has a disc of another cancer, so that the seam tells nothing.
"""

import argparse
import csv
import os
import subprocess
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
import tifffile
from figures import Figures
from PIL import Image
from sklearn.metrics import roc_auc_score

from napari_shir import Engine, Library
from napari_shir.api.managed import shir_command
from napari_shir.samples.fields import GRID_UM
from napari_shir.samples.layout import lay_out
from napari_shir.samples.patterns import FINE_FIBRE, GOBLET, SPINDLE_NUCLEUS, Pattern, Scatter
from napari_shir.samples.render import render_slide
from napari_shir.samples.stain import Dye

LESION, NONE = "Lesion", "No lesion"
SHARE = 0.02
CLEAR_CELLS = Pattern(
    Dye(0.04, 0.1),
    (Scatter(GOBLET, 15, 2.0), Scatter(FINE_FIBRE, 30, 2.0), Scatter(SPINDLE_NUCLEUS, 60, 2.0)),
    invasive=True,
    share=(SHARE, SHARE),
)
SYNTHETIC_PX = 3584, 3136
REGION_PX, MOSAIC_REGIONS, PATIENTS_A_MOSAIC = 800, (4, 5), 8
LESION_ORGAN = "kidney"
LESION_DENSITY = 0.5  # of the mosaic's mean optical density
QUERY_FOLDS = ("3", "4")

# From a seed, whether it has the lesion and whether it is a query: pixels at 1 µm/px, and a mask.
Draw = Callable[[int, bool, bool], tuple[np.ndarray, np.ndarray]]


def synthetic(
    seed: int, has_lesion: bool, is_query: bool, size_px: tuple[int, int] = SYNTHETIC_PX
) -> tuple[np.ndarray, np.ndarray]:
    pixels = np.asarray(render_slide(CLEAR_CELLS if has_lesion else None, seed, *size_px))
    shape = size_px[1] // GRID_UM, size_px[0] // GRID_UM
    if not has_lesion:
        return pixels, np.zeros(shape, bool)
    layout_random = np.random.default_rng(seed).spawn(1)[0]  # as `render_slide` has it
    return pixels, lay_out(shape, CLEAR_CELLS, layout_random).zones[CLEAR_CELLS]


def mosaics(folder: Path) -> Draw:
    with (folder / "cases.csv").open(encoding="utf-8") as stream:
        regions = list(csv.DictReader(stream))
    size, (rows, columns) = (REGION_PX, REGION_PX), MOSAIC_REGIONS
    radius = REGION_PX * (SHARE * rows * columns / np.pi) ** 0.5
    disc = np.hypot(*np.indices(size) - REGION_PX / 2) < radius

    @cache
    def read(name: str) -> np.ndarray:
        return np.asarray(Image.open(folder / name).convert("RGB").resize(size))

    @cache
    def is_cancer(name: str) -> bool:
        mask = Image.open(folder / "masks" / f"{Path(name).stem}.png")
        return (np.asarray(mask.resize(size, Image.Resampling.NEAREST))[disc] == 2).mean() > 0.7

    def draw(seed: int, has_lesion: bool, is_query: bool) -> tuple[np.ndarray, np.ndarray]:
        random = np.random.default_rng(seed)
        side = [row for row in regions if (row["fold"] in QUERY_FOLDS) == is_query]
        others = [row for row in side if row["label"] != LESION_ORGAN]
        patients = random.permutation(sorted({row["case_id"] for row in others}))
        own = [row["slide"] for row in others if row["case_id"] in patients[:PATIENTS_A_MOSAIC]]
        insets = [row["slide"] for row in side if (row["label"] == LESION_ORGAN) == has_lesion]

        def turned(name: str) -> np.ndarray:
            return np.rot90(read(name), random.integers(4))[:: random.choice((1, -1))]

        names = np.resize(random.permutation(own), MOSAIC_REGIONS)
        pixels = np.vstack([np.hstack(list(map(turned, row))) for row in names])
        inset = turned(random.choice(list(filter(is_cancer, insets))))[disc]
        if has_lesion:
            fading = LESION_DENSITY * _density(pixels[::16, ::16]) / _density(inset)
            inset = 255 * (inset / 255) ** min(1, fading)
        mask = np.zeros(pixels.shape[:2], bool)
        top, left = (random.integers(length - REGION_PX) for length in mask.shape)
        mask[top : top + REGION_PX, left : left + REGION_PX] = disc
        pixels[mask] = inset
        return pixels, mask[::GRID_UM, ::GRID_UM] & has_lesion

    return draw


def _density(pixels: np.ndarray) -> float:
    return float(-np.log((pixels + 1.0) / 256).mean())


def write_slides(folder: Path, draw: Draw, seeds: range, is_query: bool) -> None:
    """Into a folder for each label, with the mask beside a query. Those that exist are kept."""
    for seed in seeds:
        if (file := folder / (NONE, LESION)[seed % 2] / f"{seed}.tiff").exists():
            continue
        pixels, mask = draw(seed, bool(seed % 2), is_query)
        file.parent.mkdir(parents=True, exist_ok=True)
        if is_query:
            np.save(file.with_suffix(".npy"), mask)
        with tifffile.TiffWriter(file) as tiff:
            options = {"tile": (256, 256), "compression": "jpeg", "resolutionunit": "CENTIMETER"}
            tiff.write(pixels, resolution=(1e4, 1e4), subifds=1, metadata=None, **options)
            small = np.asarray(Image.fromarray(pixels).reduce(4))
            tiff.write(small, resolution=(2.5e3, 2.5e3), subfiletype=1, metadata=None, **options)


def map_and_mask(engine: Engine, file: Path) -> tuple[np.ndarray, np.ndarray]:
    """The evidence for the lesion on a query, and where the lesion is, at one size."""
    values, mask = engine.evidence_of_slide(file, LESION).values, np.load(file.with_suffix(".npy"))
    return values, np.asarray(Image.fromarray(mask).resize(values.shape[::-1]))


def measure(folder: Path, figures: Figures) -> None:
    engine, leads, shares = Engine(Library(folder / "library")), {}, {}
    for label in (LESION, NONE):
        files = sorted((folder / "queries" / label).glob("*.tiff"))
        found = [engine.recommend_slide(file).differential for file in files]
        leads[label] = [bool(own) and own[0].label == label for own in found]
        shares[label] = [sum(d.share or 0 for d in own if d.label == LESION) for own in found]
        name = f"'{label}' leads its slides' differential ({sum(leads[label])} of {len(files)})"
        figures.check(name, [np.mean(leads[label])], "≥", 0.75)
    truth = [label == LESION for label, own in shares.items() for _ in own]
    figures.note(
        "AUC of the lesion's share", [roc_auc_score(truth, np.hstack(list(shares.values())))]
    )

    areas, peaks, densities, pictures = [], [], [], []
    for file in sorted((folder / "queries" / LESION).glob("*.tiff")):
        values, mask = map_and_mask(engine, file)
        pixels = np.asarray(
            Image.fromarray(tifffile.imread(file, level=1)).resize(mask.shape[::-1])
        )
        areas.append(roc_auc_score(mask[values > 0], values[values > 0]))
        peaks.append(mask.flat[values.argmax()])
        densities.append(_density(pixels[mask]) / _density(pixels[~mask & (values > 0)]))
        levels = np.repeat(255 * values[..., None], 3, axis=2).astype(np.uint8)
        levels[mask ^ np.roll(mask, (2, 2), (0, 1))] = 255, 0, 0
        pictures.append(np.vstack([pixels, levels]))
    figures.check("the lesion's optical density over the rest's", densities, "≤", 1)
    figures.check("AUC of the map, on tissue", areas, "≥", 0.9)
    figures.note(f"the map peaks in the lesion ({sum(peaks)} of {len(peaks)})", [np.mean(peaks)])
    Image.fromarray(np.hstack(pictures)).save(folder / "maps.png")
    print(f"  The slides and their maps are in {folder / 'maps.png'}.")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=("synthetic", "mosaic"))
    parser.add_argument("folder", type=Path, help="for the slides and the library")
    parser.add_argument("--data", type=Path, default=os.environ.get("SHIR_TEST_DATA"))
    parser.add_argument("--cases", type=int, default=48)
    parser.add_argument("--queries", type=int, default=24)
    parser.add_argument("--recipe", default="default")
    arguments = parser.parse_args()
    if arguments.kind == "mosaic" and not arguments.data:
        parser.error("Mosaics need --data, a folder that holds tcga/cases.csv.")
    folder, cases = arguments.folder, arguments.cases
    draw = synthetic if arguments.kind == "synthetic" else mosaics(arguments.data / "tcga")
    write_slides(folder / "slides", draw, range(cases), is_query=False)
    write_slides(folder / "queries", draw, range(10_000, 10_000 + arguments.queries), is_query=True)
    library = folder / "library"
    subprocess.run(shir_command("import", library, folder / "slides"), check=True)
    subprocess.run(shir_command("train", library, "--recipe", arguments.recipe), check=True)
    figures = Figures(f"A pale lesion of {SHARE:.0%} ({arguments.kind}, {cases} cases)")
    figures.check("the model is in use", [bool(Library(library).state().active_model)], "≥", 1)
    if not figures.missed:
        measure(folder, figures)
    return figures.missed


if __name__ == "__main__":
    sys.exit(main())
