"""The `shir` command. Each command imports what it needs when it runs, so help is instant.

A command is a function in one of the `*_commands` modules, and is registered below. `options` has
the arguments that several share, and `output` does all the printing. `evaluation_tables` lays out
an evaluation's figures.
"""

import atexit
import gc
import io
import sys

import typer

from napari_shir.cli import (
    encoder_commands,
    feature_commands,
    library_commands,
    path_commands,
    search_commands,
    training_commands,
    upkeep_commands,
    viewer_commands,
)
from napari_shir.cli.output import say
from napari_shir.errors import ShirError
from napari_shir.system.processes import exit_when_cancelled

app = typer.Typer(
    help="Recommends diagnosed cases from your archive while you browse a slide. "
    "For research, not for diagnosis.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(viewer_commands.demo)
app.command()(library_commands.info)
app.command("import")(library_commands.import_)
app.command()(library_commands.cases)
app.command()(library_commands.report)
app.command()(upkeep_commands.history)
app.command()(upkeep_commands.undo)
app.command()(encoder_commands.encoders)
app.command()(training_commands.index)
app.command()(training_commands.train)
app.command()(training_commands.models)
app.command()(training_commands.evaluate)
app.command()(search_commands.recommend)
app.command()(search_commands.regions)
app.command()(search_commands.heatmap)
app.command()(feature_commands.export_features)
app.add_typer(path_commands.app, name="paths")
app.command()(upkeep_commands.check)
app.command()(upkeep_commands.backup)
app.command()(viewer_commands.view)
app.command()(search_commands.serve)


def main() -> None:
    """Run `shir`, and show an error that the user can fix as one line with no traceback."""
    exit_when_cancelled()
    atexit.register(gc.freeze)  # with torch, the collections at exit take a third of a second
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # on Windows, a pipe has the local code page
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        app(prog_name="shir")
    except (ShirError, OSError) as error:
        say(f"Error: {error}")
        sys.exit(1)
