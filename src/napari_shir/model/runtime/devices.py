"""Which accelerator works on this machine. Each is tried before it is trusted."""

import logging
from functools import cache

import torch
from torch.nn.functional import conv2d

_log = logging.getLogger(__name__)


@cache
def accelerator() -> str | None:
    """Return "cuda" or "mps" if torch finds such a device and can compute on it."""
    for device, backend in (("cuda", torch.cuda), ("mps", torch.backends.mps)):
        if not backend.is_available():
            continue
        try:
            _compute_on(device)
        except RuntimeError as error:  # as on a card that is older than this build of torch
            note_unused(device, str(error).strip().partition("\n")[0])
        else:
            return device
    return None


def note_unused(device: str, cause: str) -> None:
    """Tell the user why the work will be slower than their machine suggests."""
    _log.warning("The GPU (%s) cannot be used, so the CPU does the work: %s", device.upper(), cause)


def device_name() -> str:
    """Name the device that encodes, for messages."""
    if accelerator() == "cuda":
        return f"CUDA ({torch.cuda.get_device_name()})"
    return "Apple's GPU (MPS)" if accelerator() else "CPU"


def training_device() -> torch.device:
    """Return the CUDA device if one works, and otherwise the CPU."""
    return torch.device("cuda" if accelerator() == "cuda" else "cpu")


def _compute_on(device: str) -> None:
    """Run one of torch's own kernels, a convolution and a product: each has its own library."""
    images = torch.ones(1, 8, 8, 8, device=device, dtype=torch.float16)
    (conv2d(images, images) @ images[:, :, :1]).cpu()
