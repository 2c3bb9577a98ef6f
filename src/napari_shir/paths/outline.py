"""Outlines on a slide, and the labels that they give (DRA-Net, sections IV-A and IV-D)."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from napari_shir.paths.view import View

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


@dataclass(frozen=True)
class OutlineLabels:
    """The labels that outlines give to a path's views, and to the path as a whole."""

    views: Mapping[View, str]  # of those that a labelled outline reaches
    path: tuple[str, ...]  # empty while any label is `unranked`
    unranked: tuple[str, ...]  # their severity would decide, and has not been set


def label_by_outlines(
    views: Iterable[View],
    outlines_by_slide: Mapping[int, Sequence[Outline]],
    severity: Mapping[str, int],
) -> OutlineLabels:
    """Label each view by what covers most of it, and the path by the most severe label seen.

    Equally severe labels all go to the path, as the paper's three carcinomas do.
    """
    areas = {view: _areas(view, outlines_by_slide.get(view.slide_id, ())) for view in views}
    of_views = {view: max(found, key=found.__getitem__) for view, found in areas.items() if found}
    under_path = sorted({label for found in areas.values() for label in found})
    if len(under_path) < 2:
        return OutlineLabels(of_views, tuple(under_path), ())
    if unranked := tuple(label for label in under_path if label not in severity):
        return OutlineLabels(of_views, (), unranked)
    worst = max(severity[label] for label in under_path)
    return OutlineLabels(of_views, tuple(x for x in under_path if severity[x] == worst), ())


def _areas(view: View, outlines: Sequence[Outline]) -> dict[str, float]:
    """Measure each label's area in a view. Where outlines overlap, the smaller lies on top."""
    from shapely import box  # slow to import, and most commands meet no outline

    field = uncovered = box(view.x, view.y, view.rect.right, view.rect.bottom)
    areas: defaultdict[str, float] = defaultdict(float)
    for outline in sorted(outlines, key=lambda outline: outline.polygon.area):
        if outline.label and (part := outline.polygon & field).area > 0:
            part = part.buffer(0)  # without the lines where it only touches the view's edge
            areas[outline.label] += (part & uncovered).area
            uncovered -= part
    return areas
