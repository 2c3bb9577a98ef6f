"""The choice of overlay with its legend; then the most attended views, or the map's extent."""

from collections.abc import Iterable
from functools import partial

from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import (
    QCheckBox,
    QComboBox,
    QFrame,
    QRadioButton,
    QSizePolicy,
    QVBoxLayout,
    QWidget,
)

from napari_shir.paths import View
from napari_shir.viewer.adviser import Advice
from napari_shir.viewer.guide import Guide
from napari_shir.viewer.heatmap import COLOURS, EVIDENCE_STOPS
from napari_shir.viewer.pictures import Pictures
from napari_shir.viewer.widgets.basics import (
    Clickable,
    Line,
    Picture,
    keep_room_when_hidden,
    label,
    row,
)

OVERLAY_KEY = "H"
_THUMBNAILS = 3
_WIDEST_LIST_PX = 500


def _gradient(stops: Iterable[tuple[float, str]]) -> str:
    listed = ", ".join(f"stop:{place} {colour}" for place, colour in stops)
    return f"qlineargradient(x1:0, y1:0, x2:1, y2:0, {listed})"


_ATTENTION_FILL = _gradient((n / (len(COLOURS) - 1), colour) for n, colour in enumerate(COLOURS))
_EVIDENCE_FILL = _gradient(
    (value, f"#{round(255 * alpha):02x}{colour[1:]}") for value, colour, alpha in EVIDENCE_STOPS
)


class Thumbnail(Clickable):
    def __init__(self) -> None:
        super().__init__()
        self.view: View | None = None
        self.picture, self.caption = Picture(), Line()
        self.picture.setFixedHeight(36)
        self.caption.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.setToolTip("Go back to this view.")
        keep_room_when_hidden(self)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(2, 2, 2, 2)
        layout.setSpacing(1)
        layout.addWidget(self.picture)
        layout.addWidget(self.caption)


class Legend(QWidget):
    def __init__(self, fill: str, is_scale: bool = True) -> None:
        super().__init__()
        bar = QFrame()
        bar.setFixedSize(36, 10)
        bar.setStyleSheet(f"background: {fill}; border-radius: 2px")
        parts = (label("low", "quiet"), bar, label("high", "quiet")) if is_scale else (bar,)
        layout = row(*parts, stretch=-1)
        layout.setSpacing(1)
        self.setLayout(layout)


class OverlayPanel(QWidget):
    view_chosen = Signal(object)
    label_chosen = Signal(object)  # None for attention

    def __init__(self) -> None:
        super().__init__()
        self.choice = QComboBox()
        self.choice.setToolTip("What is painted over the slide.")
        self.choice.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.choice.activated.connect(self._choose_label)
        self._attention_legend, self._seen_legend = (
            Legend(_ATTENTION_FILL),
            Legend(COLOURS[0], False),
        )
        self.overlays = QCheckBox(f"Show ({OVERLAY_KEY})")
        self.overlays.setToolTip(f"{OVERLAY_KEY} hides and shows all that lies over the slide.")
        self.seen, self.whole_slide = QRadioButton("Tissue seen"), QRadioButton("Whole slide")
        for control in (self.choice, self.overlays, self.seen, self.whole_slide):
            control.setFocusPolicy(Qt.FocusPolicy.TabFocus)  # a click leaves napari's keys working
        self.thumbnails = [Thumbnail() for _ in range(_THUMBNAILS)]
        for thumbnail in self.thumbnails:
            thumbnail.clicked.connect(partial(self._choose, thumbnail))
        self._attended, self._extent = QWidget(), QWidget()
        self._attended.setLayout(row(*self.thumbnails, stretch=-1))
        self._extent.setLayout(row(self.seen, self.whole_slide, Legend(_EVIDENCE_FILL), stretch=1))
        self._offered: tuple[tuple[str, ...], bool] | None = None
        self._has_advice = self._lacks_attention = False

        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(4)
        layout.addLayout(row(self.choice, self._attention_legend, self._seen_legend, self.overlays))
        layout.addWidget(self._attended)
        layout.addWidget(self._extent)

    def show_state(self, guide: Guide, trained: bool, is_cramped: bool = False) -> None:
        if self._offered != (guide.labels, trained):
            self._offered = (guide.labels, trained)
            self._offer(guide.labels, trained)
        self.choice.setCurrentIndex(guide.labels.index(guide.label) + 1 if guide.label else 0)
        has_attention = trained and not self._lacks_attention
        if self.choice.itemText(0) != (name := "Attention" if has_attention else "Tissue seen"):
            self.choice.setItemText(0, name)
        self._attention_legend.setVisible(guide.label is None and has_attention)
        self._seen_legend.setVisible(guide.label is None and not has_attention)
        self._attended.setVisible(guide.label is None and self._has_advice and not is_cramped)
        self._extent.setVisible(guide.label is not None)
        (self.whole_slide if guide.whole_slide else self.seen).setChecked(True)

    def show_advice(self, advice: Advice | None, pictures: Pictures) -> None:
        self._has_advice = bool(advice and advice.views)
        # It is each place's part in a model's leading diagnosis, and an answer may have none.
        self._lacks_attention = bool(
            advice and advice.views and not any(advice.result.cell_attention)
        )
        if advice is None:
            return
        trained, attention = advice.result.trained, advice.result.attention
        order = sorted((n for n, a in enumerate(attention) if a), key=lambda n: -attention[n])
        for thumbnail in self.thumbnails[len(order) :]:
            thumbnail.hide()
        for thumbnail, position in zip(self.thumbnails, order, strict=False):
            thumbnail.view = advice.views[position]
            thumbnail.picture.set(pictures.get(thumbnail.view))
            share = f" · {attention[position]:.0%}" if trained else ""
            thumbnail.caption.set(f"View {position + 1}{share}")
            thumbnail.show()

    def _offer(self, labels: tuple[str, ...], trained: bool) -> None:
        self.choice.clear()
        self.choice.addItem("Attention")
        for name in labels:
            self.choice.addItem(f"Evidence: {name}", name)
        if not trained:
            self.choice.addItem("Evidence needs a trained model")
            self.choice.model().item(1).setEnabled(False)
        options = self.choice.view()
        options.setMinimumWidth(min(options.sizeHintForColumn(0) + 30, _WIDEST_LIST_PX))

    def _choose_label(self) -> None:
        # Its list took the mouse away without a leave event, and it would stay lit.
        self.choice.setAttribute(Qt.WidgetAttribute.WA_UnderMouse, False)
        self.label_chosen.emit(self.choice.currentData())

    def _choose(self, thumbnail: Thumbnail) -> None:
        self.view_chosen.emit(thumbnail.view)
