"""The tissue index's packs: Zarr arrays of bytes, each with the vectors of some slides.

A slide is one run of bytes: its vectors, tissue shares, tiles, corners and summary. After the last
slide comes a table of them all, as JSON. So a slide is read without Zarr, and in one call.
"""

import json
import math
import mmap
import os
import shutil
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from io import FileIO
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_shir.errors import LibraryError
from napari_shir.library.embeddings.pack_files import CHECKSUM_BYTES, new_pack_name, write_rows
from napari_shir.library.embeddings.slide_table import ENTRY, PackTable, Rows, SlideTable
from napari_shir.library.table_cache import LEAST_ROWS, TableCache
from napari_shir.slides import TissueVectors
from napari_shir.system.busy_files import retry_while_busy
from napari_shir.system.permissions import UnreadableError, require_readable

# Raise this also when tiles are chosen, read or pooled in another way: the index is built anew.
FORMAT_VERSION = 1
DAMAGE = (FileNotFoundError, ValueError, LookupError, TypeError)  # what a damaged file raises
_CHUNK, _SUFFIX = "c.0", ".zarr"
_ALIGNMENT_BYTES = 16
_LEAST_MAPPED_BYTES = 2**18  # a smaller run is read as quickly, and then holds no file open
_MOST_SKIPPED_BYTES = 8192  # reading these costs as much as another call


class IndexChangedError(LibraryError):
    """A pack was replaced, deleted or cut short after it had been listed."""


class TileSpan(NamedTuple):
    """The range of a slide's `total` candidate tiles, in indexing order, that has been tried."""

    start: int
    stop: int
    total: int


class PackEntry(NamedTuple):
    """One slide's data, ready to be written to a pack."""

    vectors: TissueVectors
    summary: bytes  # whatever search wants to know of the slide without reading its vectors
    span: TileSpan


class IndexedSlide(NamedTuple):
    """Where one slide's vectors are stored. It holds none of them, and no open file."""

    pack: Path
    span: TileSpan
    slide_key: str
    mpp: float
    tile_px: int
    tile_count: int  # 0 for glass
    side_cells: int
    width: int
    offset: int
    summary_offset: int
    end: int

    @property
    def is_complete(self) -> bool:
        """Whether the entry has all of the slide's tissue, and not only a sample."""
        return self.span.stop - self.span.start == self.span.total

    def read(self) -> TissueVectors:
        """Read the slide's vectors.

        The arrays are read-only and may hold the pack's file open, so copy what you keep.
        """
        content, at, arrays = self._bytes(self.offset, self.summary_offset), 0, []
        cells = (self.tile_count, self.side_cells, self.side_cells)
        pairs = ((self.tile_count, 2), "<i4")
        for shape, dtype in (((*cells, self.width), "<f2"), (cells, "<f2"), pairs, pairs):
            arrays.append(np.frombuffer(content, dtype, math.prod(shape), at).reshape(shape))
            at += arrays[-1].nbytes
        vectors, tissue, tiles, corners = arrays
        place = (self.slide_key, self.mpp, self.tile_px)
        return TissueVectors(*place, tiles, corners, vectors, tissue, self.is_complete)

    def read_summary(self) -> bytes:
        """Read the summary that was stored beside the vectors."""
        return bytes(self._bytes(self.summary_offset, self.end))

    def read_tiles(self, runs: Iterable[Sequence[int]]) -> bytes:
        """Read the float16 vectors of a few runs of tiles. Each run is a first tile and a count."""
        size = 2 * self.side_cells**2 * self.width
        with _opened(self.pack) as stream:
            return b"".join([_read(stream, self.offset + n * size, k * size) for n, k in runs])

    def _bytes(self, start: int, end: int) -> bytes | memoryview:
        if start == end:
            return b""
        with _opened(self.pack) as stream:
            if end - start >= _LEAST_MAPPED_BYTES:
                return memoryview(mmap.mmap(stream.fileno(), end, access=mmap.ACCESS_READ))[start:]
            return _read(stream, start, end - start)


@contextmanager
def _opened(pack: Path) -> Iterator[FileIO]:
    try:
        with FileIO(f"{pack}{os.sep}{_CHUNK}") as stream:
            yield stream
    except (OSError, ValueError) as error:
        require_readable(pack)
        raise IndexChangedError(
            f"The tissue index changed while {pack} was being read. Try again, and if that "
            "fails, run `shir check`."
        ) from error


def _read(stream: FileIO, start: int, size: int) -> bytes:
    stream.seek(start)
    if len(content := stream.read(size)) < size:
        raise ValueError("it is cut short")
    return content


