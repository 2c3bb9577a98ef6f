"""The choice of overlay with its legend; then the most attended views, or the map's extent."""

from collections.abc import Iterable
from functools import partial

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QCheckBox, QFrame, QRadioButton, QWidget

from napari_shir.paths import View
from napari_shir.viewer import models
from napari_shir.viewer.canvas.heatmap import COLOURS, EVIDENCE_STOPS
from napari_shir.viewer.canvas.keys import OVERLAYS_KEY
from napari_shir.viewer.panels.host import Panel
from napari_shir.viewer.search.recommendations import Answer
from napari_shir.viewer.widgets import ui

_THUMBNAILS = 3
_WIDEST_LIST_PX = 500
_NO_EVIDENCE = ("Evidence needs a trained model", None)


def _gradient(stops: Iterable[tuple[float, str]]) -> str:
    listed = ", ".join(f"stop:{place} {colour}" for place, colour in stops)
    return f"qlineargradient(x1:0, y1:0, x2:1, y2:0, {listed})"


_ATTENTION_FILL = _gradient((n / (len(COLOURS) - 1), colour) for n, colour in enumerate(COLOURS))
_EVIDENCE_FILL = _gradient(
    (value, f"#{round(255 * alpha):02x}{colour[1:]}") for value, colour, alpha in EVIDENCE_STOPS
)


class AttendedView(ui.Clickable):
    """A small picture of one of the reader's views."""

    def __init__(self) -> None:
        super().__init__()
        self.view: View | None = None
        self.picture, self.caption = ui.Picture(), ui.Line()
        self.picture.setFixedHeight(36)
        self.caption.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.setToolTip("Go back to this view.")
        ui.keep_room_when_hidden(self)
        self.setLayout(ui.column(self.picture, self.caption, spacing=1, margins=(2, 2, 2, 2)))


def _legend(fill: str, is_scale: bool = True) -> QWidget:
    bar = QFrame(styleSheet=f"background: {fill}; border-radius: 2px")
    bar.setFixedSize(36, 10)
    parts = (ui.label("low", "quiet"), bar, ui.label("high", "quiet")) if is_scale else (bar,)
    return ui.holder(ui.row(*parts, stretch=-1, spacing=1))


class OverlayPanel(Panel):
    """Chooses between attention and a label's evidence, at the top of the Matches tab."""

    reveals = models.Reveals.OPEN_CASE

    def __init__(
        self,
        visible: models.VisibleState,
        reading: models.CurrentReading,
        query: models.SearchQuery,
        recommendations: models.Recommendations,
        evidence: models.EvidenceSearch,
        overlays: models.Overlays,
        pictures: models.Thumbnails,
    ) -> None:
        super().__init__()
        self._visible, self._reading, self._query = visible, reading, query
        self._pictures = pictures
        self._recommendations, self._evidence, self._overlays = recommendations, evidence, overlays
        self.choice = ui.DropDown(toolTip="What is painted over the slide.")
        self.choice.activated.connect(self._choose_label)
        self._attention_legend = _legend(_ATTENTION_FILL)
        self._seen_legend = _legend(COLOURS[0], is_scale=False)
        self.shown = QCheckBox(f"Show ({OVERLAYS_KEY})")
        self.shown.setToolTip(f"{OVERLAYS_KEY} hides and shows all that lies over the slide.")
        self.shown.clicked.connect(overlays.set_shown)
        self.seen, self.whole_slide = QRadioButton("Tissue seen"), QRadioButton("Whole slide")
        self.seen.clicked.connect(lambda: evidence.set_whole_slide(False))
        self.whole_slide.clicked.connect(lambda: evidence.set_whole_slide(True))
        for control in (self.choice, self.shown, self.seen, self.whole_slide):
            control.setFocusPolicy(Qt.FocusPolicy.TabFocus)  # a click leaves napari's keys working
        self.thumbnails = [AttendedView() for _ in range(_THUMBNAILS)]
        for thumbnail in self.thumbnails:
            thumbnail.clicked.connect(partial(self._go_to, thumbnail))
        self._attended = ui.holder(ui.row(*self.thumbnails, stretch=-1))
        extents = ui.row(self.seen, self.whole_slide, _legend(_EVIDENCE_FILL), stretch=1)
        self._extent = ui.holder(extents)
        top = ui.row(self.choice, self._attention_legend, self._seen_legend, self.shown)
        self.setLayout(ui.column(top, self._attended, self._extent))

    def draw(self) -> None:
        """Show the chosen overlay's legend, with the most attended views or the map's extent."""
        evidence, answer = self._evidence, self._visible.answer
        status = self._recommendations.status
        labels, label, has_views = evidence.labels, evidence.label, bool(answer and answer.views)
        self.setVisible(self._visible.reading is not None)
        self._attended.setVisible(label is None and has_views and not self._query.is_box_open)
        self.shown.setChecked(self._overlays.is_shown)
        trained = bool(labels or not status or status.model)
        self._offer(labels, trained)
        self.choice.setCurrentIndex(labels.index(label) + 1 if label else 0)
        # Attention is each place's part in the leading diagnosis, and an answer may have none.
        lacks_attention = answer and has_views and not any(answer.result.cell_attention)
        has_attention = trained and not lacks_attention
        self.choice.setItemText(0, "Attention" if has_attention else "Tissue seen")
        self._attention_legend.setVisible(label is None and has_attention)
        self._seen_legend.setVisible(label is None and not has_attention)
        self._extent.setVisible(label is not None)
        (self.whole_slide if evidence.is_whole_slide else self.seen).setChecked(True)
        if answer:
            self._show_most_attended(answer)

    def _show_most_attended(self, answer: Answer) -> None:
        attention = answer.result.attention
        order = sorted((n for n, a in enumerate(attention) if a), key=lambda n: -attention[n])
        for thumbnail in self.thumbnails[len(order) :]:
            thumbnail.hide()
        for thumbnail, position in zip(self.thumbnails, order, strict=False):
            thumbnail.view = answer.views[position]
            thumbnail.picture.set(self._pictures.get(thumbnail.view))
            share = f" · {attention[position]:.0%}" if answer.result.trained else ""
            thumbnail.caption.set(f"View {position + 1}{share}")
            thumbnail.show()

    def _offer(self, labels: tuple[str, ...], trained: bool) -> None:
        evidence = [(f"Evidence: {name}", name) for name in labels]
        if self.choice.offer([("Attention", None), *(evidence if trained else [_NO_EVIDENCE])]):
            if not trained:
                self.choice.model().item(1).setEnabled(False)
            options = self.choice.view()
            options.setMinimumWidth(min(options.sizeHintForColumn(0) + 30, _WIDEST_LIST_PX))

    def _choose_label(self) -> None:
        # Its list took the mouse away without a leave event, and it would stay lit.
        self.choice.setAttribute(Qt.WidgetAttribute.WA_UnderMouse, False)
        self._evidence.choose(self.choice.currentData())
        self._overlays.set_shown(True)

    def _go_to(self, thumbnail: AttendedView) -> None:
        if thumbnail.view:
            self._reading.go_to(thumbnail.view)
