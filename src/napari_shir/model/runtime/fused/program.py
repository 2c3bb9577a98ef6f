"""A compiled encoder, and its entry in the user's cache. Loading that needs no network."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import llvmlite
import numpy as np
from llvmlite import binding
from numpy.typing import NDArray
from safetensors.numpy import load, save

from napari_shir.model import user_cache
from napari_shir.model.codes import Floats
from napari_shir.model.encoders import encoder, stages


class Program(NamedTuple):
    """The machine code that encodes a tile, with the data that it needs."""

    machine_code: NDArray[np.uint8]
    weights: Floats
    scratch_size: NDArray[np.int64]  # one number
    result: NDArray[np.intp]  # where each result will be in the scratch memory


def cached_program(identity: str, write: Callable[[], Program]) -> Program:
    """Return the program of this encoder, output and processor, which is written only once.

    The entry is enciphered with the `identity`. So what a model learned from patients cannot be
    read from any reader's cache once that model has been deleted.
    """
    key = hashlib.sha256(f"{identity} {llvmlite.__version__}".encode())
    key.update(binding.get_process_triple().encode())
    # The source that writes a program is its version, so that no change can be forgotten.
    sources = [Path(encoder.__file__), Path(stages.__file__)]
    for source in (*sources, *sorted(Path(__file__).parent.glob("*.py"))):
        key.update(source.read_bytes())
    if stored := user_cache.read(name := f"{key.hexdigest()[:32]}-program"):
        return Program(**load(_flipped(stored, identity + name)))
    program = write()
    content = save({k: np.array(v, order="C") for k, v in program._asdict().items()})
    user_cache.write(name, _flipped(content, identity + name))
    return program


def _flipped(content: bytes, secret: str) -> bytes:
    """Encipher or decipher, with SHAKE's output as the stream."""
    stream = hashlib.shake_128(secret.encode()).digest(len(content))
    return np.bitwise_xor(*(np.frombuffer(own, np.uint8) for own in (content, stream))).tobytes()