def write_pack(folder: Path, entries: Iterable[PackEntry], staging_in: Path) -> list[IndexedSlide]:
    """Add a pack to a folder that exists. Any process may, at any time."""
    pack, content, slides = folder / new_pack_name(), bytearray(), []
    for own, summary, span in entries:
        offset = len(content)
        for halves in (own.vectors, own.tissue):
            content += halves.astype("<f2", copy=False).tobytes()
        for pairs in (own.tiles, own.corners_px):
            content += pairs.astype("<i4", copy=False).tobytes()
        extent = (offset, len(content), len(content) + len(summary))
        content += summary
        content += bytes(-len(content) % _ALIGNMENT_BYTES)
        count, side, _, width = own.vectors.shape
        place = (own.slide_key, own.mpp, own.tile_px)
        slides.append(IndexedSlide(pack, span, *place, count, side, width, *extent))
    if slides:
        attributes = {"format_version": FORMAT_VERSION, "table_offset": len(content)}
        content += json.dumps([slide[1:] for slide in slides], separators=(",", ":")).encode()
        write_rows(pack, np.frombuffer(content, np.uint8), attributes, staging_in)
    return slides


def read_bytes(file: Path, start: int = 0) -> bytes:
    """Read a file from `start` to its end.

    A drive that fails or refuses raises `LibraryError`, so that the file is not taken for damaged.
    """
    try:
        with file.open("rb") as stream:
            stream.seek(max(0, start))
            return stream.read()
    except (FileNotFoundError, NotADirectoryError) as error:
        raise FileNotFoundError(file) from error
    except PermissionError as error:
        raise UnreadableError(file) from error
    except OSError as error:
        raise LibraryError(f"{file} cannot be read: {error.strerror}. Check its drive.") from error


def is_intact(pack: Path) -> bool:
    """Tell whether a pack matches its checksum. This reads all of it, which a search never does."""
    import zarr

    try:
        return bool(_read_table(pack).keys) and zarr.open_array(pack, mode="r")[:] is not None
    except DAMAGE:
        return False


