"""A search's result as the command line prints it. The server makes the same for a command."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from napari_shir.wording import table_lines

if TYPE_CHECKING:
    from napari_shir.api.types import Match, Recommendation, SimilarRegions
    from napari_shir.library import Library
    from napari_shir.paths import View

_BULKY = {"tiles", "cell_attention"}


@dataclass(frozen=True)
class Printout:
    """Plain text and JSON, so that printing it needs no slow import."""

    data: dict[str, Any]  # for `--json`
    lines: list[str]
    problems: list[str]  # why slides of the archive were left out

    @classmethod
    def of(cls, result: "Recommendation", problems: Sequence[str] = ()) -> "Printout":
        """Write a recommendation's differential, matches and notes."""
        lines, rows = [], []
        if result.differential:
            shown = result.likely_diagnoses()
            likely = " · ".join(f"{d.label} {d.amount(result.neighbours)}" for d in shown)
            is_unchecked = result.differential[0].share is not None and not result.calibrated
            lines.append(f"Differential: {likely}{' (not calibrated)' * is_unchecked}")
        for rank, match in enumerate(result.matches, 1):
            sides = " + ".join(match.sides) if 0 < result.text_weight < 1 else ""
            yours = f"yours {_place(match.query_view)}" if match.query_view else ""
            rows.append((rank, *_match_cells(match), yours, sides, match.passage))
        data = result.model_dump(mode="json", exclude=_BULKY)
        return cls(data, [*lines, *table_lines(rows), *result.notes], list(problems))

    @classmethod
    def of_regions(cls, result: "SimilarRegions", library: "Library") -> "Printout":
        """Write a line for each region, with its slide's file, and then the extent compared."""
        data, rows = result.model_dump(mode="json"), []
        for rank, (match, own) in enumerate(zip(result.matches, data["matches"], strict=True), 1):
            assert match.slide_id  # a region always has one
            own["slide"] = str(library.slide(match.slide_id).path)
            rows.append((rank, *_match_cells(match), own["slide"]))
        searched = [f"Searched: {_place(result.searched)}"] if result.searched else []
        return cls(data, [*table_lines(rows), *searched], [])


def _match_cells(match: "Match") -> tuple[str, ...]:
    """Format a match. Its region is written as `--like` and `--unlike` take it."""
    resemblance = "" if match.resemblance is None else f"resemblance {match.resemblance:.2f}"
    place = f":{_place(match.view)}" if match.view else ""
    theirs = f"theirs {match.slide_id}{place}" if match.slide_id and "image" in match.sides else ""
    return match.case_id, f"{match.score:.3f}", "; ".join(match.labels), resemblance, theirs


def _place(view: "View") -> str:
    return f"{view.x},{view.y},{view.width},{view.height}"
