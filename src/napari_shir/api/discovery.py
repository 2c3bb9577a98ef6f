"""How a library's server and its viewers find each other, and notice that one has gone.

Each holds a file lock, which the system releases even after a crash. The files are in the user's
own folder, because a library is often shared with people who must not see the token.
"""

import hashlib
import socket
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import platformdirs
from filelock import BaseFileLock, FileLock, Timeout
from pydantic import BaseModel

from napari_shir.atomic import is_locked, staged
from napari_shir.errors import ServerError

LOOPBACK_NAMES = ("127.0.0.1", "localhost")
_SIGNS = "cache/servers"
_HANDOVER_S = 3  # time for a server that is ending to let go


class ServerAddress(BaseModel, frozen=True):
    url: str
    token: str

    @classmethod
    def read(cls, file: Path, library_root: Path) -> "ServerAddress":
        """From a copy of a server's address file. That server must be serving this library."""
        try:
            address = cls.model_validate_json(file.read_bytes())
            host = urlsplit(address.url).hostname
        except (OSError, ValueError):
            raise ServerError(f"{file} is not the address file that `shir serve` names.") from None
        if host not in LOOPBACK_NAMES:
            raise ServerError(
                f"The url in {file} must be 127.0.0.1: the near end of an SSH tunnel."
            )
        # Slides go by their ids, so a server of another library would answer for other slides.
        signs = (sign.read_text("utf-8") for sign in (library_root / _SIGNS).glob("*"))
        if address.sign not in signs:
            raise ServerError(
                f"The server of {file} is not serving {library_root}. It must use that very "
                "folder, not a copy. If it has been started again, fetch the file again."
            )
        return address

    @property
    def sign(self) -> str:
        """Tells this server from any other, and is no secret."""
        return hashlib.sha256(self.token.encode()).hexdigest()


class ServerDiscovery:
    def __init__(self, library_root: Path) -> None:
        self._root = library_root.resolve()
        # One home folder can be mounted on several machines.
        name = hashlib.sha256(f"{socket.gethostname()}:{self._root}".encode()).hexdigest()[:16]
        self._folder = platformdirs.user_state_path("napari-shir", appauthor=False) / name
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.address_file = self._folder / "address.json"
        self.log_file = self._folder / "server.log"
        self._server_lock = self._folder / "server.lock"

    @contextmanager
    def serving(self) -> Iterator[None]:
        """Be the library's one server."""
        try:
            held = FileLock(self._server_lock).acquire(timeout=_HANDOVER_S)
        except Timeout:
            raise ServerError(f"A server is already serving {self._root}.") from None
        with held:
            self.address_file.unlink(missing_ok=True)
            try:
                yield
            finally:
                self.address_file.unlink(missing_ok=True)

    def publish(self, address: ServerAddress) -> None:
        with staged(self.address_file) as path:
            path.touch(mode=0o600)
            path.write_text(address.model_dump_json(), "utf-8")

    def leave_sign(self, address: ServerAddress) -> None:
        """In the library, for viewers on other machines. A read-only library has none."""
        name = hashlib.sha256(bytes(self._folder)).hexdigest()[:16]
        with suppress(OSError):
            (self._root / _SIGNS).mkdir(parents=True, exist_ok=True)
            (self._root / _SIGNS / name).write_text(address.sign, "utf-8")

    def has_server(self) -> bool:
        """True from the moment that a server starts, which is before it has an address."""
        return is_locked(self._server_lock)

    def address(self) -> ServerAddress | None:
        try:
            stored = self.address_file.read_bytes()
        except FileNotFoundError:
            return None
        return ServerAddress.model_validate_json(stored) if self.has_server() else None

    def numbering_viewer(self) -> BaseFileLock:
        """Keep a plugin-started server alive until the returned lock is released."""
        lease = FileLock(self._folder / f"viewer-{uuid.uuid4().hex}.lock", thread_local=False)
        with self._registry():
            lease.acquire()
        return lease

    def has_viewers(self) -> bool:
        with self._registry():
            for file in self._folder.glob("viewer-*.lock"):
                if is_locked(file):
                    return True
                file.unlink(missing_ok=True)
        return False

    def _registry(self) -> BaseFileLock:
        """Held so that a lease is not swept away between being made and being locked."""
        return FileLock(self._folder / "viewers.lock")
