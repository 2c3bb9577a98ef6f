"""The routes by which `shir recommend`, `regions` and `heatmap` use a running server.

Each answers as the command would by itself, or else refuses.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from fastapi import FastAPI
from pydantic import BaseModel, Field

from napari_shir.api import types
from napari_shir.api.printout import Printout
from napari_shir.engine import Engine
from napari_shir.engine.queries import listed_slide
from napari_shir.errors import ServerError
from napari_shir.options import METHODS, SearchOptions
from napari_shir.paths import View

_UNINDEXED = "This server has left some slides for `shir index`, so it cannot search them all."
_TURNS = 2  # a request that brings a new view does not refine the earlier ones


class RecommendCommand(types.RecommendRequest, frozen=True):
    """The arguments of `shir recommend`. With a slide and no `views`, it asks about all of it."""

    slide_id: int | None = None
    mpp: float | None = None


class RegionsCommand(BaseModel, frozen=True, extra="forbid"):
    """The arguments of `shir regions`."""

    slide_id: int
    view: View | None = None
    polygon: Annotated[tuple[tuple[float, float], ...], Field(fail_fast=True)] = ()
    mpp: float | None = None
    top: int = types.DEFAULT_TOP
    like: types.Views = ()
    unlike: types.Views = ()
    where: dict[str, str] | None = None


class HeatmapCommand(BaseModel, frozen=True, extra="forbid"):
    """The arguments of `shir heatmap`."""

    slide_id: int
    label: str | None = None
    mpp: float | None = None


class PrintoutReply(BaseModel, frozen=True):
    """What a command prints, and the file that was searched with."""

    slide: Path | None
    result: Printout


class HeatmapReply(BaseModel, frozen=True):
    """The map that `shir heatmap` writes, and the file that it is of."""

    slide: Path
    result: types.EvidenceMap


def add_command_routes(app: FastAPI, engine: Engine) -> None:
    """Add the routes, which answer with this engine."""
    first_rules = _own_rules(engine)

    def require_same_rules() -> None:
        if _own_rules(engine) != first_rules:
            raise ServerError("The library's rules have changed since this server started.")

    @app.post("/v1/commands/recommend")
    def recommend(command: RecommendCommand) -> PrintoutReply:
        require_same_rules()
        if command.slide_id is None:
            result = engine.recommend((), command.top, command.text, command.options)
            return PrintoutReply(slide=None, result=Printout.of(result))
        file = listed_slide(engine.library, command.slide_id).path
        result = _recommend_in_full(engine, file, command)
        has_image = METHODS[(command.options or SearchOptions()).method].image
        problems = engine.status().problems if has_image else ()
        return PrintoutReply(slide=file, result=Printout.of(result, problems))

    @app.post("/v1/commands/regions")
    def regions(command: RegionsCommand) -> PrintoutReply:
        require_same_rules()
        file = listed_slide(engine.library, command.slide_id).path
        with _whole_archive(engine):
            result = engine.similar_regions_of_slide(
                file,
                command.view.rect if command.view else None,
                command.polygon,
                command.mpp,
                command.top,
                like=command.like,
                unlike=command.unlike,
                where=command.where,
            )
        return PrintoutReply(slide=file, result=Printout.of_regions(result, engine.library))

    @app.post("/v1/commands/heatmap")
    def heatmap(command: HeatmapCommand) -> HeatmapReply:
        file = listed_slide(engine.library, command.slide_id).path
        if command.label is None:  # so that all of the slide chooses the label, not a sample
            _recommend_in_full(engine, file, RecommendCommand(mpp=command.mpp))
        evidence = engine.evidence_of_slide(file, command.label, command.mpp)
        return HeatmapReply(slide=file, result=evidence)


def _own_rules(engine: Engine) -> dict[Path, int]:
    """Say when each of the library's files of rules was last changed."""
    return {file: file.lstat().st_mtime_ns for file in engine.library.root.glob("rules/*.toml")}


def _recommend_in_full(
    engine: Engine, file: Path, command: RecommendCommand
) -> types.Recommendation:
    """Answer from all of each wide view. The viewer's server would answer from a sample."""
    rects = [view.rect for view in command.views]
    options = replace(command.options or SearchOptions(), most_tiles=sys.maxsize)
    asked = (file, rects, command.mpp, command.top, command.text, options)
    with _whole_archive(engine):
        for _ in range(_TURNS):
            result = engine.recommend_slide(*asked, like=command.like, unlike=command.unlike)
            if result.done >= result.total:
                return result
    raise ServerError("This server could not encode all of the views.")


@contextmanager
def _whole_archive(engine: Engine) -> Iterator[None]:
    """Refuse if tissue waits to be indexed, which a search may itself be the first to notice."""
    if (status := engine.status()).pending_cases:
        raise ServerError(_UNINDEXED)
    if status.problems:  # a command tries those slides again, since their drive may be back
        engine.index()
    yield
    if engine.status().pending_cases:
        raise ServerError(_UNINDEXED)
