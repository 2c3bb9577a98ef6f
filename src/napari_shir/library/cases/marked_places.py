"""Find the places of a case that readers have starred or outlined for one of its diagnoses."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from napari_shir.library.labels.names import label_key, label_keys
from napari_shir.library.library import Library
from napari_shir.library.records import Case
from napari_shir.paths import BrowsingPath, View

if TYPE_CHECKING:
    from shapely import Polygon


@dataclass(frozen=True)
class MarkedPlaces:
    """What readers have marked in one case for one label. Of the stars, the newest is last."""

    labelled_stars: list[View]
    outlines: list[tuple[int, "Polygon"]]  # each with its slide's id
    plain_stars: list[View]  # with no label of their own


def marked_places(library: Library, case: Case, label: str) -> MarkedPlaces:
    """Load the marks for a label on the case's slides, but for those that a rescan replaced."""
    found, key = MarkedPlaces([], [], []), label_key(label)
    for path in library.paths.of_case(case.case_id):
        for view, mark in path.marks.items():
            if not (mark.starred and view.slide_id in case.slide_ids):
                continue
            if mark.label and label_key(mark.label) == key:
                found.labelled_stars.append(view)
            elif not mark.label and _meaning_of_plain_stars(path, case) == {key}:
                found.plain_stars.append(view)
    for slide_id in case.slide_ids:
        outlines = (x for x in library.outlines.of(slide_id) if label_key(x.label or "") == key)
        found.outlines.extend((slide_id, outline.polygon) for outline in outlines)
    return found


def _meaning_of_plain_stars(path: BrowsingPath, case: Case) -> set[str]:
    """A star stands for its reader's diagnosis or, if they could see it, for the case's."""
    return label_keys(path.diagnosis or (() if path.blinded else case.labels))
