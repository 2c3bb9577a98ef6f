"""Runs the DRA-Net paper's studies on a library, and prints their tables beside its figures.

Each fold's scores are kept as they arrive, so a stopped run goes on where it was.
"""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from benchmarks.studies import plots
from benchmarks.studies.catalogue import STUDIES
from benchmarks.studies.costs import stage_times_ms
from benchmarks.studies.measured import measured, other_rows
from benchmarks.studies.runner import Runner
from benchmarks.studies.tables import table

from napari_shir.errors import ShirError
from napari_shir.library import Library

TIME = "time"


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the studies that the command line names, and print their tables."""
    parser = argparse.ArgumentParser("python -m benchmarks.studies", description=__doc__)
    parser.add_argument("library", type=Path)
    parser.add_argument("studies", nargs="+", choices=[*STUDIES, TIME])
    parser.add_argument("--scale", type=float, help="µm/px; by default, the paper's or the finest")
    parser.add_argument("--annotations", type=Path, help="a folder of masks, or slide,field_label")
    parser.add_argument("--folds", type=_count, help="run only so many")
    parser.add_argument("--epochs", type=_count, help="train for at most so many")
    parser.add_argument("--out", type=Path, help="by default, studies/ in the library")
    parser.add_argument("--stored", action="store_true", help="print what is kept; train nothing")
    options = parser.parse_intermixed_args(arguments)
    try:
        library = Library(options.library, create=False)
        folder = options.out or library.root / "studies"
        runner = Runner(library, folder, options.scale, options.annotations, options.epochs)
        folder.mkdir(parents=True, exist_ok=True)
        for name in options.studies:
            figure, folds = folder / f"{name}.png", runner.folds[: options.folds]
            if name == TIME:
                _time(runner, figure)
            else:
                _study(runner, name, folds, figure, trains=not options.stored)
    except (ShirError, OSError) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit("Stopped. The same command goes on from here.")


def _study(runner: Runner, name: str, folds: Sequence[str], figure: Path, trains: bool) -> None:
    study = STUDIES[name]
    rows = [row for row in study.rows if trains and not runner.obstacle(row.variant)]
    for fold in folds:
        for row in rows:
            if not runner.stored(row.variant, fold):
                print(f"Fold {fold}: {row.name}", file=sys.stderr)
                runner.keep(row.variant, fold, runner.run(row.variant, fold))
    found = measured(runner, study.rows, folds)
    if found and study.challengers and len(found[0].results) == len(folds):
        found += other_rows(runner, study.rows, folds)[: study.challengers]
    print(table(runner, study, found), flush=True)
    if found and name in plots.OF_STUDY:
        plots.OF_STUDY[name](found, figure)


def _time(runner: Runner, figure: Path) -> None:
    times_ms = stage_times_ms(runner)
    print("### Fig. 7: the time of each stage\n\n| Stage | CPU time, ms |\n| --- | --- |")
    print(*(f"| {stage} | {ms:.2f} |" for stage, ms in times_ms.items()), sep="\n")
    print("\nThe paper, on a GPU: 460 ms to encode, and 15 for the rest, of which 2.7 to search.\n")
    plots.stage_times(times_ms, figure)


def _count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)


if __name__ == "__main__":
    main()
