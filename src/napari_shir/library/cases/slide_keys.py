"""Look up the slides of cases, and the keys under which their tissue is indexed."""

import json
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from napari_shir.library.catalogue.database import Catalogue
from napari_shir.library.catalogue.slide_rows import select_slides
from napari_shir.library.records import SlideRecord, is_encodable_stain
from napari_shir.slides.identity import content_key

_CASES_AT_ONCE = 5_000  # a long read would hold up the catalogue's writers
_SLIDES = """SELECT case_id, id, fingerprint, mpp, stain FROM slides
    WHERE case_id IN (SELECT value FROM json_each(?)) AND NOT replaced"""


class SlideKey(NamedTuple):
    """Identifies a slide more cheaply than a `SlideRecord`, whose path needs a look at the disk."""

    case_id: str
    slide_id: int
    content_key: str


def slide_keys(catalogue: Catalogue, case_ids: Sequence[str]) -> Iterator[SlideKey]:
    """Yield the keys of these cases' H&E slides, except those that a rescan has replaced."""
    for start in range(0, len(case_ids), _CASES_AT_ONCE):
        batch = json.dumps(case_ids[start : start + _CASES_AT_ONCE])
        for case_id, slide_id, fingerprint, mpp, stain in catalogue.rows(_SLIDES, batch):
            if is_encodable_stain(stain):
                yield SlideKey(case_id, slide_id, content_key(fingerprint, mpp))


def slides_of_cases(catalogue: Catalogue, case_ids: Sequence[str]) -> list[SlideRecord]:
    """Load all slides of a few cases, whatever their stain."""
    chosen = "case_id IN (SELECT value FROM json_each(?))"
    return catalogue.load(select_slides, chosen, json.dumps(case_ids))
