"""Starts the server, publishes its port and token, and decides when it ends."""

import gc
import logging
import secrets
import socket
import threading
import time
from collections.abc import Callable
from pathlib import Path

import uvicorn

from napari_shir.api.discovery import ServerAddress, ServerDiscovery
from napari_shir.errors import ServerError
from napari_shir.library import Library
from napari_shir.system.quick_imports import quick_imports

LOOPBACK = "127.0.0.1"
_VIEWER_CHECK_S = 0.5


def serve(
    library: Library, port: int, for_viewers: bool, on_listening: Callable[[str, Path], None]
) -> None:
    """Serve until interrupted or, with `for_viewers`, until the last viewer has gone.

    Such a server also leaves a large backlog to the viewers' `shir index`.
    Port 0 takes a free one. `on_listening` gets the URL and the file that holds the token.
    """
    discovery = ServerDiscovery(library.root)
    with discovery.serving(), _listen(port) as listener:
        # These take seconds to import; by now other viewers can see that a server is on its way.
        with quick_imports():
            import napari_shir.engine.image_engine  # noqa: F401  (or the first request would wait)
            from napari_shir.engine import Engine
            from shir_server.app import create_app

        def stop_indexing_on_exit(stage: str, done: int, total: int) -> None:
            if server.should_exit:
                raise ServerError("The model server is stopping.")

        address = ServerAddress(
            url=f"http://{LOOPBACK}:{listener.getsockname()[1]}", token=secrets.token_urlsafe(32)
        )
        engine = Engine(library, stop_indexing_on_exit, for_viewers)
        app = create_app(engine, address.token)
        server = uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_keep_alive=60))
        if for_viewers:
            threading.Thread(target=_end_when_unused, args=(server, discovery), daemon=True).start()
        else:
            discovery.write_marker(address)
        _keep_file_contents_out_of_the_log()
        gc.freeze()  # a full collection of torch's objects would stall a request for 0.2 s
        discovery.publish(address)
        on_listening(address.url, discovery.address_file)
        server.run([listener])


def _keep_file_contents_out_of_the_log() -> None:
    """The readers of slides quote a file's tags in their warnings."""
    logging.captureWarnings(True)
    logging.basicConfig(handlers=[logging.NullHandler()], force=True)
    logging.getLogger("napari_shir").addHandler(logging.StreamHandler())  # such as an unused GPU


def _listen(port: int) -> socket.socket:
    try:
        listener = socket.create_server((LOOPBACK, port))
    except OSError as error:
        raise ServerError(f"Port {port} is taken or not allowed. Choose another --port.") from error
    # asyncio sets this only on its own sockets; without it each reply waits 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _end_when_unused(server: uvicorn.Server, discovery: ServerDiscovery) -> None:
    while discovery.has_viewers():
        time.sleep(_VIEWER_CHECK_S)
    server.should_exit = True
