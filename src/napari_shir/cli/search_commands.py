"""Commands that ask the model: recommend, regions, heatmap, serve.

A search goes to the library's server if that is running and may answer it.
"""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

from napari_shir.api.commands import ask_running_server
from napari_shir.api.printout import Printout
from napari_shir.cli import options, output
from napari_shir.errors import ShirError
from napari_shir.options import KEPT_PATCHES, METHODS, SAMPLED_PATCHES, Order, SearchOptions

if TYPE_CHECKING:
    from napari_shir.paths import View

_ANY_WHOLE_SLIDE = "0,0,1e9,1e9"

ViewFields = dict[str, Any]  # a `View`, whose import would slow a command that asks the server

SlideScale = Annotated[float | None, typer.Option(help="The slide's µm/px.")]
Where = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME=VALUE", help="Only such cases, as pT=T3 or site=A. Repeatable."),
]
SlideFeatures = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="The slide's features, for a library of imported ones."),
]
Top = Annotated[int, typer.Option(min=1, help="How many matches to list.")]
Like = Annotated[
    list[str] | None,
    typer.Option(
        metavar="ID:X,Y,W,H",
        help='A region that an earlier answer gave as "theirs", to find more like it. Repeatable.',
    ),
]
Unlike = Annotated[
    list[str] | None,
    typer.Option(metavar="ID:X,Y,W,H", help="Such a region, to find fewer like it. Repeatable."),
]


