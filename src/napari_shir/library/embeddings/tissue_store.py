"""The tissue index on disk: generations, each a projection and the packs that were made with it.

    features/tissue-ENCODER-v1/
        changes                   grows by a byte whenever there is something new to read
        left-out.json             why the last whole run left slides out
        sample-…/                 full features, until a projection has been fitted on them
        NUMBER-DIGEST/            a generation: projection.npz, `ready` once it serves, and packs

The catalogue knows nothing of it. Packs and projections appear by a rename, and are never changed.
"""

import hashlib
import io
import json
import shutil
import threading
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from zipfile import BadZipFile

import numpy as np
from filelock import FileLock, Timeout
from numpy.typing import NDArray

from napari_shir.atomic import abandoned_staging, staged, staging_folder
from napari_shir.library.embeddings import tissue_packs
from napari_shir.library.embeddings.pack_files import explaining_failure
from napari_shir.library.table_cache import TableCache
from napari_shir.system.permissions import require_readable

if TYPE_CHECKING:
    from napari_shir.library.library import Library

Arrays = Mapping[str, NDArray[np.float32]]

STORE_PREFIX, STORE_SUFFIX = "tissue-", f"-v{tissue_packs.FORMAT_VERSION}"
PROJECTION_FILE = "projection.npz"
_CHANGES, _LEFT_OUT, _READY, _FIT = "changes", "left-out.json", "ready", "_fit"
_DAMAGE = (*tissue_packs.DAMAGE, EOFError, BadZipFile, zlib.error)
_LOCK_POLL_S = 1
_MOST_ATTEMPTS = 3


class ProjectionFit(NamedTuple):
    """The settings with which a generation's projection was fitted."""

    scale: float
    sample_tiles: int  # how many tiles of a large slide are indexed before the rest
    archive_size: int  # when the projection was fitted; 0 for a provisional generation


class Generation(tissue_packs.PackSet):
    """One version of the index: a projection, and the slides' vectors that were made with it."""

    def __init__(self, folders: Sequence[Path], projection_file: Path) -> None:
        super().__init__(folders)
        self.name, self.projection_file = self.folder.name, projection_file
        self.number = int(self.name.partition("-")[0])
        self.fit, self.arrays = read_projection(projection_file)
        self.scale = self.fit.scale
        self.is_provisional = not self.number

    @property
    def is_ready(self) -> bool:
        """Whether this generation may serve searches in place of earlier ones."""
        return any((folder / _READY).exists() for folder in self._folders)


def read_projection(file: Path) -> tuple[ProjectionFit, Arrays]:
    """Read a generation's settings and the arrays of its projection."""
    with np.load(io.BytesIO(tissue_packs.read_bytes(file)), allow_pickle=False) as stored:
        arrays = dict(stored)
    scale, sample_tiles, archive_size = arrays.pop(_FIT).tolist()
    return ProjectionFit(scale, int(sample_tiles), int(archive_size)), arrays


