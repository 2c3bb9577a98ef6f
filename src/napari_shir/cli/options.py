"""Arguments that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from napari_shir.errors import ShirError
from napari_shir.progress import Progress
from napari_shir.system.quick_imports import quick_imports

if TYPE_CHECKING:
    from napari_shir.engine import Engine
    from napari_shir.library import CaseSource, Library

LibraryFolder = Annotated[Path, typer.Argument(metavar="LIBRARY", help="The library's folder.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
ForViewer = Annotated[bool, typer.Option("--for-viewer", hidden=True)]
Scheduler = Annotated[
    str | None,
    typer.Option(
        metavar="ADDRESS",
        help="Encode on this dask.distributed cluster, whose workers share the storage.",
    ),
]
Columns = Annotated[
    list[str] | None,
    typer.Option(
        "--column",
        metavar="FIELD=HEADER",
        help="Which of the table's columns holds a field, such as label=Diagnosis. Repeatable.",
    ),
]
SlideFolder = Annotated[
    Path | None,
    typer.Option(
        "--slides", metavar="FOLDER", help="Where to find slides that a table only names."
    ),
]
FeatureFolder = Annotated[
    Path | None,
    typer.Option(
        "--features",
        metavar="FOLDER",
        help="Where to find features made elsewhere (.h5, .pt, .npy), named like the slides.",
    ),
]
SampledPatches = Annotated[int, typer.Option(help="Of each slide, for the patches method.")]
KeptPatches = Annotated[int, typer.Option(help="Of those, how many of the bluest are encoded.")]


def pairs(option: str, texts: list[str] | None, example: str) -> dict[str, str]:
    """Parse a repeated NAME=VALUE option. The values of one name are joined with `;`."""
    found: dict[str, str] = {}
    for text in texts or ():
        name, _, value = (part.strip() for part in text.partition("="))
        if not (name and value):
            raise ShirError(f"{option} {text} is not NAME=VALUE, such as {example}.")
        found[name] = f"{found[name]};{value}" if name in found else value
    return found


def open_library(root: Path) -> "Library":
    """Open a library that must already exist."""
    from napari_shir.library import Library

    return Library(root, create=False)


def open_engine(root: Path, progress: Progress, for_images: bool = False) -> "Engine":
    """Make an engine for a library that must already exist. `for_images` imports torch now."""
    with quick_imports():
        from napari_shir.engine import Engine

        library = open_library(root)
        if for_images:
            import napari_shir.engine.image_engine  # noqa: F401
    return Engine(library, progress)


def case_source(
    path: Path,
    mpp: float | None,
    columns: list[str] | None,
    slide_folder: Path | None,
    feature_folder: Path | None = None,
) -> "CaseSource":
    """Describe a table or folder of cases from a command's options."""
    from napari_shir.library import CaseSource

    mapping = {k.lower(): v for k, v in pairs("--column", columns, "label=Diagnosis").items()}
    return CaseSource(path, mpp, mapping, slide_folder, feature_folder)
