"""The dock's first tab: the overlay, the differential and the matches, or similar regions."""

from collections.abc import Sequence
from functools import partial

from qtpy.QtCore import QEvent, QRectF, Qt, Signal
from qtpy.QtGui import QColor, QPainter, QPaintEvent, QShowEvent
from qtpy.QtWidgets import QMenu, QWidget

from napari_shir.api import Diagnosis, Match, Recommendation
from napari_shir.api.types import LIKELY_DIAGNOSES
from napari_shir.paths import ShowingKind
from napari_shir.viewer import models
from napari_shir.viewer.panels.host import Panel
from napari_shir.viewer.panels.matches.cards import CardList, PictureSource
from napari_shir.viewer.panels.matches.overlay import OverlayPanel
from napari_shir.viewer.panels.notes.reports import Reports
from napari_shir.viewer.search.regions import RegionQuery
from napari_shir.viewer.widgets import ui
from napari_shir.wording import UNFAMILIAR

_BLINDED = "Blinded. Read as usual, then choose Finish… to give your diagnosis and see the matches."
_NO_SLIDE = (
    "Similar cases appear here as you read. Drop a slide on the window, or open one under Cases."
)

_BAR_COLOUR = QColor(31, 155, 180, 130)
_UNCALIBRATED_TIP = (
    "These shares are unchecked: too few patients could be held out, or the cases searched have "
    "other diagnoses than the model learned. Trust only their order."
)
_BY_LOOK_TIP = "Put the most alike cases first, whatever their diagnoses."
_COUNTS_TIP = "How many of the most alike cases have each diagnosis. It is no probability."


class MatchesPage(Panel):
    """Shows the answer, and logs in the reading's journal what reached the screen."""

    reveals = models.Reveals.NOTHING

    def __init__(
        self,
        loop: models.EventLoop,
        visible: models.VisibleState,
        slide: models.CurrentSlide,
        reading: models.CurrentReading,
        query: models.SearchQuery,
        recommendations: models.Recommendations,
        regions: models.RegionSearch,
        evidence: models.EvidenceSearch,
        open_match: models.OpenMatch,
        thumbnails: models.Thumbnails,
        reports: Reports,
        overlay: OverlayPanel,
    ) -> None:
        super().__init__()
        self._loop, self._visible, self._slide, self._query = loop, visible, slide, query
        self._recommendations, self._evidence = recommendations, evidence
        self._open_match, self._thumbnails, self.overlay = open_match, thumbnails, overlay
        self.results, self.regions = ResultList(thumbnails.get), RegionList(thumbnails.get)
        self.empty = ui.label(_NO_SLIDE, "quiet", wrap=True)
        self.notes = ui.label("", "quiet", wrap=True)
        self.blinded = ui.Banner(tone="caution")
        self.verdict, self.no_matches = ui.Banner(), ui.Banner()
        self.stop = ui.button("Stop", on_click=evidence.stop)
        self.resume = ui.button("Go on", on_click=evidence.resume)
        self.mapping, self.suggestion = ui.Banner(self.stop, self.resume), ui.Banner()
        self.search_menu = QMenu(self)
        self.search_view = ui.action(self.search_menu, "This view", regions.search_screen)
        self.draw_region = ui.action(self.search_menu, "Draw a rectangle or polygon", regions.draw)
        self._drawn: object = None
        self._asked: object = None
        self._logged: object = None
        lists = (self.results, self.regions)
        above = (self.empty, self.blinded, self.verdict, overlay, self.no_matches)
        # These come and go below the cards, which therefore never move.
        below = (self.notes, self.mapping, self.suggestion)
        self.setLayout(ui.column(*above, *lists, *below, spacing=5, fill=lists))
        for part in lists:
            part.list.match_chosen.connect(open_match.open)
            part.list.report_chosen.connect(reports.open)
            part.list.judged.connect(lambda match, change: reading.judge(match, **change))
            part.search.setToolTip("Find archived regions like one part of this slide.")
            part.search.clicked.connect(partial(ui.pop_up, self.search_menu, part.search))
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


class DiagnosisRow(ui.Clickable):
    """One diagnosis of the differential. Its background is a bar as long as its share."""

    def __init__(self) -> None:
        super().__init__()
        self.name, self.amount = ui.Line(), ui.label()
        self.diagnosis: Diagnosis | None = None
        self._length = 0.0
        self.setLayout(ui.row(self.name, self.amount, margins=(6, 0, 6, 0)))

    def set(self, diagnosis: Diagnosis, neighbours: int) -> None:
        """Show a diagnosis, which may be counted among this many neighbours."""
        self.diagnosis = diagnosis
        self._length = diagnosis.count / neighbours if diagnosis.share is None else diagnosis.share
        self.name.set(diagnosis.label)
        self.amount.setText(diagnosis.amount(neighbours))
        tip = f"{diagnosis.label}\nClick for the best matches with this diagnosis."
        ui.set_plain_tip(self, tip)
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        painter = QPainter(self)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(_BAR_COLOUR)
        painter.drawRoundedRect(QRectF(0, 0, self.width() * self._length, self.height()), 4, 4)


