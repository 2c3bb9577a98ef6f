"""Commands that open the viewer: view, demo."""

import os
import sys
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Annotated

import typer

from napari_shir.api.printout import Printout
from napari_shir.cli import output
from napari_shir.errors import ShirError
from napari_shir.system.quick_imports import quick_imports


def view(
    library: Annotated[Path | None, typer.Argument(metavar="[LIBRARY]")] = None,
    slide: Annotated[Path | None, typer.Argument(metavar="[SLIDE]")] = None,
    in_process: Annotated[
        bool, typer.Option("--in-process", help="Run the model in the viewer, with no server.")
    ] = False,
    server: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Use the server of this address file, as through an SSH tunnel."
        ),
    ] = None,
) -> None:
    """Open napari with the dock."""
    from napari_shir.api import Client, ManagedServer, Recommender
    from napari_shir.library import Library
    from napari_shir.slides import is_slide, open_slide

    names_no_library = library and slide is None and not Library.exists(library)
    if library and names_no_library and (library.is_file() or is_slide(library)):
        library, slide = None, library
    opened = Library(library, create=False) if library else None
    if slide:
        open_slide(slide)  # a bad file is reported here, not in a window
    if in_process and server:
        raise ShirError("Give either --in-process or --server.")
    if (in_process or server) and library is None:
        option = "--server FILE" if server else "--in-process"
        raise ShirError(f"{option} needs a library: shir view LIBRARY {option}.")
    recommender: Recommender | None = None
    if server and opened:
        recommender = Client.for_library(opened.root, server)
        recommender.status()  # a tunnel that is down is reported here too
    _require_display("Use `shir recommend` here, or run the viewer on a desktop.")
    # The engine comes first: loading torch after a viewer has opened crashes on Linux.
    if in_process and opened:
        from napari_shir.engine import Engine

        recommender = Engine(opened, defers_backlog=True)
        recommender.load_torch()
    with ExitStack() as stack:
        if opened and recommender is None:  # it then loads on another core while napari does
            stack.enter_context(closing(ManagedServer(opened.root))).start()
        with quick_imports():
            from napari_shir.viewer.launch import open_viewer, run
        dock = open_viewer(opened, slide, recommender)
    run(dock)


def demo(
    screenshot: Annotated[
        Path | None,
        typer.Option(metavar="PNG", help="Browse by script, save the window's picture and exit."),
    ] = None,
    cases: Annotated[
        Path | None,
        typer.Option(metavar="TABLE", help="Use your cases, with one patient kept unseen."),
    ] = None,
    folder: Annotated[
        Path | None, typer.Option(help="Keep the demo's files here, not in a temporary folder.")
    ] = None,
) -> None:
    """Build a sample library, train on it, and open the viewer on an unseen slide."""
    _require_display("Run `make demo`, or `xvfb-run shir demo --screenshot demo.png`.")
    from napari_shir.cli.demo import prepare_demo

    with ExitStack() as stack:
        if folder is None:
            temporary = tempfile.TemporaryDirectory(prefix="shir-demo-", ignore_cleanup_errors=True)
            folder = Path(stack.enter_context(temporary))
        prepared = prepare_demo(folder, cases)
        from napari_shir.viewer.launch import open_viewer, run
        from napari_shir.viewer.tour import tour

        dock = open_viewer(prepared.library, prepared.slide, remember=False)
        if screenshot is None:
            run(dock)
            return
        output.show_recommendation(prepared.description, Printout.of(tour(dock, screenshot)))
        output.say(f"The window's picture is {screenshot}.")


def _require_display(advice: str) -> None:
    """Without one, Qt aborts the process."""
    variables = ("DISPLAY", "WAYLAND_DISPLAY")
    if sys.platform == "linux" and not any(map(os.environ.get, variables)):
        raise ShirError(f"There is no display to open the viewer on. {advice}")
