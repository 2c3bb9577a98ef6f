"""A table's folds as separate libraries, each with the model that `shir evaluate` fitted for it."""

import csv
import json
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from napari_shir import Engine, Library
from napari_shir.api.managed import shir_command
from napari_shir.library.models.store import put_in_use, stored_model
from napari_shir.library.sites import site_column
from napari_shir.metrics.retrieval import average, interval, resample_patients

Row = dict[str, str]
_METRICS = ("P@5", "P@5 by label", "MAP", "MRR", "R@5", "top-1", "top-3", "ECE")
_FEW_PATCHES = ("--sampled-patches", 16, "--kept-patches", 8)  # an OCELOT region has 16 tiles


@dataclass(frozen=True)
class Fold:
    """An engine over one fold's archive, with the table's rows for that archive and its queries."""

    engine: Engine
    archive: list[Row]
    queries: list[Row]
    query_table: Path


def shir(*arguments: object) -> str:
    """Run the `shir` command, and return what it prints."""
    return subprocess.check_output(shir_command(*arguments), text=True)


def read_rows(table: Path) -> list[Row]:
    """Read a case table, with each slide's path made absolute."""
    with table.open(newline="", encoding="utf-8") as file:
        return [row | {"slide": str(table.parent / row["slide"])} for row in csv.DictReader(file)]


def patient(row: Row) -> str:
    """Return a row's patient, which is its case if the table names none."""
    return row.get("patient_id") or row["case_id"]


def evaluated(table: Path, folder: Path, recipe: str) -> dict:
    """Return the results of `shir evaluate`, running it unless the folder holds them already."""
    results = folder / "evaluation"
    if not results.exists():
        shir("import", folder / "library", table)
        options = ["--recipe", recipe, "--out", results, "--keep-models", *_FEW_PATCHES]
        if site_column(Library(folder / "library").cases()):
            options.append("--site-folds")
        shir("evaluate", folder / "library", *options)
    return json.loads((results / "results.json").read_bytes())


def folds(table: Path, folder: Path) -> Iterator[Fold]:
    """Build a library for each fold in turn, with that fold's model in use."""
    rows = read_rows(table)
    for number, name in enumerate(sorted({row["fold"] for row in rows}), 1):
        root = folder / f"fold-{number}"
        queries = [row for row in rows if row["fold"] == name]
        archive = [row for row in rows if row["fold"] != name]
        shutil.rmtree(root, ignore_errors=True)
        shir("import", root, _write(root / "archive.csv", archive))
        library, model = Library(root), folder / "evaluation" / "models" / f"fold-{number}"
        shutil.copytree(model, library.models_folder / model.name)
        put_in_use(library, stored_model(library, model.name))
        yield Fold(Engine(library), archive, queries, _write(root / "queries.csv", queries))


def show(name: str, values: Sequence[tuple[str, float]]) -> None:
    """Print a mean with its interval. `values` pairs each query's patient with its score."""
    patients, scores = zip(*values, strict=True)
    low, high = interval(average(name, np.array(scores, float), resample_patients(patients)))
    print(
        f"  {name}: {np.mean(scores):.3f} ({low:.3f} to {high:.3f}), n = {len(scores)}", flush=True
    )


def show_figures(result: dict, title: str = "") -> None:
    """Print an evaluation's figures, and then those across sites and with the organ known."""
    for method, figures in result["methods"].items():
        for metric in _METRICS:
            low, high = result["intervals"][method][metric]
            print(f"  {title}{method} {metric}: {figures[metric]:.3f} ({low:.3f} to {high:.3f})")
    for metric in _METRICS[:2]:
        low, high = result["gain_over_probe"][metric]
        print(f"  {title}{metric} over the probe: {low:+.3f} to {high:+.3f}")
    for key in ("across_sites", "organ_known"):
        if result[key] and result[key]["methods"] != result["methods"]:
            show_figures(result[key], f"{title}{key}: ")


def _write(file: Path, rows: list[Row]) -> Path:
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("w", newline="", encoding="utf-8") as stream:
        fields = [name for name in rows[0] if name != "report_file"]
        writer = csv.DictWriter(stream, fields, extrasaction="ignore")
        writer.writeheader()
        writer.writerows(rows)
    return file
