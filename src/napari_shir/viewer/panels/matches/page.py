"""The dock's first tab: the overlay, the differential and the matches, or similar regions."""

from collections.abc import Sequence
from functools import partial

from qtpy.QtGui import QShowEvent
from qtpy.QtWidgets import QMenu, QWidget

from napari_shir.api import Diagnosis, Match
from napari_shir.paths.journal import ShowingKind
from napari_shir.viewer.background.events import EventLoop
from napari_shir.viewer.blinding import Reveals, VisibleState
from napari_shir.viewer.panels.host import Panel
from napari_shir.viewer.panels.matches.overlay import OverlayPanel
from napari_shir.viewer.panels.matches.results import RegionList, ResultList
from napari_shir.viewer.panels.notes.reports import Reports
from napari_shir.viewer.search.evidence import EvidenceSearch
from napari_shir.viewer.search.open_match import OpenMatch
from napari_shir.viewer.search.query import SearchQuery
from napari_shir.viewer.search.recommendations import Recommendations
from napari_shir.viewer.search.regions import RegionSearch
from napari_shir.viewer.search.thumbnails import Thumbnails
from napari_shir.viewer.state.reading import CurrentReading
from napari_shir.viewer.state.slide import CurrentSlide
from napari_shir.viewer.widgets.basics import Banner, action, button, column, label, pop_up
from napari_shir.wording import UNFAMILIAR

_BLINDED = "Blinded. Read as usual, then choose Finish… to give your diagnosis and see the matches."
_NO_SLIDE = (
    "Similar cases appear here as you read. Drop a slide on the window, or open one under Cases."
)


class MatchesPage(Panel):
    """Shows the answer, and logs in the reading's journal what reached the screen."""

    reveals = Reveals.NOTHING

    def __init__(
        self,
        loop: EventLoop,
        visible: VisibleState,
        slide: CurrentSlide,
        reading: CurrentReading,
        query: SearchQuery,
        recommendations: Recommendations,
        regions: RegionSearch,
        evidence: EvidenceSearch,
        open_match: OpenMatch,
        thumbnails: Thumbnails,
        reports: Reports,
        overlay: OverlayPanel,
    ) -> None:
        super().__init__()
        self._loop, self._visible, self._slide, self._query = loop, visible, slide, query
        self._recommendations, self._evidence = recommendations, evidence
        self._open_match, self._thumbnails, self.overlay = open_match, thumbnails, overlay
        self.results, self.regions = ResultList(thumbnails.get), RegionList(thumbnails.get)
        self.empty, self.notes = label(_NO_SLIDE, "quiet", wrap=True), label("", "quiet", wrap=True)
        self.blinded, self.verdict, self.no_matches = Banner(tone="caution"), Banner(), Banner()
        self.stop = button("Stop", on_click=evidence.stop)
        self.resume = button("Go on", on_click=evidence.resume)
        self.mapping, self.suggestion = Banner(self.stop, self.resume), Banner()
        self.search_menu = QMenu(self)
        self.search_view = action(self.search_menu, "This view", regions.search_screen)
        self.draw_region = action(self.search_menu, "Draw a rectangle or polygon", regions.draw)
        self._drawn: object = None
        self._asked: object = None
        self._logged: object = None
        lists = (self.results, self.regions)
        above = (self.empty, self.blinded, self.verdict, overlay, self.no_matches)
        # These come and go below the cards, which therefore never move.
        below = (self.notes, self.mapping, self.suggestion)
        self.setLayout(column(*above, *lists, *below, spacing=5, fill=lists))
        for part in lists:
            part.list.match_chosen.connect(open_match.open)
            part.list.report_chosen.connect(reports.open)
            part.list.judged.connect(lambda match, change: reading.judge(match, **change))
            part.search.setToolTip("Find archived regions like one part of this slide.")
            part.search.clicked.connect(partial(pop_up, self.search_menu, part.search))
        self.results.by_look.clicked.connect(query.order_by_look)
        self.results.reordered.connect(self._draw_verdicts)
        self.regions.back.clicked.connect(regions.clear)

    def draw(self) -> None:
        """Show the banners and the verdicts, and the cards if their answer has changed."""
        visible, evidence = self._visible, self._evidence
        self.blinded.say(_BLINDED if visible.is_blind else None)
        self.empty.setVisible(not (visible.is_blind or visible.answer or self._slide.path))
        self.verdict.say(self._blinded_result())
        self.suggestion.say(evidence.suggestion)
        self.mapping.say(evidence.progress())
        self.stop.setVisible(not evidence.is_stopped)
        self.resume.setVisible(evidence.is_stopped)
        self.results.by_look.setChecked(self._query.order == "resemblance")
        for part in (self.results, self.regions):
            part.search.setVisible(visible.reading is not None)
            part.search.setEnabled(self._slide.is_usable)
        shown = (visible.answer, visible.region, visible.pins, self._thumbnails.count)
        if shown != self._drawn:  # the cards are the slowest part of the dock
            self._drawn = None
            try:
                self._draw_answer()
            except Exception:
                for stale in list[QWidget]((self.results, self.regions, self.notes)):
                    stale.hide()  # it may still hold the last patient's answer
                raise
            self._drawn = shown
        self._draw_verdicts()

    def showEvent(self, event: QShowEvent) -> None:
        self._loop.call_soon(self._draw_verdicts)  # after any drawing that is still to come

    def _draw_answer(self) -> None:
        answer, region = self._visible.answer, self._visible.region
        if region:
            self.regions.show_query(region)
        earlier, self._asked = self._asked, answer and (answer.text, answer.options)
        if is_new := self._asked != earlier:
            self.results.list.verticalScrollBar().setValue(0)
        pins = self._visible.pins if answer else ()
        self.results.show_result(answer.result if answer else None, at_once=is_new, pins=pins)
        self.results.setVisible(region is None)
        self.regions.setVisible(region is not None)
        # That the tissue is unfamiliar is said in the differential's place.
        notes = [x for x in answer.result.notes if x != UNFAMILIAR] if answer and not region else []
        has_matches = bool(answer and answer.result.matches)
        self.no_matches.say(None if has_matches else "\n".join(notes))
        self.notes.setText("\n".join(notes) if has_matches else "")
        self.notes.setVisible(bool(notes) and has_matches)

    def _draw_verdicts(self) -> None:
        reading = self._visible.reading
        verdicts = reading.journal.verdicts if reading and reading.views else None
        for part in (self.results, self.regions):
            part.list.show_verdicts(self._open_match.match, verdicts)
        self._log_what_is_shown()

    def _blinded_result(self) -> str | None:
        reading = self._visible.reading
        if not (reading and reading.blinded and reading.conclusion and reading.case):
            return None
        mine, known = "; ".join(reading.conclusion.diagnosis), "; ".join(reading.case.labels)
        return f"You said: {mine}\nThe case has: {known or 'no diagnosis'}"

    def _log_what_is_shown(self) -> None:
        """An answer that waits under the mouse, or behind another tab, has not been shown."""
        shown: tuple[ShowingKind, Sequence[Match], Sequence[Diagnosis]]
        if self.regions.isVisible():
            shown = (ShowingKind.REGIONS, self.regions.list.matches, ())
        elif self.results.isVisible():
            shown = (ShowingKind.MATCHES, self.results.list.matches, self.results.diagnoses)
        else:
            return
        if (current := (self._visible.reading, shown)) != self._logged:
            self._logged = current
            if shown[1]:
                self._recommendations.log_shown(*shown)
