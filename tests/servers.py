"""A real model server, in a process of its own."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from napari_shir.api.managed import shir_command

PATIENCE_S = 180


@contextmanager
def server_process(root, stderr=None):
    """Yields the server's process and its URL."""
    command = shir_command("serve", root)
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=stderr, text=True) as server,
        ThreadPoolExecutor(1) as reader,  # a pipe cannot be read with a timeout
    ):
        try:
            yield server, reader.submit(server.stdout.readline).result(PATIENCE_S).strip()
        finally:
            server.terminate()
            try:
                server.wait(PATIENCE_S)
            finally:
                server.kill()


@contextmanager
def serving(root):
    """Yields the server's URL."""
    with server_process(root) as (_, url):
        yield url
