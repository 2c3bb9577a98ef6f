"""Where a slide is, said so that it is still found once library and slides have moved together.

A location is the library's folder, then `/./`, then the way from there: `/lab/archive/./../a.svs`.
It has forward slashes on every system. A slide on another Windows drive has only its own path.
"""

import os
from pathlib import Path

from napari_shir.slides.identity import holds_slide

_ANCHOR = "/./"


def location_of(path: Path, root: Path) -> str:
    if path.drive != root.drive:
        return path.as_posix()
    return root.as_posix().rstrip("/") + _ANCHOR + Path(os.path.relpath(path, root)).as_posix()


def places(location: str, root: Path) -> list[Path]:
    """Where the slide may be: where it has moved with the library, and where it was."""
    home, is_anchored, way = location.partition(_ANCHOR)
    original = Path(os.path.normpath(location))
    if not is_anchored or home == root.as_posix():
        return [original]
    beside = Path(os.path.normpath(root / way))
    return [beside, original] if original.is_absolute() and original != beside else [beside]


def locate(location: str, root: Path, fingerprint: str) -> Path:
    """Nothing is written, so machines that mount one share under different names can all use it."""
    beside, *original = places(location, root)
    if not original:
        return beside
    if (size := _size(original[0])) is None:  # if both are missing, name the likelier place
        return beside if _size(beside.parent) is not None else original[0]
    if (own_size := _size(beside)) is None:
        return original[0]
    # Files of two sizes are not both the slide: one is half copied, rescanned or a namesake.
    return beside if own_size == size or not holds_slide(original[0], fingerprint) else original[0]


def _size(path: Path) -> int | None:
    try:
        return 0 if path.is_dir() else path.stat().st_size
    except OSError:
        return None
