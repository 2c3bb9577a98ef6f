"""Every rule of blinded reading. A name, a label, a file or a match can give a diagnosis away.

Two things keep them from a blinded reader, and neither needs a panel to remember anything:

- The dock hides each panel, and closes each window, that `Reveals` more than `Disclosure` allows.
  A panel that declares nothing is taken to reveal the whole archive.
- The panels that a blinded reader needs take their text from `VisibleState` and `CaseNames`.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from hashlib import blake2b
from pathlib import Path
from typing import TYPE_CHECKING, Any

from napari_shir.api import Match, Recommendation, SimilarRegions
from napari_shir.errors import ShirError, SlideError
from napari_shir.library import Library, SlideRecord, is_encodable_stain
from napari_shir.library.cases import case_list
from napari_shir.library.cases.case_list import NO_CASE, CaseKey, CaseList, ListedCase, Withheld
from napari_shir.options import Blinding
from napari_shir.slides import SLIDE_SUFFIXES
from napari_shir.viewer.background import Evented, EventLoop, WorkQueue
from napari_shir.viewer.napari_reader import SLIDE_KEY
from napari_shir.viewer.recording.reading import Reading
from napari_shir.viewer.state.library import CurrentLibrary
from napari_shir.viewer.state.notices import Notice, Notices
from napari_shir.viewer.state.preferences import Preferences
from napari_shir.viewer.state.reading import CurrentReading
from napari_shir.viewer.state.slide import CurrentSlide
from napari_shir.wording import NO_OTHER_PATIENT, counted

if TYPE_CHECKING:
    from napari_shir.viewer.search.recommendations import Answer, Recommendations
    from napari_shir.viewer.search.regions import RegionQuery, RegionSearch

_NAMELESS = "Blinded slide"
_NO_FILE_NAME = "A slide cannot be used. The reason names its file: leave blinded mode to see it."
_LEFT_OUT = "Left out: {} that you have still to read."
_NONE_LEFT = "There is no case to compare with yet."
_DIGITS = re.compile(r"\d+")


class Reveals(IntEnum):
    """How much a panel gives away. Each value includes those before it."""

    NOTHING = 0  # it is shown even during a blinded reading
    OPEN_CASE = 1  # in blinded mode, it is shown once the reader's diagnosis is saved
    ARCHIVE = 2  # it is never shown in blinded mode


@dataclass(frozen=True)
class CaseNames:
    """How a library's cases are listed, ordered and named for one reader."""

    library: Library
    reader: str
    is_blinded: bool

    def load(self) -> CaseList:
        """Read the cases in their order. This belongs off the Qt thread."""
        cases = (case_list.blinded_cases if self.is_blinded else case_list.list_cases)(self.library)
        cases.sort(self.rank)
        return cases

    def rank(self, key: CaseKey) -> str:
        """Return what a case sorts by."""
        if isinstance(key, int):
            return f"1{key:020}"  # a slide of no case comes after the cases
        if self.is_blinded:  # ids are often sorted by diagnosis
            return "0" + blake2b(f"{self.reader}\n{key}".encode(), digest_size=8).hexdigest()
        padded = _DIGITS.sub(lambda number: number[0].zfill(12), key.casefold())
        return f"0{padded}\0{key}"  # so that 2 precedes 10

    def title(self, name: str, row: int | None) -> str:
        """Return what to call the case or slide of this name, which is at this row of the list."""
        if not self.is_blinded:
            return name
        return _NAMELESS if row is None else f"Case {row + 1}"

    def labels(self, case: ListedCase) -> str:
        """Return what to show of a case's labels."""
        if self.is_blinded:
            return ""
        return NO_CASE if isinstance(case.key, int) else "; ".join(case.labels)

    def slide_title(self, number: int, slide: SlideRecord) -> str:
        """Return what to call one of a case's slides."""
        stain = "" if is_encodable_stain(slide.stain) else f" ({slide.stain})"
        return f"Slide {number}" + ("" if self.is_blinded else f" · {slide.path.name}{stain}")


