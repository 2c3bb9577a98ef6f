"""Results go to stdout; progress and remarks go to stderr."""

import json
import re
import sys
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from textwrap import shorten
from typing import TYPE_CHECKING, Any

from napari_shir.api.printout import Printout
from napari_shir.progress import Progress
from napari_shir.wording import table_lines

if TYPE_CHECKING:
    import rich.progress

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
_PROBLEMS_SHOWN = 10
_LOGGED_STEPS = 4
_QUERY_CHARACTERS = 300


def show(text: str) -> None:
    """Print a result on stdout."""
    print(_printable(text), flush=True)


def say(text: str) -> None:
    """Print a remark on stderr."""
    print(_printable(text), file=sys.stderr, flush=True)


def show_json(result: Any) -> None:
    """Print a result on stdout as JSON."""
    print(json.dumps(result, indent=2, allow_nan=False))


def show_result(as_json: bool, data: Any, text: str) -> None:
    """Print a result's `data` if `--json` was given, and otherwise its `text`."""
    if as_json:
        show_json(data)
    else:
        show(text)


def show_table(rows: Iterable[Sequence[object]], indent: str = "") -> None:
    """Print rows on stdout in aligned columns."""
    for line in table_lines(rows):
        show(indent + line)


def show_list(heading: str, lines: Sequence[object]) -> None:
    """Print a heading, and beneath it one line for each item."""
    listed = "".join(f"\n  {' '.join(str(line).split())}" for line in lines)
    show(f"{heading}{':' if lines else '.'}{listed}")


def show_recommendation(query: str, printout: Printout) -> None:
    """Print one query's differential, matches and notes."""
    show(f"{shorten(query, _QUERY_CHARACTERS)}{'' if printout.data['trained'] else ' (untrained)'}")
    for line in printout.lines:
        show(f"  {line}")


def say_problems(problems: Sequence[str]) -> None:
    """Say why slides were left out, for the first few of them."""
    for problem in problems[:_PROBLEMS_SHOWN]:
        say(f"Left out: {problem}")
    if len(problems) > _PROBLEMS_SHOWN:
        say(f"… and {len(problems) - _PROBLEMS_SHOWN} more slides were left out.")


@contextmanager
def progress_display(for_viewer: bool = False) -> Iterator[Progress]:
    """Show progress as bars on a terminal, a few lines a stage in a log, or JSON for a viewer."""
    if for_viewer:
        yield report_to_viewer
        return
    if not sys.stderr.isatty():
        logged: dict[str, int] = {}

        def log(stage: str, done: int, total: int) -> None:
            step = _LOGGED_STEPS * done // max(total, 1)
            if logged.get(stage) != step:
                logged[stage] = step
                say(f"{stage}: {done}/{total}")

        yield log
        return

    with ExitStack() as stack:
        # Only once there is progress to draw: rich is slow to import.
        bars = cache(lambda: stack.enter_context(_progress_bars()))
        task_of = cache(lambda stage: bars().add_task(stage))
        first_use = threading.Lock()

        def draw(stage: str, done: int, total: int) -> None:
            with first_use:
                bars().update(task_of(stage), completed=done, total=total)

        yield draw


def _progress_bars() -> "rich.progress.Progress":
    from rich import progress
    from rich.console import Console

    columns = (*progress.Progress.get_default_columns(), progress.MofNCompleteColumn())
    return progress.Progress(*columns, console=Console(stderr=True), redirect_stdout=False)


def report_to_viewer(stage: str, done: int, total: int, **values: float) -> None:
    """Print one line of progress, which the viewer reads as an `Activity`."""
    say(json.dumps({"stage": stage, "done": done, "total": total, "values": values}))


def _printable(text: str) -> str:
    """Replace control characters, so that a user's text cannot drive the terminal."""
    return _CONTROL_CHARACTERS.sub("\N{REPLACEMENT CHARACTER}", text)