class ResultList(QWidget):
    """The differential and the matches. They hold still under the mouse, so clicks land right."""

    reordered = Signal()  # by the mouse, and not by `show_result`

    def __init__(self, picture_of: PictureSource) -> None:
        super().__init__()
        self.differential_heading = ui.label("Differential", "heading")
        self.basis, self.waiting = ui.label(role="quiet"), ui.label("new", "quiet")
        self.waiting.setToolTip("Newer matches appear when the mouse leaves this list.")
        self.matches_heading = ui.Line("heading")
        self.rows = [DiagnosisRow() for _ in range(LIKELY_DIAGNOSES)]
        self.unfamiliar, self.list = ui.Banner(tone="caution"), CardList(picture_of)
        self.search = ui.small_button("Search region…")
        self.by_look = ui.toggle("By look", _BY_LOOK_TIP)
        self.diagnoses: Sequence[Diagnosis] = ()  # those on the screen
        self._shown: Recommendation | None = None
        self._pins: Sequence[Match] = ()
        self._newest_pins: Sequence[Match] = ()
        self._newest: Recommendation | None = None
        self._chosen_label: str | None = None
        for diagnosis_row in self.rows:
            diagnosis_row.clicked.connect(partial(self._choose_label, diagnosis_row))
        differential = (ui.row(self.differential_heading, self.basis), *self.rows, self.unfamiliar)
        title = ui.row(self.matches_heading, self.waiting, self.by_look, self.search)
        self.setLayout(ui.column(*differential, 3, title, self.list, spacing=3, fill=[self.list]))
        self._draw()

    def show_result(
        self, result: Recommendation | None, at_once: bool = False, pins: Sequence[Match] = ()
    ) -> None:
        """Show a result under the pins. `at_once` is for one that the reader waits to see."""
        self._newest, self._newest_pins = result, pins
        is_held = self.underMouse() and self._shown and self._shown.matches
        if result is None or at_once or not is_held:
            self._shown, self._pins = result, pins
        self._draw()

    def leaveEvent(self, event: QEvent) -> None:
        self._shown, self._pins = self._newest, self._newest_pins
        self._draw()
        self.reordered.emit()

    def _draw(self) -> None:
        result = self._shown
        self.diagnoses = diagnoses = result.likely_diagnoses() if result else []
        chosen = next((d for d in diagnoses if d.label == self._chosen_label), None)
        self._chosen_label = chosen.label if chosen else None
        pinned = {match.case_id for match in self._pins}
        others = [m for m in result.matches if m.case_id not in pinned] if result else []
        matches = chosen.matches if chosen else [*self._pins, *others]
        for heading in (self.differential_heading, self.basis):
            heading.setVisible(bool(diagnoses))
        # With no matches, as for another stain, the answer's own notes say why.
        is_unfamiliar = bool(result and result.unfamiliar and result.matches)
        self.unfamiliar.say(UNFAMILIAR if is_unfamiliar else None)
        title = "Least distant cases" if is_unfamiliar else "Similar cases"
        title = f"Best: {chosen.label}" if chosen else title
        self.matches_heading.set(title if matches else "")
        # Otherwise the order is by look already, or there is no tissue to go by.
        has_two_orders = result and result.trained and any(result.tiles) and not is_unfamiliar
        self.by_look.setVisible(bool(has_two_orders and matches and not chosen))
        self.waiting.setVisible(self._newest != result)
        if not (result and result.trained):
            basis, tip = "untrained: nearest cases", _COUNTS_TIP
        elif diagnoses and diagnoses[0].share is None:
            basis, tip = "nearest cases", _COUNTS_TIP
        else:
            basis, tip = ("", "") if result.calibrated else ("not calibrated", _UNCALIBRATED_TIP)
        self.basis.setText(basis)
        self.basis.setToolTip(tip)
        for position, diagnosis_row in enumerate(self.rows):
            diagnosis_row.setVisible(position < len(diagnoses))
            if result and position < len(diagnoses):
                diagnosis_row.set(diagnoses[position], result.neighbours)
                ui.set_flag(diagnosis_row, "chosen", diagnoses[position] is chosen)
        self.list.show_matches(matches)

    def _choose_label(self, clicked: DiagnosisRow) -> None:
        name = clicked.diagnosis.label if clicked.diagnosis else None
        self._chosen_label = None if name == self._chosen_label else name
        self._draw()
        self.reordered.emit()


class RegionList(QWidget):
    """The region that was searched for, and a card for each region like it."""

    def __init__(self, picture_of: PictureSource) -> None:
        super().__init__()
        self._picture_of, self.picture, self.heading = picture_of, ui.Picture(), ui.Line("heading")
        self.picture.setFixedSize(68, 46)
        (caption := ui.Line()).set("Your region")
        self.extent = ui.label("The dashed box is what was compared.", "quiet", wrap=True)
        self.back = ui.button("Back to cases", "Show the matches of your whole path again.")
        self.search = ui.button("Search region…")
        self.note, self.list = ui.Banner(tone="caution"), CardList(picture_of)
        top = ui.row(self.picture, caption, self.back, stretch=1)
        title = ui.row(self.heading, self.search)
        self.setLayout(ui.column(top, self.extent, self.note, title, self.list, fill=[self.list]))

    def show_query(self, query: RegionQuery) -> None:
        """Show a region, with its result once it has one."""
        result = query.result
        self.picture.set(self._picture_of(query.searched or query.view))
        self.extent.setVisible(query.searched is not None)
        is_unfamiliar = result and result.unfamiliar and result.matches
        title = "Least distant regions" if is_unfamiliar else "Similar regions"
        self.heading.set(title if result else "Searching…")
        self.note.say(" ".join(result.notes) if result else None)
        self.list.show_matches(result.matches if result else ())
        if result is None:
            self.list.verticalScrollBar().setValue(0)
