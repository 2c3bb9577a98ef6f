"""A model server that starts when it is needed and ends with its last viewer."""

import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Concatenate

from napari_shir.api.client import Arguments, Client, Reply
from napari_shir.api.discovery import ServerAddress, ServerDiscovery
from napari_shir.errors import ServerError
from napari_shir.paths import View
from napari_shir.slides.readers.crash_report import slide_crash
from napari_shir.system.processes import start_detached

_START_TIMEOUT_S = 180
_MAX_STARTS_IN_A_ROW = 3
_POLL_S = 0.03
_DYING_S = 10
_starting = threading.Lock()
_children: "dict[Path, subprocess.Popen[bytes]]" = {}  # the last server started, by its log file


def shir_command(*arguments: object) -> list[str]:
    """Build a command line for this environment's `shir`, whatever is on PATH or in the folder."""
    return [sys.executable, "-P", "-m", "napari_shir", *map(str, arguments)]


def _retrying(
    method: Callable[Concatenate[Client, Arguments], Reply],
) -> Callable[Concatenate["ManagedServer", Arguments], Reply]:
    """Turn a method of `Client` into one that starts the server, and asks again if it dies."""

    def ask(self: "ManagedServer", /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Reply:
        return self._ask(lambda client: method(client, *args, **kwargs))

    return ask


class ManagedServer:
    """A `Recommender` that joins the library's server or starts one, and restarts it if it dies.

    Its calls wait for that, so they belong off the Qt thread.
    """

    def __init__(self, library_root: Path) -> None:
        self._root = library_root
        self._discovery = ServerDiscovery(library_root)
        self._lease = self._discovery.register_viewer()
        self._connecting = threading.Lock()
        self._connection: tuple[ServerAddress, Client] | None = None
        self._starts = 0  # since the last answer

    recommend = _retrying(Client.recommend)
    similar_regions = _retrying(Client.similar_regions)
    evidence = _retrying(Client.evidence)
    telling_places = _retrying(Client.telling_places)
    prepare = _retrying(Client.prepare)
    status = _retrying(Client.status)

    def prefetch(self, views: Sequence[View], *, client: str = "") -> None:
        """Prefetch if a server is connected. This neither starts one nor waits for one."""
        if connection := self._connection:
            with suppress(ServerError):
                connection[1].prefetch(views, client=client)

    def start(self) -> None:
        """Start the server unless one is running or on its way, and do not wait for it."""
        with _starting:
            child = _children.get(self._discovery.log_file)
            if (child is None or child.poll() is not None) and not self._discovery.has_server():
                _children[self._discovery.log_file] = self._start()

    def close(self) -> None:
        """Let go of the server, which ends once no viewer holds it."""
        self._lease.release()

    def _ask(self, request: Callable[[Client], Reply]) -> Reply:
        client = self._client()
        try:
            reply = request(client)
        except ServerError as error:
            crash = slide_crash(self._log()) if error.__cause__ else None  # a restart clears it
            # A dying server closes its socket before its lock; on a busy machine, long before.
            deadline = time.monotonic() + (_DYING_S if error.__cause__ else 0)
            while (replacement := self._client()) is client and time.monotonic() < deadline:
                time.sleep(_POLL_S)
            if crash:
                self._starts = 0  # the slide crashed it; starting did not fail
                raise crash from error  # asking again would crash the next server too
            if replacement is client:
                raise
            reply = request(replacement)  # requests are stateless, so asking again is safe
        self._starts = 0
        return reply

    def _log(self) -> str:
        with suppress(OSError):
            return self._discovery.log_file.read_text("utf-8", "replace")
        return ""

    def _client(self) -> Client:
        with self._connecting:
            address = self._discovery.address() or self._await_server()
            if self._connection is None or self._connection[0] != address:
                self._connection = (address, Client(address.url, address.token))
            return self._connection[1]

    def _await_server(self) -> ServerAddress:
        deadline = time.monotonic() + _START_TIMEOUT_S
        while (address := self._discovery.address()) is None:
            if not self._lease.is_locked:
                raise ServerError("The viewer has closed.")
            if time.monotonic() > deadline:
                log_file = self._discovery.log_file
                raise ServerError(f"The model server did not start. See {log_file}.")
            self.start()
            time.sleep(_POLL_S)
        return address

    def _start(self) -> "subprocess.Popen[bytes]":
        log_file = self._discovery.log_file
        if self._starts >= _MAX_STARTS_IN_A_ROW:
            last_line = self._log().strip().rpartition("\n")[2]
            raise ServerError(f"The model server cannot start. {last_line} (See {log_file}.)")
        self._starts += 1
        with log_file.open("wb") as log:
            # Detached, because Ctrl-C in this viewer's terminal is not for other viewers.
            command = shir_command("serve", self._root, "--for-viewers")
            child = start_detached(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        threading.Thread(target=child.wait, daemon=True).start()  # leaves no zombie
        return child
