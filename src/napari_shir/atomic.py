"""Write files and folders so that another process sees them whole or not at all."""

import errno
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from napari_shir.errors import ShirError

STAGING_PREFIX = ".staging-"
_LOCK, _USUAL_MODE = f"{STAGING_PREFIX}lock", f"{STAGING_PREFIX}mode"
TIME_TO_LOCK_S = 60
_REMOVER = """import shutil, sys
print(flush=True)
sys.stdin.read()
shutil.rmtree(sys.argv[1], ignore_errors=True)"""
_REFUSALS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EACCES)
_RUST_ERRNO = re.compile(r"\(os error (\d+)\)")  # safetensors raises no OSError


class StorageError(ShirError, OSError):
    """A file cannot be written, because its drive is full or read-only or access is denied."""

    def __str__(self) -> str:
        return (
            f"{self.filename} cannot be written: {self.strerror}. Check that its drive is "
            "writable and not full, and try again."
        )


@contextmanager
def staging_folder(parent: Path) -> Iterator[Path]:
    """Make a hidden folder in `parent` for unfinished files, and remove it afterwards.

    If this process is killed first, `abandoned_staging` finds the folder.
    """
    with ExitStack() as stack:
        parent.mkdir(parents=True, exist_ok=True)
        staging = Path(tempfile.mkdtemp(prefix=STAGING_PREFIX, dir=parent))
        stack.callback(shutil.rmtree, staging, ignore_errors=True)
        with suppress(OSError, NotImplementedError):  # an export may go to a drive without locks
            stack.enter_context(FileLock(staging / _LOCK))
        yield staging


@contextmanager
def staged(
    target: Path, survives_power_cut: bool = False, staging_in: Path | None = None
) -> Iterator[Path]:
    """Yield a path at which to write a file or a folder, and rename it to `target` on success.

    With `survives_power_cut`, the content is flushed to the drive before the rename. The path is
    beside `target`, or in `staging_in`, which must be on the same drive.
    """
    with _explaining_refusal(target), staging_folder(staging_in or target.parent) as staging:
        yield (path := staging / target.name)
        written = [path, *path.rglob("*")]
        if weights := [file for file in written if file.suffix == ".safetensors"]:
            # safetensors makes its files private, which would keep a model from colleagues.
            (usual := staging / _USUAL_MODE).touch()
            for file in weights:
                with suppress(OSError):  # some shares have no modes
                    shutil.copymode(usual, file)
        if survives_power_cut:
            flush(written)
        if path.is_dir() and target.is_dir():
            target.rmdir()  # fails unless it is empty; Windows cannot rename onto a folder
        path.replace(target)


@contextmanager
def staged_outside(target: Path, survives_power_cut: bool = False) -> Iterator[Path]:
    """Work as `staged` does, for patients' data that is written outside the library.

    `shir check` never sees such a folder. So if this process is killed, another process removes the
    unfinished copy. What a power cut leaves is removed by the next such write to that folder.
    """
    for leftover in abandoned_staging(target.parent):
        if (leftover / _LOCK).exists():  # another program's folder may have such a name
            shutil.rmtree(leftover, ignore_errors=True)
    with ExitStack() as watching, staged(target, survives_power_cut) as path:
        watching.enter_context(_removed_after_kill(path.parent))
        yield path


@contextmanager
def scratch_folder(prefix: str) -> Iterator[Path]:
    """Make a temporary folder for patients' data, which is removed even after a kill."""
    with ExitStack() as watching, tempfile.TemporaryDirectory(prefix=prefix) as name:
        watching.enter_context(_removed_after_kill(Path(name)))
        yield Path(name)


def flush(paths: Iterable[Path]) -> None:
    """Wait until these files are on their drive. Folders among them are skipped."""
    for file in filter(Path.is_file, paths):
        with file.open("rb+") as stream:
            os.fsync(stream.fileno())


def abandoned_staging(folder: Path) -> list[Path]:
    """List the staging folders that killed writers have left in this folder."""
    found = []
    for staging in folder.glob(f"{STAGING_PREFIX}*"):
        with suppress(OSError):  # it has just gone, or is another user's
            # A writer takes its lock before it writes anything.
            has_begun = any(path.name != _LOCK for path in staging.iterdir())
            is_old = time.time() - staging.stat().st_mtime > TIME_TO_LOCK_S
            if (has_begun or is_old) and not is_locked(staging / _LOCK) and staging.exists():
                found.append(staging)
    return found


def is_locked(file: Path) -> bool:
    """Tell whether a live process holds this lock file. The system frees a dead one's locks."""
    if not file.exists():
        return False
    try:
        with FileLock(file).acquire(blocking=False):
            return False
    except Timeout:
        return True


@contextmanager
def _removed_after_kill(folder: Path) -> Iterator[None]:
    """Start a process that removes the folder if this one dies, which closes its pipe."""
    with subprocess.Popen(
        [sys.executable, "-I", "-S", "-c", _REMOVER, folder],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,  # a signal to the whole job must not reach it
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
    ) as remover:
        assert remover.stdout
        remover.stdout.readline()
        try:
            yield
        finally:
            remover.kill()  # a fork of this process may hold the pipe open


@contextmanager
def _explaining_refusal(target: Path) -> Iterator[None]:
    """Raise a full, read-only or forbidden drive's error as a `StorageError`."""
    try:
        yield
    except Exception as error:
        number = getattr(error, "errno", None)
        if not isinstance(error, ShirError) and (found := _RUST_ERRNO.search(str(error))):
            number = int(found[1])
        # The caller may also have been denied a file that it reads, which is a different error.
        name = getattr(error, "filename", None)
        is_elsewhere = number == errno.EACCES and name and STAGING_PREFIX not in str(name)
        if number not in _REFUSALS or is_elsewhere:
            raise
        raise StorageError(number, os.strerror(number), str(target)) from error
