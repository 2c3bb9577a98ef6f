"""This user's own cache of what makes an encoder quick to load. All of it can be made again.

It holds machine code, so it is never in a library, which colleagues can write to.
"""

import os
import stat
import sys
import zlib
from contextlib import suppress
from pathlib import Path

import platformdirs

from napari_shir.atomic import staged
from napari_shir.errors import ShirError

FOLDER_VARIABLE = "SHIR_CACHE_FOLDER"
_FOLDER = "encoders-v1"
_MOST_BYTES = 300_000_000
_CHECKSUM_BYTES = 4


def read(name: str) -> bytes | None:
    """Return an entry, or None if it is missing or damaged, or if others could have written it."""
    with suppress(OSError):
        if _is_private(folder := _folder()):
            with (folder / name).open("rb") as file:
                checksum, content = file.read(_CHECKSUM_BYTES), file.read()
            if content and checksum == _checksum(content):
                with suppress(OSError):
                    os.utime(folder / name)  # the least recently used go first
                return content
    return None


def write(name: str, content: bytes) -> None:
    """Keep an entry if that is possible, and make room by removing old ones."""
    with suppress(OSError, ShirError):
        (folder := _folder()).mkdir(mode=0o700, parents=True, exist_ok=True)
        if not _is_private(folder):
            return
        with staged(folder / name) as path:
            path.write_bytes(_checksum(content) + content)
        total, entries = 0, {file: file.stat() for file in folder.glob("[!.]*")}
        for file in sorted(entries, key=lambda file: -entries[file].st_mtime):
            if (total := total + entries[file].st_size) > _MOST_BYTES:
                file.unlink()


def _folder() -> Path:
    usual = platformdirs.user_cache_path("napari-shir", appauthor=False)
    return Path(os.environ.get(FOLDER_VARIABLE) or usual) / _FOLDER


def _is_private(folder: Path) -> bool:
    if sys.platform == "win32":  # a user's profile is private, and has no modes
        return True
    found = folder.stat()
    return found.st_uid == os.getuid() and not found.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(_CHECKSUM_BYTES)
