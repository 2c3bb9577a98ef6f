"""How a library's server and its viewers find each other, and notice that one has gone.

Each holds a file lock, which the system releases even after a crash. The files are in the user's
own folder, because a library is often shared with people who must not see the token.
"""

import hashlib
import json
import socket
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import platformdirs
from filelock import BaseFileLock, FileLock, Timeout

from napari_shir.atomic import is_locked, staged
from napari_shir.errors import ServerError
from napari_shir.system.busy_files import retry_while_busy

LOOPBACK_NAMES = ("127.0.0.1", "localhost")
_MARKERS_FOLDER = "cache/servers"
_HANDOVER_S = 3  # time for a server that is ending to let go


@dataclass(frozen=True)
class ServerAddress:
    """Where a server listens, and the token that it requires."""

    url: str
    token: str

    @classmethod
    def parse(cls, stored: bytes) -> "ServerAddress":
        """Parse an address file, or raise `ValueError`. pydantic would be slow to import."""
        match json.loads(stored):
            case {"url": str(url), "token": str(token)}:
                return cls(url, token)
        raise ValueError("It has no url and token.")

    @classmethod
    def read(cls, file: Path, library_root: Path) -> "ServerAddress":
        """Read a copy of a server's address file, and check that it serves this library."""
        try:
            address = cls.parse(file.read_bytes())
            host = urlsplit(address.url).hostname
        except (OSError, ValueError, RecursionError):
            raise ServerError(f"{file} is not the address file that `shir serve` names.") from None
        if host not in LOOPBACK_NAMES:
            raise ServerError(
                f"The url in {file} must be 127.0.0.1: the near end of an SSH tunnel."
            )
        # Slides go by their ids, so a server of another library would answer for other slides.
        markers = (
            marker.read_text("utf-8") for marker in (library_root / _MARKERS_FOLDER).glob("*")
        )
        if address.marker not in markers:
            raise ServerError(
                f"The server of {file} is not serving {library_root}. It must use that very "
                "folder, not a copy. If it has been started again, fetch the file again."
            )
        return address

    @property
    def marker(self) -> str:
        """A digest that identifies this server without revealing its token."""
        return hashlib.sha256(self.token.encode()).hexdigest()


class ServerDiscovery:
    """The lock, address and log files of this user's server for one library."""

    def __init__(self, library_root: Path) -> None:
        self._root = library_root.resolve()
        # One home folder can be mounted on several machines.
        name = hashlib.sha256(f"{socket.gethostname()}:{self._root}".encode()).hexdigest()[:16]
        self._folder = platformdirs.user_state_path("napari-shir", appauthor=False) / name
        self.address_file = self._folder / "address.json"
        self.log_file = self._folder / "server.log"
        self._server_lock = self._folder / "server.lock"

    @contextmanager
    def serving(self) -> Iterator[None]:
        """Hold the lock that makes this process the library's one server."""
        self._make_folder()
        try:
            held = FileLock(self._server_lock).acquire(timeout=_HANDOVER_S)
        except Timeout:
            raise ServerError(f"A server is already serving {self._root}.") from None
        with held:
            remove_address = partial(self.address_file.unlink, missing_ok=True)
            retry_while_busy(remove_address)  # a viewer may be reading it
            try:
                yield
            finally:
                retry_while_busy(remove_address)

    def publish(self, address: ServerAddress) -> None:
        """Write the address file, which only this user can read."""
        self._make_folder()
        with staged(self.address_file) as path:
            path.touch(mode=0o600)
            path.write_text(json.dumps(asdict(address)), "utf-8")

    def write_marker(self, address: ServerAddress) -> None:
        """Mark the library as served, for viewers on other machines, unless it is read-only."""
        name = hashlib.sha256(bytes(self._folder)).hexdigest()[:16]
        with suppress(OSError):
            (self._root / _MARKERS_FOLDER).mkdir(parents=True, exist_ok=True)
            (self._root / _MARKERS_FOLDER / name).write_text(address.marker, "utf-8")

    def has_server(self) -> bool:
        """Whether a server is running, or is starting and has no address yet."""
        return is_locked(self._server_lock)

    def address(self) -> ServerAddress | None:
        """Return the running server's address, or None if there is none yet."""
        try:
            stored = self.address_file.read_bytes()
        except (FileNotFoundError, PermissionError):  # Windows denies a file that is being deleted
            return None
        return ServerAddress.parse(stored) if self.has_server() else None

    def register_viewer(self) -> BaseFileLock:
        """Keep a plugin-started server alive until the returned lock is released."""
        lease = FileLock(self._folder / f"viewer-{uuid.uuid4().hex}.lock", thread_local=False)
        with self._viewers_lock():
            lease.acquire()
        return lease

    def has_viewers(self) -> bool:
        """Whether any viewer is registered. It also deletes the locks of those that have gone."""
        with self._viewers_lock():
            for file in self._folder.glob("viewer-*.lock"):
                if is_locked(file):
                    return True
                with suppress(OSError):  # it has gone, or Windows finds it open
                    file.unlink()
        return False

    def _make_folder(self) -> None:
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)

    def _viewers_lock(self) -> BaseFileLock:
        """Return the lock that keeps a new viewer's file from being deleted before it is locked."""
        self._make_folder()
        return FileLock(self._folder / "viewers.lock")
