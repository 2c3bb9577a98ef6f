"""A model server that starts when it is needed and ends with its last viewer."""

import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from napari_shir.api.client import Client
from napari_shir.api.discovery import ServerAddress, ServerDiscovery
from napari_shir.api.types import DEFAULT_TOP, EvidenceMap, Recommendation, SimilarRegions, Status
from napari_shir.errors import ServerError
from napari_shir.options import Blinding, SearchOptions
from napari_shir.paths import View
from napari_shir.slides.polygon import Polygon
from napari_shir.slides.readers.crash_report import slide_crash

_START_TIMEOUT_S = 180
_MAX_STARTS_IN_A_ROW = 3
_POLL_S = 0.1
_DYING_S = 10

Reply = TypeVar("Reply")


def shir_command(*arguments: object) -> list[str]:
    """The `shir` of this environment, whatever is on PATH or in the working folder."""
    return [sys.executable, "-P", "-m", "napari_shir", *map(str, arguments)]


class ManagedServer:
    """A recommender that joins the library's server, or starts one, and again if it dies.

    Its calls wait for that, so they belong off the Qt thread.
    """

    def __init__(self, library_root: Path) -> None:
        self._root = library_root
        self._discovery = ServerDiscovery(library_root)
        self._lease = self._discovery.numbering_viewer()
        self._connecting = threading.Lock()
        self._connection: tuple[ServerAddress, Client] | None = None
        self._starts = 0  # since the last answer

    def recommend(
        self,
        views: Sequence[View] = (),
        top: int = DEFAULT_TOP,
        text: str = "",
        options: SearchOptions | None = None,
        *,
        like: Sequence[View] = (),
        unlike: Sequence[View] = (),
    ) -> Recommendation:
        asked = (views, top, text, options)
        return self._ask(lambda client: client.recommend(*asked, like=like, unlike=unlike))

    def prefetch(self, views: Sequence[View]) -> None:
        """It neither starts a server nor waits for one."""
        if connection := self._connection:
            with suppress(ServerError):
                connection[1].prefetch(views)

    def similar_regions(
        self,
        view: View,
        polygon: Polygon = (),
        top: int = DEFAULT_TOP,
        blinding: Blinding | None = None,
        *,
        like: Sequence[View] = (),
        unlike: Sequence[View] = (),
    ) -> SimilarRegions:
        asked = (view, polygon, top, blinding)
        return self._ask(lambda client: client.similar_regions(*asked, like=like, unlike=unlike))

    def evidence(
        self,
        slide_id: int,
        label: str,
        views: Sequence[View] | None = None,
        most_tiles: int | None = None,
    ) -> EvidenceMap:
        return self._ask(lambda client: client.evidence(slide_id, label, views, most_tiles))

    def prepare(self) -> Status:
        return self._ask(Client.prepare)

    def status(self) -> Status:
        return self._ask(Client.status)

    def close(self) -> None:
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
                self._starts = 0  # it did start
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
        child: subprocess.Popen[bytes] | None = None
        deadline = time.monotonic() + _START_TIMEOUT_S
        while (address := self._discovery.address()) is None:
            if not self._lease.is_locked:
                raise ServerError("The viewer has closed.")
            if time.monotonic() > deadline:
                raise ServerError(
                    f"The model server did not start. See {self._discovery.log_file}."
                )
            if (child is None or child.poll() is not None) and not self._discovery.has_server():
                child = self._start()
            time.sleep(_POLL_S)
        return address

    def _start(self) -> "subprocess.Popen[bytes]":
        log_file = self._discovery.log_file
        if self._starts >= _MAX_STARTS_IN_A_ROW:
            last_words = self._log().strip().rpartition("\n")[2]
            raise ServerError(f"The model server cannot start. {last_words} (See {log_file}.)")
        self._starts += 1
        with log_file.open("wb") as log:
            child = subprocess.Popen(
                shir_command("serve", self._root, "--for-viewers"),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,  # Ctrl-C in this viewer's terminal is not for other viewers
            )
        threading.Thread(target=child.wait, daemon=True).start()  # leaves no zombie
        return child
