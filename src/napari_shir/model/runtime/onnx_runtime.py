"""Running an encoder in ONNX Runtime, on a CPU, where it has no fused kernels."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

from napari_shir.atomic import staged
from napari_shir.errors import ModelError
from napari_shir.library.embeddings.features import Quadrants
from napari_shir.model.encoders.encoder import Encoder, Output, blank_tiles
from napari_shir.model.runtime.agreement import agrees, keeps_differences
from napari_shir.model.runtime.fused.jit import has_byte_products
from napari_shir.model.runtime.torch_runtime import THREADS, OneOutput
from napari_shir.slides import Pixels
from napari_shir.system.permissions import require_readable

_OPSET = 20
_INT8_SUFFIX = "-int8-v1.onnx"


class OnnxRuntime:
    """Runs an exported encoder, one tile on each core, so that it stays in that core's cache."""

    device = "cpu"
    batch_size = 1
    threads = THREADS

    def __init__(self, encoder: Encoder, file: Path) -> None:
        import onnxruntime

        self.encoder, self.is_in_8_bits = encoder, file.name.endswith(_INT8_SUFFIX)
        onnxruntime.disable_telemetry_events()  # Windows' own channel ignores the variable
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        try:
            self._session = onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's errors share no other base
            require_readable(file)
            message = f"{file} is damaged. Run `shir check`, which makes it anew."
            raise ModelError(message) from error

    def __call__(self, tiles: Pixels) -> Quadrants:
        """Encode a batch of tiles into the features of their quadrants."""
        outputs = [self._session.run(None, {"tile": tile[None]})[0] for tile in tiles]
        return np.concatenate(outputs).astype(np.float16)


def exported_runtime(
    encoder: Encoder, cache_folder: Path, output: Output = "forward", tries_integers: bool = False
) -> OnnxRuntime:
    """Run an encoder's export, making it the first time: in 8 bits if that keeps its features."""
    plain, integers = export_files(encoder, cache_folder, output)
    if not plain.exists():
        _export(OneOutput(encoder, output), plain)
    if tries_integers and not integers.exists():
        from napari_shir.model.runtime.onnx_int8 import write_int8  # onnx is slow to import

        OnnxRuntime(encoder, plain)  # says so if the file is damaged
        with staged(integers) as path:
            write_int8(plain, path)
            if not keeps_differences(OnnxRuntime(encoder, path), encoder, output):
                path.write_bytes(b"")  # so that it is not tried again
    return OnnxRuntime(encoder, integers if tries_integers and integers.stat().st_size else plain)


def export_files(encoder: Encoder, cache_folder: Path, output: Output) -> tuple[Path, Path]:
    """Return where an encoder's exports are kept: in single precision, and in 8 bits."""
    stem = f"encoder-{encoder.digest}-{output}"
    return cache_folder / f"{stem}.onnx", cache_folder / f"{stem}{_INT8_SUFFIX}"


def _export(network: OneOutput, file: Path) -> None:
    with staged(file) as path, warnings.catch_warnings():
        # The tracing exporter is deprecated, but takes a quarter of the time of its successor.
        warnings.simplefilter("ignore")
        register = torch.onnx.register_custom_op_symbolic  # type: ignore[attr-defined]
        register("aten::_upsample_bicubic2d_aa", _resize, _OPSET)
        torch.onnx.export(
            network,
            (blank_tiles(1),),
            str(path),
            input_names=["tile"],
            opset_version=_OPSET,
            dynamo=False,
        )


def _resize(graph: Any, images: Any, size: Any, *_options: Any) -> Any:
    """Write torch's smoothed bicubic resize in ONNX. Tiles and position embeddings need it."""
    absent = graph.op("Constant", value_t=torch.empty(0))
    first_two = graph.op("Constant", value_t=torch.tensor([0, 1]))
    batch_and_channels = graph.op("Gather", graph.op("Shape", images), first_two)
    return graph.op(
        "Resize",
        images,
        absent,
        absent,
        graph.op("Concat", batch_and_channels, size, axis_i=0),
        mode_s="cubic",
        antialias_i=1,
        cubic_coeff_a_f=-0.5,
        exclude_outside_i=1,
    )


def damaged_exports(encoder: Encoder, cache_folder: Path, output: Output) -> Iterator[Path]:
    """Find the cached exports that do not load, or that disagree with torch."""
    plain, integers = export_files(encoder, cache_folder, output)
    checks = [(plain, agrees)] if plain.exists() else []
    if has_byte_products() and integers.exists() and integers.stat().st_size:
        checks.append((integers, keeps_differences))
    for file, check in checks:
        try:
            is_sound = check(OnnxRuntime(encoder, file), encoder, output)
        except PermissionError:
            raise
        except Exception:  # ONNX Runtime's errors share no other base
            is_sound = False
        if not is_sound:
            yield file
