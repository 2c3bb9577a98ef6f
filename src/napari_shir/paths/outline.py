"""An outline on a slide."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from shapely import Polygon


@dataclass(frozen=True)
class Outline:
    """An area that somebody drew on a slide, with its label and name if it has them."""

    polygon: "Polygon"  # x and y in full-resolution pixels; it may have holes
    label: str | None = None
    name: str = ""


def as_label(class_name: str) -> str | None:
    """Turn another program's class name into a label, without the signs that separate labels."""
    return " ".join(class_name.replace(";", ",").replace("|", ",").split()) or None


def enclosed(rings: Sequence[Any]) -> list["Polygon"]:
    """Return the areas inside the first ring of x and y, and outside the others.

    A ring that crosses itself, as a freehand one often does, encloses several areas. A line
    encloses none.
    """
    import shapely  # slow to import, and most commands meet no outline

    if not rings or len(rings[0]) < 3:
        return []
    shell, *holes = (shapely.Polygon(ring) for ring in rings if len(ring) >= 3)
    whole = shapely.Polygon(shell.exterior, [hole.exterior for hole in holes])
    if not whole.is_valid:
        whole = shapely.make_valid(shell) - shapely.union_all(shapely.make_valid(holes))
    return [part for part in shapely.get_parts(shapely.get_parts(whole)) if part.area > 0]