class PackSet:
    """Tracks which slides are in some folders of packs. Only the first folder is written to.

    Attributes:
        table: Every entry that has been seen.
        best: The row of each slot's fullest entry, or -1. A change replaces the array.
        slides: The same entries, by content key.
    """

    def __init__(self, folders: Sequence[Path]) -> None:
        self.folder, self._folders = folders[0], folders
        self.table, self.best = SlideTable(), np.empty(0, np.intp)
        self.slides: Mapping[str, IndexedSlide] = _BestEntries(self)
        self._pieces: dict[str, list[IndexedSlide]] = {}
        self._lock = threading.Lock()

    def entries(self, rows: Rows | Sequence[int]) -> list[IndexedSlide]:
        """Return the entries in these rows of the table."""
        packs, keys = self.table.packs, self.table.keys
        return [
            IndexedSlide(packs[row[0]], TileSpan(*row[2:5]), keys[row[1]], *row[5:])
            for row in self.table.entries.take(rows).tolist()
        ]

    def read_summaries(self, rows: Rows) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
        """Read the summaries in these rows, which must rise, and say where each of them starts.

        Small slides are read together, with the vectors that lie between their summaries.
        """
        own = self.table.entries.take(rows)
        starts, ends = own["summary_offset"], own["end"]
        is_apart = (np.diff(own["pack"]) != 0) | (starts[1:] - ends[:-1] > _MOST_SKIPPED_BYTES)
        edges = np.flatnonzero(np.r_[True, is_apart, True])
        firsts = edges[:-1]
        places = np.append(0, np.cumsum(ends[edges[1:] - 1] - starts[firsts]))
        content = np.empty(places[-1], np.uint8)
        runs = zip(self.entries(rows[firsts]), np.split(content, places[1:-1]), strict=True)
        for pack, own_runs in groupby(runs, lambda run: run[0].pack):
            with _opened(pack) as stream:
                for slide, part in own_runs:
                    stream.seek(slide.summary_offset)
                    if stream.readinto(part.data) != len(part):
                        raise ValueError("it is cut short")
        return content, starts + np.repeat(places[:-1] - starts[firsts], np.diff(edges))

    def pieces(self, slide_key: str) -> list[IndexedSlide]:
        """List the parts of a large slide that have been encoded but not yet joined."""
        return self._pieces.get(slide_key, [])

    def refresh(self, rereads: bool = False, cache: Callable[[], TableCache] | None = None) -> None:
        """Notice new and deleted packs. With `rereads`, read every pack's table again.

        The first call reads from the `cache` what it can, and saves there if much else was read.
        """
        with self._lock:
            table, listed = self.table, self.table.listed
            kept = cache() if cache and (rereads or not table.packs) else None
            present = {name: own for own in reversed(self._folders) for name in _pack_names(own)}
            if kept and rereads:
                kept.discard()
            elif kept and (columns := kept.load()):
                table.restore(columns, present)
            known, was_chosen = len(table.entries), len(self.best) == len(table.keys)
            gone = listed.keys() - present
            if rereads:  # a pack never changes, but by being damaged or restored
                counts = {x: len(_read_table(present[x] / x).keys) for x in listed.keys() - gone}
                gone |= {name for name, count in counts.items() if count != len(listed[name])}
            new = sorted(present.keys() - (listed.keys() - gone))
            tables = [_read_table(present[name] / name) for name in new]
            for name in gone:
                del listed[name]
            table.add(tables)
            if gone or new or not was_chosen:
                self._choose()
            if kept and len(table.entries) - known >= LEAST_ROWS:
                kept.save(table.columns())

    def drop(self, is_dropped: Callable[[IndexedSlide], bool], staging_in: Path) -> None:
        """Delete the chosen entries and damaged packs. Other entries move to new packs."""
        self.refresh()
        own = set(_pack_names(self.folder))
        for name, rows in list(self.table.listed.items()):
            kept = [slide for slide in self.entries(rows) if not is_dropped(slide)]
            if name not in own or 0 < len(kept) == len(rows):
                continue
            pack = self.folder / name
            if kept and is_intact(pack):  # copying damaged bytes would give them a valid checksum
                entries = (PackEntry(s.read(), s.read_summary(), s.span) for s in kept)
                write_pack(self.folder, entries, staging_in)
            if pack.is_symlink():
                pack.unlink()
            else:
                retry_while_busy(shutil.rmtree, pack)
        self.refresh()

    def is_superseded(self, slide: IndexedSlide) -> bool:
        """Tell whether another entry of the same slide has all that this one has."""
        best = self.slides.get(slide.slide_key)
        return best is not None and best != slide and best.span.stop >= slide.span.stop

    def _choose(self) -> None:
        """Let each slide's fullest entry stand for it and, among equals, the first."""
        entries, rows = self.table.entries, self.table.listed_rows()
        is_piece = entries["start"][rows] > 0
        pieces: dict[str, list[IndexedSlide]] = {}
        for piece in self.entries(rows[is_piece]):
            pieces.setdefault(piece.slide_key, []).append(piece)
        rows, size = rows[~is_piece], len(entries)
        ranks = np.full(len(self.table.keys), -1)
        own = entries["stop"][rows].astype(np.int64) * size + (size - 1 - rows)
        np.maximum.at(ranks, entries["slot"][rows], own)
        self._pieces, self.best = pieces, np.where(ranks < 0, -1, size - 1 - ranks % max(1, size))


class _BestEntries(Mapping[str, IndexedSlide]):
    """Each slide's fullest entry in a `PackSet`, by content key."""

    def __init__(self, packs: PackSet) -> None:
        self._packs = packs

    def __getitem__(self, key: str) -> IndexedSlide:
        if (row := self._row(key)) < 0:
            raise KeyError(key)
        return self._packs.entries([row])[0]

    def __contains__(self, key: object) -> bool:
        return isinstance(key, str) and self._row(key) >= 0

    def __iter__(self) -> Iterator[str]:
        slots = np.flatnonzero(self._packs.best >= 0).tolist()
        return map(self._packs.table.keys.__getitem__, slots)

    def __len__(self) -> int:
        return int(np.count_nonzero(self._packs.best >= 0))

    def _row(self, key: str) -> int:
        slot, best = self._packs.table.keys.position(key), self._packs.best
        return int(best[slot]) if 0 <= slot < len(best) else -1


def _pack_names(folder: Path) -> list[str]:
    try:
        return [name for name in os.listdir(folder) if name.endswith(_SUFFIX)]  # noqa: PTH208
    except (FileNotFoundError, NotADirectoryError):
        return []


def _read_table(pack: Path) -> PackTable:
    """Read a pack's list of slides. A damaged pack has none, so they are indexed again."""
    with suppress(*DAMAGE, OverflowError):
        metadata = json.loads(read_bytes(pack / "zarr.json"))
        (size,), start = metadata["shape"], metadata["attributes"]["table_offset"]
        table = read_bytes(pack / _CHUNK, start)
        if start + len(table) == size + CHECKSUM_BYTES:
            rows = json.loads(table[:-CHECKSUM_BYTES])
            entries = np.array([(0, 0, *row[0], *row[2:]) for row in rows], ENTRY)
            return PackTable(pack, [row[1] for row in rows], entries)
    return PackTable(pack, [], np.empty(0, ENTRY))
