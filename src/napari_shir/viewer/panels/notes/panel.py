"""What grows above the dock's foot: the box for notes, their weight, and the filter's lines."""

from functools import partial

from qtpy.QtCore import QSignalBlocker, Qt
from qtpy.QtGui import QKeyEvent
from qtpy.QtWidgets import QSlider

from napari_shir.reports.categories import ORGAN
from napari_shir.viewer import models
from napari_shir.viewer.panels.host import Panel
from napari_shir.viewer.panels.notes.organs import OrganChoice
from napari_shir.viewer.widgets import ui
from napari_shir.viewer.widgets.text_box import TextBox
from napari_shir.wording import counted

_LINES, _FILTER_CHARACTERS = 3, 110
_OFFER = "You wrote notes before opening this slide. Are they this patient's?"


class NotesPanel(Panel):
    """Edits the notes. Folded, it is hidden, but a filter that is in force keeps a line."""

    reveals = models.Reveals.OPEN_CASE

    def __init__(
        self,
        visible: models.VisibleState,
        query: models.SearchQuery,
        recommendations: models.Recommendations,
        organs: OrganChoice,
    ) -> None:
        super().__init__()
        self._visible, self._query, self._recommendations = visible, query, recommendations
        self._organs = organs
        self.use_loose = ui.button("Yes", on_click=partial(query.answer_offer, True))
        self.leave_loose = ui.button("No", on_click=partial(query.answer_offer, False))
        self.offer = ui.Banner(self.use_loose, self.leave_loose, tone="caution")
        self.clear_filter = ui.small_button("Clear", on_click=query.clear_filter)
        self.filter = ui.Banner(self.clear_filter, tone="caution")
        self.switch_unknown = ui.small_button("Include", on_click=organs.switch_unknown)
        self.unknown = ui.Banner(self.switch_unknown)
        for banner in (self.filter, self.unknown):
            banner.layout().setContentsMargins(8, 3, 3, 3)
        self.heading, self.box = ui.Line("heading"), TextBox()
        tip = "Add the text of a text file or a PDF."
        self.load = ui.button("Load…", tip, self.box.choose_file)
        self.clear = ui.button("Clear", "Ctrl+Z in the box brings it back.", self._clear)
        self.fold = ui.button("Hide", "The notes still count.", self._fold)
        self.slider = QSlider(Qt.Orientation.Horizontal, maximum=100, singleStep=5, tracking=False)
        self.slider.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.slider.setToolTip("How much the text counts against the image.")
        self.share = ui.label(minimumWidth=self.fontMetrics().horizontalAdvance("Text 100% "))
        tip = "Use the library's own weight again."
        self.auto = ui.small_button("Auto", tip, partial(query.weigh, None))
        weights = ui.row(ui.label("Image"), self.slider, self.share, self.auto, stretch=1)
        self.balance = ui.holder(weights)
        title = ui.row(self.heading, self.load, self.clear, self.fold)
        self.editor = ui.holder(ui.column(title, self.box, self.balance, spacing=3))
        self.setLayout(ui.column(self.offer, self.filter, self.unknown, self.editor))
        self.hide()
        self.box.textChanged.connect(lambda: query.write(self.box.toPlainText()))
        self.box.file_given.connect(query.load)
        self.slider.valueChanged.connect(lambda percent: query.weigh(percent / 100))
        self.slider.sliderMoved.connect(self._draw_weight)
        query.rewritten.connect(self._show_text)
        self._show_text()

    def present(self) -> None:
        """Unfold the box, and put the cursor in it."""
        self._query.is_box_open = True
        self.box.setFixedHeight(_LINES * self.box.fontMetrics().lineSpacing() + 14)
        self.draw()  # a hidden box cannot take the focus
        self.box.setFocus()

    def draw(self) -> None:
        """Show the offer of earlier notes, the filter and the editor, or hide if none applies."""
        query = self._query
        self.offer.say(_OFFER if query.offers_loose_notes else None)
        # The foot shows the organ, unless a region is searched, for which no filter counts.
        is_in_foot = (
            self._organs.is_narrowed and self._organs.is_offered and not self._visible.region
        )
        where = {k: v for k, v in query.where.items() if not (k == ORGAN and is_in_foot)}
        full = "; ".join(f"{name} is {' or '.join(values)}" for name, values in where.items())
        short = full if len(full) <= _FILTER_CHARACTERS else f"{full[:_FILTER_CHARACTERS]}…"
        lead = "Filter (not for regions)" if self._visible.region else "Filter"
        self.filter.say(f"{lead}: {short}" if full else None)
        ui.set_plain_tip(self.filter, full)
        self._draw_unknown(is_in_foot)
        self._draw_editor()
        self._draw_weight()
        parts = (self.offer, self.filter, self.unknown, self.editor)
        self.setVisible(not all(part.isHidden() for part in parts))

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Escape:
            self._fold()
        else:
            super().keyPressEvent(event)

    def _draw_unknown(self, is_narrowed: bool) -> None:
        count, is_in = self._organs.archive.unknown, self._organs.includes_unknown
        words = f"{counted(count, 'case')} of unknown organ {'included' if is_in else 'left out'}"
        self.unknown.say(words if is_narrowed and count else None)
        self.switch_unknown.setText("Leave out" if is_in else "Include")

    def _draw_editor(self) -> None:
        query, reading = self._query, self._visible.reading
        is_known, has_text = bool(query.page), bool(query.text.strip())
        owner = (reading.slide.case_id or reading.slide.path.name) if reading else None
        title = f"Notes on {owner}" if owner else "Notes"
        is_searching = has_text and (query.is_typing or self._recommendations.is_behind)
        self.editor.setVisible(query.is_box_open)
        self.heading.set("Searching…" if is_searching else "Notes", tip=title)
        self.box.setReadOnly(not is_known)
        self.box.setPlaceholderText(_prompt(owner) if is_known else "The slide is not ready yet.")
        self.load.setEnabled(is_known)
        self.clear.setEnabled(has_text)

    def _draw_weight(self) -> None:
        weight, answer = self._query.text_weight, self._visible.answer
        self.balance.setVisible(self._query.has_both_sides)
        self.auto.setEnabled(weight is not None)
        if weight is None and answer and answer.text and answer.views:
            weight = answer.result.text_weight
        if weight is not None and not self.slider.isSliderDown():
            with QSignalBlocker(self.slider):
                self.slider.setValue(round(100 * weight))
        self.share.setText(f"Text {self.slider.sliderPosition()}%")

    def _show_text(self) -> None:
        """This also ends the undo history, which could bring another patient's notes back."""
        with QSignalBlocker(self.box):
            self.box.setPlainText(self._query.text)

    def _fold(self) -> None:
        self._query.is_box_open = False
        self.box.clearFocus()

    def _clear(self) -> None:
        self.box.selectAll()
        self.box.textCursor().removeSelectedText()
        self.box.setFocus()


def _prompt(owner: str | None) -> str:
    return f"Type or paste clinical notes or a draft report{f' for {owner}' if owner else ''}."
