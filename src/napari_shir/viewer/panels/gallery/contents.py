"""Sorts an answer, or the result of a region search, into the gallery's rows."""

from collections.abc import Sequence
from dataclasses import dataclass

from napari_shir.api import Diagnosis, Match, Recommendation
from napari_shir.api.types import first_of_each_case
from napari_shir.paths import ShowingKind, View
from napari_shir.viewer import models
from napari_shir.viewer.search.regions import RegionQuery
from napari_shir.wording import UNFAMILIAR, counted

CASES_PER_ROW = 3
_LOOK_ALIKES = "Looks alike, but has another diagnosis"
_NO_SLIDE = "Open a slide to see the cases that look like it."
_UNCALIBRATED = "The shares are not calibrated: trust only their order."


@dataclass(frozen=True)
class GalleryGroup:
    """The heading and the matches of one row."""

    title: str
    amount: str
    matches: tuple[Match, ...]
    label: str = ""  # the diagnosis that the title states for all of its matches


@dataclass(frozen=True)
class GalleryContents:
    """All that the gallery shows of one result."""

    title: str = "Gallery"
    note: str = ""  # why there are no rows, or a caution about them
    groups: tuple[GalleryGroup, ...] = ()
    diagnoses: tuple[Diagnosis, ...] = ()
    kind: ShowingKind = ShowingKind.MATCHES
    region: View | None = None  # the reader's side of every pair that names none

    @property
    def matches(self) -> tuple[Match, ...]:
        """Each case's first match, row by row. A case with two diagnoses can be in two rows."""
        return tuple(first_of_each_case(x for group in self.groups for x in group.matches))


def contents_of(visible: models.VisibleState) -> GalleryContents:
    """Return what the gallery would show now."""
    if visible.region:
        return _of_region(visible.region)
    if visible.answer:
        return _of_answer(visible.answer.result)
    return GalleryContents(note=visible.problem or ("Searching…" if visible.reading else _NO_SLIDE))


def _of_region(query: RegionQuery) -> GalleryContents:
    if (result := query.result) is None:
        return GalleryContents("Similar regions", "Searching…")
    title = "Least distant regions" if result.unfamiliar and result.matches else "Similar regions"
    note = " ".join(result.notes) or ("" if result.matches else "No region was found.")
    own = result.searched or query.view
    return GalleryContents(title, note, _ranked(result.matches), (), ShowingKind.REGIONS, own)


def _of_answer(result: Recommendation) -> GalleryContents:
    if not result.matches:
        return GalleryContents("Similar cases", " ".join(result.notes) or "No case was found.")
    if result.unfamiliar:
        return GalleryContents("Least distant cases", UNFAMILIAR, _ranked(result.matches))
    diagnoses = tuple(result.likely_diagnoses())
    if not any(diagnosis.matches for diagnosis in diagnoses):
        return GalleryContents("Similar cases", " ".join(result.notes), _ranked(result.matches))
    groups = [_of_diagnosis(diagnosis, result.neighbours) for diagnosis in diagnoses]
    if others := tuple(result.look_alikes[:CASES_PER_ROW]):
        groups.append(GalleryGroup(_LOOK_ALIKES, counted(len(others), "case"), others))
    note = _UNCALIBRATED if diagnoses[0].share is not None and not result.calibrated else ""
    return GalleryContents("Likely diagnoses", note, tuple(groups), diagnoses)


def _of_diagnosis(diagnosis: Diagnosis, neighbours: int) -> GalleryGroup:
    share = None if diagnosis.share is None else diagnosis.amount(neighbours)
    count = f"{diagnosis.count} of {counted(neighbours, 'nearest case')}" if neighbours else None
    amount = " · ".join(filter(None, (share, count)))
    matches = diagnosis.matches[:CASES_PER_ROW]
    return GalleryGroup(diagnosis.label, amount, matches, diagnosis.label)


def _ranked(matches: Sequence[Match]) -> tuple[GalleryGroup, ...]:
    """A row for each match. Grouped by diagnosis, they would pass for a differential."""
    groups = []
    for rank, match in enumerate(matches, 1):
        label = "; ".join(match.labels) or "No diagnosis"
        groups.append(GalleryGroup(label, f"match {rank} of {len(matches)}", (match,), label))
    return tuple(groups)
