"""Each way to run an encoder on this processor, against ONNX Runtime in single precision.

    python benchmarks/runtimes.py

The fused kernels are timed in every instruction set that the processor has, while ONNX Runtime
always uses the best one.
"""

import sys
from concurrent.futures import ThreadPoolExecutor

import napari_shir.model  # noqa: F401  (its settings must precede the import of torch)

# isort: split
import numpy as np
from agreement import check_tiles
from figures import Figures, seconds
from large_slide import bench_folder
from small_archive import TISSUE, fields

from napari_shir.model.encoders.encoder import Encoder
from napari_shir.model.encoders.pretrained import default_encoder, fetch_encoder
from napari_shir.model.runtime.fused.jit import has_byte_products, usable_processors
from napari_shir.model.runtime.fused.network import FusedRuntime
from napari_shir.model.runtime.interface import Runtime
from napari_shir.model.runtime.onnx_runtime import exported_runtime
from napari_shir.slides import TILE_PX, Pixels

SMALL_TRANSFORMERS = ("vit_small_patch14_dinov2.lvd142m", "facebook/dinov2-small")
ROUNDS, TRANSFORMER_TARGET = 5, 1.8


def _compare(encoder: Encoder, others: dict[str, Runtime], tiles: Pixels, target: float) -> int:
    figures = Figures(f"{encoder.card.name}, on {len(tiles)} tiles of {TISSUE} tissue")
    plain = exported_runtime(encoder, bench_folder() / "encoder")
    runtimes, features = [plain, *others.values()], {}
    with ThreadPoolExecutor(plain.threads) as pool:

        def encode(runtime: Runtime) -> None:
            features[runtime] = np.concatenate(list(pool.map(runtime, tiles[:, None])))

        # In turns, so that all meet the same machine.
        rounds = [[seconds(lambda r=r: encode(r)) for r in runtimes] for _ in range(ROUNDS)]
    plain_s, *others_s = np.transpose(rounds)
    figures.note("ONNX Runtime, single precision", (1000 * plain_s).tolist(), " ms")
    for (name, runtime), own_s in zip(others.items(), others_s, strict=True):
        figures.note(name, (1000 * own_s).tolist(), " ms")
        figures.check("  Faster", (plain_s / own_s).tolist(), "≥", target, "×")
        check_tiles(figures, encoder, features[plain], features[runtime])
    return figures.missed


def main() -> int:
    tiles = np.stack([np.asarray(field.resize((TILE_PX, TILE_PX))) for _, field in fields()])
    encoder = default_encoder(folder := bench_folder() / "encoder")
    fused = {f"Fused kernels, {p.name}": FusedRuntime(encoder, p) for p in usable_processors()}
    missed = _compare(encoder, fused, tiles, 1)
    if not has_byte_products():
        print("\nThis processor has no VNNI, so transformers run in single precision.")
        return int(missed > 0)
    for encoder in map(fetch_encoder, SMALL_TRANSFORMERS):
        chosen = {"In 8 bits": exported_runtime(encoder, folder, tries_integers=True)}
        missed += _compare(encoder, chosen, tiles, TRANSFORMER_TARGET)
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main())