def recommend(
    library: options.LibraryFolder,
    slide: Annotated[Path | None, typer.Argument(metavar="[SLIDE]")] = None,
    view: Annotated[
        list[str] | None,
        typer.Option(
            metavar="X,Y,W,H",
            help="A view in full-resolution pixels; repeat it for a path. Without one, the "
            "whole slide is asked about.",
        ),
    ] = None,
    cases: Annotated[
        Path | None, typer.Option(metavar="TABLE", help="Rank for each case of a table or folder.")
    ] = None,
    text: Annotated[str | None, typer.Option(help="Notes, a draft or a few words.")] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The text, from a text file or a PDF.")
    ] = None,
    text_weight: Annotated[
        float | None, typer.Option(help="From 0 (the image alone) to 1 (the text alone).")
    ] = None,
    where: Where = None,
    method: Annotated[
        str, typer.Option(metavar="NAME", help=f"One of: {', '.join(METHODS)}.")
    ] = "default",
    order: Annotated[
        str,
        typer.Option(
            metavar="NAME", help="diagnosis: the likeliest first. resemblance: by look alone."
        ),
    ] = "diagnosis",
    like: Like = None,
    unlike: Unlike = None,
    sampled_patches: options.SampledPatches = SAMPLED_PATCHES,
    kept_patches: options.KeptPatches = KEPT_PATCHES,
    mpp: Annotated[
        float | None, typer.Option(help="SLIDE's µm/px; with --cases, of slides that state none.")
    ] = None,
    top: Top = 10,
    column: options.Columns = None,
    slides: options.SlideFolder = None,
    features: Annotated[
        Path | None,
        typer.Option(
            metavar="PATH",
            help="For a library of imported features: SLIDE's file of them or, with --cases, "
            "their folder.",
        ),
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Rank the archive for a slide, a text, both, or each case of a table. No case is added.

    SLIDE may also be a file of features.
    """
    words = f"{text or ''}\n\n{_read_report(report) if report else ''}".strip()
    if bool(slide or words) == bool(cases):
        raise ShirError("Give either --cases TABLE, or a slide, --text or --report FILE.")
    if view and not slide:
        raise ShirError("--view is a place on a slide, so it needs one.")
    if features and not (slide or cases):
        raise ShirError("--features gives the features of a slide or of --cases, so it needs one.")
    if (like or unlike) and not slide:
        raise ShirError("--like and --unlike refine the search for one slide, so they need one.")
    liked, unliked = _parse_marks("--like", like), _parse_marks("--unlike", unlike)
    views, filters = list(map(_parse_view, view or ())), options.pairs("--where", where, "pT=T3")
    search = SearchOptions(
        method, text_weight, filters, None, sampled_patches, kept_patches, order=cast(Order, order)
    )
    chosen = METHODS[method]
    if not (cases or (slide and chosen.image) or (words and chosen.text)):
        raise ShirError(f"The {method} method compares {chosen.description}, and none was given.")
    query = str(slide or report or text)
    asked = {"views": views, "mpp": mpp, "top": top, "text": words, "options": asdict(search)}
    asked |= {"like": liked, "unlike": unliked}
    if not (cases or features) and (
        reply := ask_running_server(library, "recommend", slide, asked)
    ):
        printouts = [(query, Printout(**reply))]
        problems = printouts[0][1].problems
    else:
        rects = [own.rect for own in _as_views(views)]
        marks: dict[str, Any] = {"like": _as_views(liked), "unlike": _as_views(unliked)}
        with output.progress_display() as progress:
            engine = options.open_engine(library, progress, bool(slide and chosen.image))
            if cases:
                source = options.case_source(cases, mpp, column, slides, features)
                results = engine.recommend_cases(source, top, search)
            elif slide:
                marks["features"] = features
                found = engine.recommend_slide(slide, rects, mpp, top, words, search, **marks)
                results = [(query, found)]
            else:
                results = [(query, engine.recommend((), top, words, search))]
        printouts = [(name, Printout.of(result)) for name, result in results]
        problems = engine.status().problems
    if slide and not words:
        _require_tissue(printouts[0][1])
    output.say_problems(problems)
    if as_json:
        output.show_json([{"query": name} | printout.data for name, printout in printouts])
    else:
        for name, printout in printouts:
            output.show_recommendation(name, printout)


def regions(
    library: options.LibraryFolder,
    slide: Path,
    view: Annotated[
        str | None,
        typer.Option(metavar="X,Y,W,H", help="A rectangle; by default, the whole slide."),
    ] = None,
    polygon: Annotated[
        str | None, typer.Option(metavar="'X,Y X,Y X,Y…'", help="An outline, by its corners.")
    ] = None,
    where: Where = None,
    like: Like = None,
    unlike: Unlike = None,
    mpp: SlideScale = None,
    features: SlideFeatures = None,
    top: Top = 10,
    as_json: options.AsJson = False,
) -> None:
    """Find the archived regions most like a part of a slide, one for each case."""
    if view and polygon:
        raise ShirError("Give either --view or --polygon.")
    filters = options.pairs("--where", where, "pT=T3")
    box, corners = _parse_view(view) if view else None, _parse_polygon(polygon or "")
    liked, unliked = _parse_marks("--like", like), _parse_marks("--unlike", unlike)
    asked: dict[str, Any] = {"view": box, "polygon": corners, "mpp": mpp, "top": top}
    asked |= {"where": filters, "like": liked, "unlike": unliked}
    if not features and (reply := ask_running_server(library, "regions", slide, asked)):
        printout = Printout(**reply)
    else:
        with output.progress_display() as progress:
            engine = options.open_engine(library, progress, for_images=True)
            result = engine.similar_regions_of_slide(
                slide,
                _as_views([box])[0].rect if box else None,
                corners,
                mpp,
                top,
                like=_as_views(liked),
                unlike=_as_views(unliked),
                features=features,
                where=filters,
            )
        printout = Printout.of_regions(result, engine.library)
    if as_json:
        output.show_json({"query": str(slide)} | printout.data)
        return
    for line in printout.lines:
        output.show(line)
    for note in printout.data["notes"]:
        output.say(note)


def heatmap(
    library: options.LibraryFolder,
    slide: Path,
    out: Annotated[Path, typer.Argument(metavar="OUT.tif")],
    label: Annotated[
        str | None, typer.Option(help="By default, the slide's most likely diagnosis.")
    ] = None,
    mpp: SlideScale = None,
    features: SlideFeatures = None,
) -> None:
    """Write a map of the evidence for a label, from 0 to 1, that spans the slide."""
    from napari_shir.api import EvidenceMap
    from napari_shir.engine.query_files import QueryFiles
    from napari_shir.slides.map_file import check_map_target, write_map

    check_map_target(out)
    asked = {"label": label, "mpp": mpp}
    if not features and (reply := ask_running_server(library, "heatmap", slide, asked)):
        evidence = EvidenceMap.model_validate_json(json.dumps(reply))
    else:
        with output.progress_display() as progress:
            engine = options.open_engine(library, progress, for_images=True)
            evidence = engine.evidence_of_slide(slide, label, mpp, features=features)
    file = QueryFiles(options.open_library(library)).describe(slide, mpp, features)
    write_map(out, evidence.values, file, evidence.label)
    for note in evidence.notes:
        output.say(note)
    output.show(f"Wrote the evidence for {evidence.label} to {out}.")


def serve(
    library: options.LibraryFolder,
    port: Annotated[int, typer.Option(min=0, max=65535, help="By default, any free one.")] = 0,
    for_viewers: Annotated[bool, typer.Option("--for-viewers", hidden=True)] = False,
) -> None:
    """Run the model server, on this machine's loopback address only. The viewer starts its own."""
    import shir_server

    def announce(url: str, address_file: Path) -> None:
        output.show(url)
        output.say(f"Its address and token are in {address_file}. Stop the server with Ctrl-C.")

    shir_server.serve(options.open_library(library), port, for_viewers, announce)


def _read_report(file: Path) -> str:
    from napari_shir.reports import read_report

    return read_report(file)


def _require_tissue(printout: Printout) -> None:
    result = printout.data
    if not (any(result["attention"]) or result["matches"] or result["unfamiliar"]):
        raise ShirError(" ".join(result["notes"]))


def _parse_view(text: str) -> ViewFields:
    try:
        return _view_on(0, text)
    except (ValueError, OverflowError):
        raise ShirError(f"--view {text} is not X,Y,W,H, such as 0,0,1792,1344.") from None


def _parse_marks(option: str, texts: list[str] | None) -> list[ViewFields]:
    marks = []
    for text in texts or ():
        slide_id, has_place, place = text.partition(":")
        try:
            marks.append(_view_on(int(slide_id), place if has_place else _ANY_WHOLE_SLIDE))
        except (ValueError, OverflowError):
            raise ShirError(
                f"{option} {text} is not ID:X,Y,W,H, such as 12:448,0,300,300. Copy it from after "
                '"theirs" in an earlier answer.'
            ) from None
    return marks


def _view_on(slide_id: int, place: str) -> ViewFields:
    x, y, width, height = (round(float(part)) for part in place.split(","))
    return {"slide_id": slide_id, "x": x, "y": y, "width": width, "height": height}


def _as_views(views: list[ViewFields]) -> "list[View]":
    from napari_shir.paths import View

    return [View(**fields) for fields in views]


def _parse_polygon(text: str) -> list[tuple[float, float]]:
    try:
        numbers = [float(part) for part in text.replace(",", " ").replace(";", " ").split()]
        return list(zip(numbers[::2], numbers[1::2], strict=True))
    except ValueError:
        raise ShirError(f"--polygon {text} is not corners, such as '0,0 900,0 0,900'.") from None
