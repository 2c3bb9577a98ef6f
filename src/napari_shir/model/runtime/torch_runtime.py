"""Running an encoder in torch, which is the fastest way on a GPU and suits large encoders."""

import copy
import threading

import numpy as np
import torch
from dask.system import CPU_COUNT

from napari_shir.errors import ModelError
from napari_shir.library.embeddings.features import Quadrants
from napari_shir.model.encoders.encoder import Encoder, Output, blank_tiles
from napari_shir.slides import Pixels

THREADS = min(CPU_COUNT, 16)  # that feed a runtime of any kind
_DEVICE_BATCH = 64  # the most tiles that a view has
_BATCH_STEP = 16
_NO_MEMORY = (
    "The GPU has too little free memory to encode one tile. Close other programs that use it, or "
    "set CUDA_VISIBLE_DEVICES=-1 to use the CPU."
)


class TorchRuntime:
    """Runs an encoder in torch, one batch at a time, while other threads decode the next."""

    threads = THREADS

    def __init__(
        self,
        encoder: Encoder,
        device: str,
        dtype: torch.dtype,
        output: Output = "forward",
        batch_size: int = _DEVICE_BATCH,
    ) -> None:
        self.encoder, self.device, self.batch_size = encoder, device, batch_size
        self._output, self._lock = output, threading.Lock()
        self._host_batch = blank_tiles(self.batch_size)
        if device == "cuda":
            self._host_batch = self._host_batch.pin_memory()
        self._load(dtype)

    def __call__(self, tiles: Pixels) -> Quadrants:
        """Encode a batch of tiles into the features of their quadrants."""
        parts, done = [], 0
        with self._lock:
            while done < len(tiles):
                if (part := self._try_batch(tiles[done : done + self.batch_size])) is not None:
                    parts.append(part)
                    done += len(part)
        return np.concatenate(parts)

    def _try_batch(self, tiles: Pixels) -> Quadrants | None:
        """Encode a batch. On failure, shrink the batch or raise the precision, and return None."""
        self._host_batch.numpy()[: len(tiles)] = tiles
        batch = self._host_batch[: self._padded(len(tiles))]
        try:
            with torch.inference_mode():
                found = self._network(batch.to(self.device, non_blocking=True))[: len(tiles)].half()
                is_finite, features = bool(found.isfinite().all()), found.cpu().numpy()
        except torch.OutOfMemoryError as error:
            if len(batch) == 1:
                raise ModelError(_NO_MEMORY) from error
            self.batch_size = len(batch) // 2
            return None
        if is_finite:
            return features
        if self._dtype == torch.float32:
            raise ModelError(f"{self.encoder.card.name} gives features that are out of range.")
        self._load(torch.float32)  # some networks overflow in half precision
        return None

    def _padded(self, count: int) -> int:
        """Round up the size of a batch, since a GPU plans anew for each."""
        step = 1 if self.device == "cpu" else _BATCH_STEP
        return min(count + -count % step, self.batch_size)

    def _load(self, dtype: torch.dtype) -> None:
        try:
            # The weights go straight to the device. If they are there already, they are shared.
            moved = {
                id(own): torch.nn.Parameter(own.detach().to(self.device, dtype), False)
                for own in self.encoder.parameters()
            }
            network = copy.deepcopy(self.encoder, moved).to(self.device, dtype)
        except torch.OutOfMemoryError as error:
            raise ModelError(_NO_MEMORY) from error
        network.backbone.to(memory_format=torch.channels_last)
        self._network, self._dtype = OneOutput(network, self._output), dtype


class OneOutput(torch.nn.Module):
    """Makes one of an encoder's outputs the `forward` of a module."""

    def __init__(self, encoder: Encoder, output: Output) -> None:
        super().__init__()
        self.encoder, self._output = encoder, output
        self.eval()

    def forward(self, tiles: torch.Tensor) -> torch.Tensor:
        """Call the chosen method of the encoder."""
        return getattr(self.encoder, self._output)(tiles)