class TissueStore:
    """One encoder's tissue index. Any number of threads and processes may read it and add to it.

    It is kept in the library, or in `folder` if that is given. What a read-only library lacks is
    added in the user's cache folder.
    """

    def __init__(self, library: "Library", encoder_digest: str, folder: Path | None = None) -> None:
        self.library, name = library, f"{STORE_PREFIX}{encoder_digest}{STORE_SUFFIX}"
        parents = [folder or library.features_folder]
        if library.is_read_only and not folder:
            parents.insert(0, library.cache_folder)
        self.folders = [parent / name for parent in parents]
        self.folder = self.folders[0]  # the one that is written to
        self.lock_file = self.folder.with_name(f"{name}.lock")
        self.left_out: dict[str, str] = {}  # the reason, by content key; `current` rereads it
        self._cache = None if folder else partial(TableCache, library, f"packs-{encoder_digest}")
        self._generations: dict[str, Generation] = {}
        self._current: Generation | None = None
        self._stamp: object = None
        self._lock = threading.Lock()

    def current(self, rereads: bool = False) -> Generation | None:
        """Return the generation that serves searches, brought up to date.

        It is the same object until another generation replaces it. The call costs one `stat` while
        nothing is new. With `rereads`, every pack is looked at again.
        """
        with self._lock:
            for _ in range(_MOST_ATTEMPTS):  # a writer may replace what is being listed
                if (stamp := self._read_stamp()) == self._stamp and not rereads:
                    break
                ready = [each for each in self._find_generations(rereads) if each.is_ready]
                self._current = ready[-1] if ready else None
                if self._current:
                    self._current.refresh(rereads, self._cache)
                self.left_out, self._stamp, rereads = self.read_left_out(), stamp, False
            return self._current

    def newest(self) -> Generation | None:
        """Return the generation that is being built, or else the one that serves."""
        with self._lock:
            found = self._find_generations(rereads=False)
        return found[-1] if found else None

    def add_generation(
        self, fit: ProjectionFit, arrays: Arrays, entries: Iterable[tissue_packs.PackEntry]
    ) -> Generation:
        """Write a new generation with its first slides. It is not searched until `serve`."""
        newest = self.newest()
        number = 1 + (newest.number if newest else 0) if fit.archive_size else 0
        content = b"".join([repr(fit).encode(), *(arrays[key].tobytes() for key in sorted(arrays))])
        name = f"{number}-{hashlib.sha256(content).hexdigest()[:12]}"
        with explaining_failure(self.folder):
            self.folder.mkdir(parents=True, exist_ok=True)
            if name not in self._generations:  # another viewer may have made the same one
                shutil.rmtree(self.folder / name, ignore_errors=True)  # a damaged copy
                with staged(self.folder / name, True, self.folder.parent) as copy:
                    copy.mkdir()
                    stored = {_FIT: np.array(fit, float), **arrays}
                    np.savez_compressed(copy / PROJECTION_FILE, **stored)  # type: ignore[arg-type]
                    tissue_packs.write_pack(copy, entries, copy.parent)
        with self._lock:
            self._find_generations(rereads=False)
            return self._generations[name]

    def serve(self, generation: Generation) -> None:
        """Let a generation replace those with lower numbers in searches."""
        with explaining_failure(self.folder):
            (generation.folder / _READY).touch()
        self.announce()

    def announce(self) -> None:
        """Tell every reader of the index that packs were added or deleted."""
        with explaining_failure(self.folder), (self.folder / _CHANGES).open("ab") as stream:
            stream.write(b".")

    def note_left_out(self, reasons: Mapping[str, str]) -> None:
        """Store why slides are not indexed, for other processes, replacing the earlier reasons."""
        if reasons != self.read_left_out():
            with staged(self.folder / _LEFT_OUT, staging_in=self.folder.parent) as file:
                file.write_text(json.dumps(reasons))
            self.announce()

    def pack_folders(self) -> list[Path]:
        """List generations' and samples' folders, skipping links, which could lead out."""
        return sorted(folder for folder in self.folder.glob("*/") if not folder.is_symlink())

    def sample_packs(self, fit: ProjectionFit) -> tissue_packs.PackSet:
        """Open the packs that hold full features until the fit, so a stopped run keeps them."""
        folder = self.folder / f"sample-{fit.scale:g}um-{fit.sample_tiles}"
        with explaining_failure(self.folder):
            folder.mkdir(parents=True, exist_ok=True)
        return tissue_packs.PackSet([folder])

    @contextmanager
    def staging(self) -> Iterator[Path]:
        """Make a folder for one run's unfinished files, and remove it afterwards."""
        with ExitStack() as stack:
            with explaining_failure(self.folder):
                folder = stack.enter_context(staging_folder(self.folder.parent))
                (folder / "begun").touch()  # lets `abandoned_staging` find it at once after a kill
                if len(self.folders) > 1:  # what is added to the library's generations goes here
                    for shared in filter(None, (self.newest(), self.current())):
                        shared.folder.mkdir(parents=True, exist_ok=True)
            yield folder

    @contextmanager
    def writing(self, while_waiting: Callable[[], None] = lambda: None) -> Iterator[None]:
        """Hold the lock that allows one process to replace generations and delete packs."""
        lock = FileLock(self.lock_file, timeout=_LOCK_POLL_S)
        while not lock.is_locked:
            with explaining_failure(self.folder), suppress(Timeout):
                self.folder.mkdir(parents=True, exist_ok=True)
                lock.acquire()
            if not lock.is_locked:
                while_waiting()
        try:
            for leftover in abandoned_staging(self.folder.parent):
                shutil.rmtree(leftover, ignore_errors=True)
            yield
        finally:
            lock.release()

    def delete_superseded(self) -> None:
        """Delete everything that the current generation has replaced. Call it while `writing`."""
        if not (current := self.current()):
            return
        for folder in self.pack_folders():
            if folder != current.folder:
                shutil.rmtree(folder, ignore_errors=True)
        # Windows does not delete a pack that is being read. The next run will.
        with suppress(PermissionError):
            current.drop(current.is_superseded, self.folder.parent)
        self.announce()

    def read_left_out(self) -> dict[str, str]:
        """Read from disk why slides are not indexed, by content key."""
        for folder in self.folders:
            with suppress(OSError, ValueError, TypeError):
                return dict(json.loads((folder / _LEFT_OUT).read_bytes()))
        return {}

    def _read_stamp(self) -> object:
        stamps = []
        for folder in self.folders:
            with suppress(OSError):
                status = (folder / _CHANGES).stat()
                stamps.append((status.st_size, status.st_mtime_ns))
        return stamps

    def _find_generations(self, rereads: bool) -> list[Generation]:
        """List the generations on disk, oldest first, skipping those with a damaged projection."""
        for folder in self.folders:
            require_readable(folder, depth=1)  # or a denied generation would be built again
        files = [f for folder in self.folders for f in folder.glob(f"[0-9]*-*/{PROJECTION_FILE}")]
        found: dict[str, Generation] = {}
        for file in files:
            name, known = file.parent.name, self._generations.get(file.parent.name)
            known = known if known and known.projection_file == file else None
            if name not in found:
                with suppress(*_DAMAGE):
                    if known and rereads:
                        read_projection(file)
                    found[name] = known or Generation([each / name for each in self.folders], file)
        self._generations = found
        return sorted(found.values(), key=lambda each: (each.number, each.name))


def is_sound_projection(file: Path) -> bool:
    """Tell whether a projection's file can be read and matches its checksums."""
    try:
        read_projection(file)
    except _DAMAGE:
        return False
    return True


def tissue_stores(library: "Library") -> list[TissueStore]:
    """List the library's tissue indexes of this format, skipping links, which could lead out."""
    folders = sorted(library.features_folder.glob(f"{STORE_PREFIX}*{STORE_SUFFIX}/"))
    names = (folder.name for folder in folders if not folder.is_symlink())
    digests = (name.removeprefix(STORE_PREFIX).removesuffix(STORE_SUFFIX) for name in names)
    return [TissueStore(library, digest, library.features_folder) for digest in digests]
