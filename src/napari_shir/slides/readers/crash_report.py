"""Naming the slide when a decoder that runs in this process crashes it.

After a crash only `faulthandler` still runs, and all that it prints is the stack. So a slide is
opened and read from within a function that is named after it.
"""

import faulthandler
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import FunctionType
from typing import Any

from napari_shir.errors import SlideError

_MARK = "reading the slide "
_IN_CRASHED_THREAD = re.compile(
    rf"^Current thread .*\n(?:  .*\n)*?  .* in {_MARK}(.*)", re.MULTILINE
)


def caller_named_after(path: Path) -> Callable[..., Any]:
    """Return a function that calls its first argument, and has the path in its own name."""
    if sys.__stderr__ and not faulthandler.is_enabled():
        with suppress(OSError, ValueError):  # it has been closed
            faulthandler.enable(sys.__stderr__)
    return FunctionType(_call.__code__.replace(co_name=f"{_MARK}{path}"), globals())


def _call(function: Callable[..., Any], *arguments: object) -> Any:
    return function(*arguments)


def slide_crash(printed: str) -> SlideError | None:
    """Return the error to show if a dead process's output says that a slide crashed it."""
    if not (found := _IN_CRASHED_THREAD.search(printed)):
        return None
    return SlideError(f"{found[1]} crashes its decoder. Restore it from its source, or remove it.")
