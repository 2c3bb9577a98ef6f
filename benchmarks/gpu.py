"""On a CUDA device: the features against the CPU's, the cold step, and indexing.

    python benchmarks/gpu.py [--rehearse]

With --rehearse and no GPU, the same batching runs on the CPU in single precision. That checks this
script, and says nothing about a GPU's speed or about half precision.
"""

import argparse
import sys

import napari_shir.model  # noqa: F401  (its settings must precede the import of torch)

# isort: split
import torch
from agreement import check_agreement
from cold_step import TILES, ColdSteps, note_stages
from figures import Figures
from indexing_speed import measure_indexing
from small_archive import TISSUE, small_archive

from napari_shir.model.runtime import interface

TARGET_MS = 30  # on an H100


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rehearse", action="store_true", help="run without a GPU")
    has_gpu = torch.cuda.is_available()
    if not parser.parse_args().rehearse and not has_gpu:
        sys.exit("torch finds no CUDA device. Install a CUDA build of torch, or give --rehearse.")
    library = small_archive()
    if not has_gpu:
        interface.FusedRuntime = interface.OnnxRuntime = lambda encoder, _, output: (
            interface.TorchRuntime(encoder, "cpu", torch.float32, output)
        )
    device = interface.device_name() if has_gpu else "the CPU, as a rehearsal"
    figures = Figures(f"{TISSUE.capitalize()} tissue on {device}")
    steps, rounds = ColdSteps(library), range(15 if has_gpu else 1)
    check_agreement(figures, library, steps.model)
    times_ms = [1000 * steps.whole() for _ in rounds]
    figures.check(f"Cold step, {TILES} tiles", times_ms, "≤", TARGET_MS, " ms")
    note_stages(figures, [steps.stages() for _ in rounds])
    figures.note("Indexing's share of the bare encoder's speed", measure_indexing(figures), "%")
    return int(has_gpu and figures.missed > 0)


if __name__ == "__main__":
    sys.exit(main())
