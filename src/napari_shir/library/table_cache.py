"""Keeps the long tables that a large library would otherwise read row by row at every start."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from importlib.metadata import version
from typing import TYPE_CHECKING, Any
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from napari_shir.atomic import staged
from napari_shir.errors import ShirError
from napari_shir.library.erasure.counts import count_removals

if TYPE_CHECKING:
    from napari_shir.library.library import Library

Columns = Mapping[str, NDArray[Any]]

TABLES_FOLDER = "tables"  # in the cache folder; an erasure deletes it
LEAST_ROWS = 20_000  # fewer are read from their source in a moment
_FORMAT_VERSION, _STAMP = 1, "_stamp"


class TableCache:
    """Keeps one table's columns in a file. Make it before reading what is to be saved.

    A file that is damaged, of another release or older than a removal counts as missing. The caller
    checks that the rest is up to date.
    """

    def __init__(self, library: "Library", name: str) -> None:
        self._catalogue = library.catalogue
        self._file = library.cache_folder / TABLES_FOLDER / f"{name}-v{_FORMAT_VERSION}.npz"
        self._removals = count_removals(library.catalogue)

    def load(self) -> Columns | None:
        """Read the columns, and verify their checksums."""
        with (
            suppress(OSError, ValueError, LookupError, EOFError, NotImplementedError, BadZipFile),
            self._file.open("rb") as stream,
            np.load(stream, allow_pickle=False) as stored,
        ):
            if unpacked(stored[_STAMP]) == self._stamp():
                return dict(stored)
        return None

    def save(self, columns: Columns) -> None:
        """Replace the file, unless its drive refuses or it could hold something removed."""
        folder, requested = self._file.parent, count_removals(self._catalogue).requested
        if self._removals.finished < requested or folder.is_symlink():
            return
        with suppress(OSError, ShirError):
            folder.mkdir(parents=True, exist_ok=True)
            with staged(self._file, staging_in=folder.parent) as copy:
                np.savez(copy, **columns, **{_STAMP: packed(self._stamp())})  # type: ignore[arg-type]
        # The erasure of a case that was removed meanwhile may have come too early for this file.
        if count_removals(self._catalogue).requested != requested:
            self.discard()

    def discard(self) -> None:
        """Delete the file, so that the next start reads the table from its source."""
        if not self._file.parent.is_symlink():
            with suppress(OSError):
                self._file.unlink()

    def _stamp(self) -> list[object]:
        """Another release may compare patients or stains in another way."""
        return [version("napari-shir"), self._removals.requested]


def packed(values: Iterable[object]) -> NDArray[np.uint8]:
    """Turn values into a column, as the bytes of a JSON list."""
    return np.frombuffer(json.dumps(list(values), separators=(",", ":")).encode(), np.uint8)


def unpacked(column: NDArray[np.uint8]) -> list[Any]:
    """Undo `packed`."""
    return json.loads(str(column.data, "ascii"))
