"""Reading files of weights, and refusing weights that are not exactly those of a network."""

import hashlib
import json
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from safetensors.torch import load_file
from torch import Tensor

from napari_shir.errors import ModelError

if TYPE_CHECKING:
    from napari_shir.model.encoders.sources import Source

Weights = dict[str, Tensor]
INDEX_SUFFIX = ".index.json"  # of a file that lists the parts of a large model's weights


def read_published(source: "Source", name: str) -> Weights:
    """Read a model's weights in single precision, from one file or from those that it lists."""
    weights: Weights = {}
    for file in _parts(source, name):
        try:
            weights |= (read_safetensors if file.suffix == ".safetensors" else _read_pickle)(file)
        except Exception as error:  # each format has its own error types
            raise ModelError(
                f"{file} cannot be read as a file of weights. It may be incomplete, or hold more "
                "than tensors, which is refused because that could run code. Copy it again, in "
                "safetensors format if there is one."
            ) from error
    for key, tensor in weights.items():  # one by one, so that the old copy is freed
        weights[key] = (tensor.float() if tensor.is_floating_point() else tensor).contiguous()
    return weights


def read_safetensors(file: Path) -> Weights:
    """Read tensors into memory. Mapped ones would crash the process if the file were lost."""
    return load_file(file, backend="pread")


def require_same(expected: Mapping[str, Tensor], weights: Mapping[str, Tensor]) -> None:
    """Raise `ValueError` unless the weights have the expected names and shapes."""
    refuse_mismatch(
        missing=[key for key in expected if key not in weights],
        unexpected=[key for key in weights if key not in expected],
        misshapen=[k for k, t in expected.items() if k in weights and weights[k].shape != t.shape],
    )


def refuse_mismatch(
    missing: Collection[str], unexpected: Collection[str], misshapen: Collection[str]
) -> None:
    """Raise a `ValueError` that names the first weight of each kind, if there is any."""
    # Neither of these takes part in an embedding, and publishers often leave them out.
    missing = [key for key in missing if not key.endswith(("num_batches_tracked", "mask_token"))]
    problems = {
        "it lacks": missing,
        "the network has no place for": unexpected,
        "the shape is wrong for": misshapen,
    }
    if found := [f"{problem} {_some(keys)}" for problem, keys in problems.items() if keys]:
        raise ValueError("; ".join(found))


def fingerprint(weights: Weights) -> str:
    """Name published weights by their values, whatever their file's format or their classifier."""
    digest = hashlib.sha256()
    for key, tensor in sorted(weights.items()):
        if tensor.is_floating_point() and not key.startswith(("fc.", "classifier.")):
            digest.update(key.encode())
            digest.update(tensor.numpy().tobytes())
    return digest.hexdigest()[:16]


def _parts(source: "Source", name: str) -> Iterator[Path]:
    file = source.get(name)
    if not name.endswith(INDEX_SUFFIX):
        yield file
        return
    try:
        names = {Path(part).name for part in json.loads(file.read_bytes())["weight_map"].values()}
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise ModelError(f"{file} does not list files of weights. Copy it again.") from error
    yield from map(source.get, sorted(names))


def _read_pickle(file: Path) -> Weights:
    import timm

    found = timm.models.load_state_dict(str(file), weights_only=True)
    return {key: tensor.detach() for key, tensor in found.items()}


def _some(keys: Collection[str]) -> str:
    first, *others = keys
    return f"{first} and {len(others):,} more" if others else first
