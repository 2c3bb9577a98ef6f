"""Digests of a slide's content.

A fingerprint is a digest of samples, which is quick at any size. Where a library already has
another slide with the same samples, a digest of every byte is put in front of it.
"""

import hashlib
from collections.abc import Iterable, Sequence
from pathlib import Path

# Libraries store fingerprints, so these numbers are part of their format.
_SAMPLE_COUNT = 64
_SAMPLE_BYTES = 65_536
_SAMPLES_PER_FILE = 2
_DIGITS = 32


def sample_of(fingerprint: str) -> str:
    """The part of a fingerprint that comes from the samples."""
    return fingerprint[-_DIGITS:]


def long_fingerprints(fingerprints: Iterable[str]) -> set[str]:
    """Those that the samples alone do not settle."""
    return {each for each in fingerprints if len(each) > _DIGITS}


def digest_every_byte(files: Sequence[Path]) -> str:
    digest = hashlib.sha256()
    for path in files:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:_DIGITS]


def digest_files(files: Sequence[Path]) -> str:
    if len(files) == 1:
        return _digest(files[0], _SAMPLE_COUNT)
    parts = "".join(_digest(file, _SAMPLES_PER_FILE) for file in files)
    return hashlib.sha256(parts.encode()).hexdigest()[:_DIGITS]


def _digest(path: Path, sample_count: int) -> str:
    """Of a small file, or of the size and evenly spread samples of a large one."""
    size = path.stat().st_size
    digest = hashlib.sha256(str(size).encode())
    with path.open("rb") as file:
        if size <= sample_count * _SAMPLE_BYTES:
            digest.update(file.read())
        else:
            for sample in range(sample_count):
                file.seek((size - _SAMPLE_BYTES) * sample // (sample_count - 1))
                digest.update(file.read(_SAMPLE_BYTES))
    return digest.hexdigest()[:_DIGITS]