class Disclosure(Evented):
    """Decides what the reader may be shown now, and keeps file names out of napari's layers."""

    def __init__(
        self,
        loop: EventLoop,
        preferences: Preferences,
        library: CurrentLibrary,
        slide: CurrentSlide,
        reading: CurrentReading,
    ) -> None:
        self._preferences, self._library = preferences, library
        self._slide, self._reading = slide, reading
        slide.adding.connect(lambda layer: _set_name(layer, not self.allows(Reveals.ARCHIVE)))
        reading.switched.connect(self._follow_reading)
        loop.watch(self._name_layers, slide)
        loop.watch(self.notify, preferences, library, reading)

    def allows(self, reveals: Reveals) -> bool:
        """Return whether something that reveals this much may be on the screen."""
        if not self._preferences.current.blinded:
            return True
        is_finished = self._reading.reading is not None and self._reading.reading.is_finished
        return reveals <= (Reveals.OPEN_CASE if is_finished else Reveals.NOTHING)

    @property
    def reading(self) -> Reading | None:
        """The reading, if its case, matches, overlays and outlines may be shown."""
        return self._reading.reading if self.allows(Reveals.OPEN_CASE) else None

    @property
    def exclusions(self) -> Blinding | None:
        """What every search leaves out in blinded mode, also once a diagnosis is saved."""
        now = self._preferences.current
        return Blinding(now.reader, now.search) if now.blinded else None

    @property
    def case_names(self) -> CaseNames | None:
        """How to list the open library. Show nothing that was loaded under another value."""
        library, now = self._library.library, self._preferences.current
        return CaseNames(library, now.reader, now.blinded) if library else None

    def censor(self, error: ShirError | str) -> str:
        """Return what may be said of a fault. A file's or folder's name can be its diagnosis."""
        text = str(error)
        names_file = isinstance(error, SlideError) or any(x in text.lower() for x in SLIDE_SUFFIXES)
        return _NO_FILE_NAME if names_file and not self.allows(Reveals.ARCHIVE) else text

    def _follow_reading(self) -> None:
        reading, layer = self._reading.reading, self._slide.layer
        if reading and self.allows(Reveals.OPEN_CASE):
            reading.unblind()
        elif reading and layer.source.path is not None:
            # napari shows the source of a layer that a reader made, whatever the layer is called.
            self._slide.open_listed(reading.slide.id)
        self._name_layers()
        self.notify()

    def _name_layers(self) -> None:
        viewer = self._slide.viewer
        for layer in [x for x in viewer.layers if SLIDE_KEY in x.metadata]:
            is_own = layer == self._slide.layer
            is_hidden = not self.allows(Reveals.OPEN_CASE if is_own else Reveals.ARCHIVE)
            if is_hidden and not is_own and layer.source.path is not None:
                viewer.layers.remove(layer)  # its tooltip has the name
            elif _name_layer(layer, is_hidden):
                viewer.status = ""  # it keeps the old name until the mouse moves


