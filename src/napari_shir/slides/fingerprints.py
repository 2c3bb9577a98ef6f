"""Digests of a slide's content.

A fingerprint is a digest of samples of the file, which is quick at any size. If a library already
has another slide with the same samples, a digest of every byte is put in front of it.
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
    """Return the part of a fingerprint that comes from the samples."""
    return fingerprint[-_DIGITS:]


def long_fingerprints(fingerprints: Iterable[str]) -> set[str]:
    """Pick out the fingerprints that also have a digest of every byte."""
    return {each for each in fingerprints if len(each) > _DIGITS}


def digest_every_byte(files: Sequence[Path]) -> str:
    """Digest the files in full, to tell apart two slides whose samples are the same."""
    digest = hashlib.sha256()
    for path in files:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:_DIGITS]


def digest_files(files: Sequence[Path]) -> str:
    """Digest samples of a slide's files, which gives its usual fingerprint."""
    if len(files) == 1:
        return _digest(files[0], _SAMPLE_COUNT)
    parts = "".join(_digest(file, _SAMPLES_PER_FILE) for file in files)
    return hashlib.sha256(parts.encode()).hexdigest()[:_DIGITS]


def _digest(path: Path, sample_count: int) -> str:
    """Digest all of a small file, or the size and evenly spread samples of a large one."""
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
