"""On a CUDA device: features against the CPU's, the cold step, indexing, training and a ViT-L.

    python benchmarks/gpu.py [--rehearse]

It needs no network once the default encoder has been downloaded, or SHIR_ENCODER_WEIGHTS names it.
With --rehearse and no GPU, small amounts of the same work run in torch on the CPU. That checks this
script, and says nothing about a GPU's speed or about half precision.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import napari_shir.model  # noqa: F401  (its settings must precede the import of torch)

# isort: split
import timm
import torch
from agreement import check_agreement
from cold_step import TILES, ColdSteps, note_stages
from distributed import LocalCluster
from figures import Figures, seconds
from indexing_speed import biopsies, encoder_rate, index_files
from large_slide import bench_folder, large_slide
from small_archive import TISSUE, brief_recipe, fields, small_archive, train_on_fields

from napari_shir.engine import TrainOptions
from napari_shir.model.encoders.encoder import Encoder
from napari_shir.model.runtime import interface
from napari_shir.model.runtime.devices import accelerator, device_name
from napari_shir.model.runtime.interface import Runtime, TorchRuntime, fastest_runtime

TARGET_MS = 15  # on an H100
_LARGE_NETWORK = "vit_large_patch16_224"  # as UNI is
_THREADS_A_WORKER = 2


def _vit_large(like: Encoder) -> Encoder:
    """Its weights are random, which does not change its speed."""
    card = like.card.model_copy(update={"architecture": _LARGE_NETWORK, "pooling": "class"})
    return Encoder(card, timm.create_model(_LARGE_NETWORK, num_classes=0, init_values=1e-5))


def _index(figures: Figures, runtime: Runtime, sets: dict[str, list[Path]], workers: int) -> None:
    """Index on this process's threads, and then on several processes that share the GPU."""

    def note(where: str, scheduler: str | None = None) -> None:
        for name, files in sets.items():
            done = index_files(runtime, files, scheduler)
            rate = done.tile_count / done.time_s
            figures.note(f"  {name}, {done.tile_count:,} tiles, {where}", [rate], " tiles/s")

    note(f"{runtime.threads} threads")
    if workers:
        options = {"threads_per_worker": _THREADS_A_WORKER, "dashboard_address": None}
        with LocalCluster(n_workers=workers, memory_limit=0, **options) as cluster:
            first = next(iter(sets.values()))
            index_files(runtime, first, cluster.scheduler_address)  # they load torch
            note(f"{workers} workers", cluster.scheduler_address)


def _train(figures: Figures, recipe: str) -> None:
    with tempfile.TemporaryDirectory(dir=bench_folder()) as name:
        folder, cases = Path(name), list(fields())
        time_s = seconds(lambda: train_on_fields(folder / "library", folder, cases, recipe))
    figures.note(f"Importing {len(cases)} fields and training, recipe {recipe}", [time_s], " s")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rehearse", action="store_true", help="run without a GPU")
    has_gpu = accelerator() == "cuda"
    if not parser.parse_args().rehearse and not has_gpu:
        sys.exit("torch finds no CUDA device. Install a CUDA build of torch, or give --rehearse.")
    library = small_archive()
    if not has_gpu:
        interface.FusedRuntime = lambda encoder, _, output: TorchRuntime(
            encoder, "cpu", torch.float32, output, 4
        )
    device = device_name() if has_gpu else "the CPU, as a rehearsal"
    figures = Figures(f"{TISSUE.capitalize()} tissue on {device}")
    steps, rounds = ColdSteps(library), range(15 if has_gpu else 1)
    check_agreement(figures, library, steps.model)
    times_ms = [1000 * steps.whole() for _ in rounds]
    figures.check(f"Cold step, {TILES} tiles", times_ms, "≤", TARGET_MS, " ms")
    note_stages(figures, [steps.stages() for _ in rounds])

    sets = {"Biopsies": biopsies(), "The large slide": [large_slide()]}
    if not has_gpu:
        sets = {"A field": [library.slides()[0].path]}
    sets = {name: files for name, files in sets.items() if files}
    default = steps.model.pretrained
    for name, encoder in (("The default encoder", default), ("A ViT-L", _vit_large(default))):
        runtime = fastest_runtime(encoder, library.cache_folder)
        rates = [encoder_rate(runtime, 2048 if has_gpu else 1) for _ in rounds[:3]]
        figures.note(f"{name} alone", rates, " tiles/s")
        workers = runtime.threads // _THREADS_A_WORKER if encoder is default else 0
        _index(figures, runtime, sets, workers)
    _train(figures, TrainOptions().recipe if has_gpu else brief_recipe())
    return int(has_gpu and figures.missed > 0)


if __name__ == "__main__":
    sys.exit(main())
