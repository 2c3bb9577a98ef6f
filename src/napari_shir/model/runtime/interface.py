"""What every runtime offers, and which of them is the fastest on this machine."""

from contextlib import suppress
from pathlib import Path
from typing import Protocol

import torch

from napari_shir.errors import ModelError
from napari_shir.library.embeddings.features import Quadrants
from napari_shir.model.encoders.encoder import Encoder, Output
from napari_shir.model.runtime.agreement import agrees
from napari_shir.model.runtime.devices import accelerator, note_unused
from napari_shir.model.runtime.fused.jit import has_byte_products, usable_processors
from napari_shir.model.runtime.fused.network import FusedRuntime
from napari_shir.model.runtime.onnx_runtime import OnnxRuntime, exported_runtime
from napari_shir.model.runtime.torch_runtime import TorchRuntime
from napari_shir.slides import Pixels

# Larger encoders run in torch, which is as fast on their wide layers. ONNX Runtime would hold a
# copy of the weights for each output, and one of its files cannot exceed 2 GiB.
MOST_EXPORTED_BYTES = 2**30
LEAST_INT8_BYTES = 2**25  # a smaller transformer spends too little of its time in products
_CPU_BATCH = 4  # larger ones are no faster, and keep a reader's view waiting


class Runtime(Protocol):
    """Runs an encoder. It is fastest when `threads` threads each give it `batch_size` tiles."""

    encoder: Encoder
    device: str
    batch_size: int
    threads: int

    def __call__(self, tiles: Pixels) -> Quadrants:
        """batch × 224 × 224 × RGB → batch × rows × columns × channels."""


class NoRuntime:
    """Stands in where features were made elsewhere, so that `encode_tiles` only reads them."""

    device, batch_size, threads = "cpu", 1024, 1

    def __init__(self, encoder: Encoder) -> None:
        self.encoder = encoder

    def __call__(self, tiles: Pixels) -> Quadrants:
        """Refuse, since there is no network to run."""
        raise ModelError(f"The library has {self.encoder.card.name}, and cannot encode pixels.")


def fastest_runtime(
    encoder: Encoder, cache_folder: Path, output: Output = "forward", allows_8_bits: bool = True
) -> Runtime:
    """Choose torch on a GPU. On a CPU, try the fused kernels, then ONNX Runtime, then torch."""
    if encoder.card.imported:
        return NoRuntime(encoder)
    if (device := accelerator()) and (runtime := _on_accelerator(encoder, device, output)):
        return runtime
    # Arguments can change an EfficientNet's layers to ones that have no kernel here.
    if encoder.is_tunable and not encoder.card.arguments and (processors := usable_processors()):
        return FusedRuntime(encoder, processors[0], output)
    if encoder.size_bytes <= MOST_EXPORTED_BYTES:
        is_slow_transformer = encoder.needs_whole_tiles and encoder.size_bytes >= LEAST_INT8_BYTES
        tries_integers = allows_8_bits and is_slow_transformer and has_byte_products()
        with suppress(torch.onnx.OnnxExporterError):  # it has a layer that ONNX lacks
            return exported_runtime(encoder, cache_folder, output, tries_integers)
    return TorchRuntime(encoder, "cpu", torch.float32, output, _CPU_BATCH)


def is_in_8_bits(runtime: Runtime) -> bool:
    """Say whether a runtime's features are coarser than half precision."""
    return isinstance(runtime, OnnxRuntime) and runtime.is_in_8_bits


def _on_accelerator(encoder: Encoder, device: str, output: Output) -> Runtime | None:
    """Return the GPU's runtime, unless it is Apple's and differs from the CPU for this encoder."""
    if device == "cuda":
        return TorchRuntime(encoder, device, torch.float16, output)
    try:
        runtime = TorchRuntime(encoder, device, torch.float16, output)
        if agrees(runtime, encoder, output):
            return runtime
        note_unused(device, f"its results for {encoder.card.name} differ from the CPU's.")
    except (RuntimeError, ModelError) as error:  # MPS lacks some layers
        note_unused(device, str(error).partition("\n")[0])
    return None
