"""Runs and times `shir` and its server in processes of their own."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from figures import seconds

from napari_shir import Client
from napari_shir.api.managed import shir_command


def run_s(command: list[str]) -> float:
    """Time a command from the start of its process to the end."""
    return seconds(partial(subprocess.run, command, check=True, capture_output=True))


def shir_s(*arguments: object) -> float:
    return run_s(shir_command(*arguments))


def import_torch_s() -> float:
    return run_s([sys.executable, "-c", "import torch"])


@contextmanager
def running_server(root: Path) -> Iterator[Client]:
    """Gives a client of the library's server, once that has loaded everything."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(shir_command("serve", root), **pipes) as server:
        try:
            server.stdout.readline()
            (client := Client.for_library(root)).prepare()
            yield client
        finally:
            server.terminate()