class VisibleState(Evented):
    """What panels may print of the reading, the answer and the model, with blinding applied."""

    def __init__(
        self,
        loop: EventLoop,
        notices: Notices,
        library: CurrentLibrary,
        reading: CurrentReading,
        disclosure: Disclosure,
        recommendations: "Recommendations",
        regions: "RegionSearch",
    ) -> None:
        self.is_blind = False  # the reader has yet to give a blinded diagnosis
        self.reading: Reading | None = None
        self.stain = ""  # of the open slide
        self.answer: Answer | None = None
        self.region: RegionQuery | None = None
        self.pins: tuple[Match, ...] = ()
        self.notice: Notice | None = None
        self.problem: str | None = None  # why the model does not answer
        self.model_details = ""  # its encoder, and the slides that it could not use
        self._notices, self._library, self._reading = notices, library, reading
        self._disclosure, self._recommendations = disclosure, recommendations
        self._regions = regions
        self._lookups = WorkQueue(loop)
        self._withheld: Withheld | None = None  # None until it is loaded
        self._withheld_for: tuple[Library | None, Blinding | None] = (None, None)
        library.edited.connect(self._load_withheld)
        loop.watch(self._update, notices, disclosure, recommendations, regions)

    def _update(self) -> None:
        disclosure, reading = self._disclosure, self._reading.reading
        if (terms := (self._library.library, disclosure.exclusions)) != self._withheld_for:
            self._withheld_for, self._withheld = terms, None
            self._load_withheld()
        self.is_blind, self.reading = not disclosure.allows(Reveals.OPEN_CASE), disclosure.reading
        self.stain = "not H&E" if self.is_blind or not reading else reading.slide.stain
        answer, region = self._recommendations.answer, self._regions.query
        self.answer = answer and replace(answer, result=self._censor_matches(answer.result))
        if region and region.result:
            region = replace(region, result=self._censor_regions(region.result))
        self.region = region
        self.pins = self._allowed(tuple(self.reading.pins.values()) if self.reading else ())
        problem, status = self._recommendations.problem, self._recommendations.status
        self.problem = disclosure.censor(problem) if problem and not self.is_blind else None
        notice, is_open = self._notices.current, disclosure.allows(Reveals.ARCHIVE)
        if notice and (is_open or not notice.names_cases):
            self.notice = replace(notice, text=disclosure.censor(notice.error or notice.text))
        else:
            self.notice = None
        encoder = [f"Encoder: {status.encoder}"] if status and status.encoder else []
        self.model_details = "\n".join(encoder + status.problems[:10]) if status and is_open else ""

    def _censor_matches(self, result: Recommendation) -> Recommendation:
        if self._disclosure.allows(Reveals.ARCHIVE):
            return result
        notes = self._censor_notes(result.notes)
        return result.keeping(self._allowed).model_copy(update={"notes": notes})

    def _censor_regions(self, result: SimilarRegions) -> SimilarRegions:
        if self._disclosure.allows(Reveals.ARCHIVE):
            return result
        matches, notes = list(self._allowed(result.matches)), self._censor_notes(result.notes)
        return result.model_copy(update={"matches": matches, "notes": notes})

    def _censor_notes(self, notes: Sequence[str]) -> list[str]:
        """An answer's notes, with the reason why it has fewer matches or none."""
        shown = [self._disclosure.censor(note) for note in notes]
        if not (self._withheld and (count := self._withheld.unread_count)):
            return shown
        shown = [_NONE_LEFT if note == NO_OTHER_PATIENT else note for note in shown]
        return [*shown, _LEFT_OUT.format(counted(count, "case"))]

    def _allowed(self, matches: Sequence[Match]) -> tuple[Match, ...]:
        """Searches leave out the cases that are still to be read, but a pin may be older."""
        if self._disclosure.allows(Reveals.ARCHIVE):
            return tuple(matches)
        withheld = self._withheld
        return tuple(x for x in matches if withheld and x.case_id not in withheld.case_ids)

    def _load_withheld(self) -> None:
        def take(withheld: Withheld) -> None:
            self._withheld = withheld
            self._update()

        self._lookups.drop_latest()
        library, exclusions = self._withheld_for
        if library and exclusions:
            self._lookups.submit_latest(lambda: case_list.find_withheld(library, exclusions), take)


def _name_layer(layer: Any, is_hidden: bool) -> bool:
    """Hide or restore the name of a slide's layer. Return whether that changed it."""
    if is_changed := is_hidden != layer.name.startswith(_NAMELESS):
        _set_name(layer, is_hidden)
    return bool(is_changed)


def _set_name(layer: Any, is_hidden: bool) -> None:
    layer.name = _NAMELESS if is_hidden else Path(layer.metadata[SLIDE_KEY]).name
