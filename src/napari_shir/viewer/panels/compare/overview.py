"""The whole slide in a corner of the canvas: the reader's place, coverage and the heatmap."""

from functools import lru_cache, partial

import numpy as np
from qtpy.QtCore import QEvent, Qt, Signal
from qtpy.QtGui import QMouseEvent, QWheelEvent
from qtpy.QtWidgets import QLayout, QMenu

from napari_shir.library import SlideRecord
from napari_shir.paths import View
from napari_shir.paths.coverage import Scrutiny, covered, rings_of, shows_whole_slide
from napari_shir.viewer import models
from napari_shir.viewer.canvas.keys import POWER_KEYS
from napari_shir.viewer.canvas.napari_window import NapariWindow
from napari_shir.viewer.canvas.overlays import FILL_KEY, OUTLINE_COLOUR, TRAIL_KEY
from napari_shir.viewer.panels.canvas_panel import INSET_PX, CanvasPanel
from napari_shir.viewer.panels.compare.overlay_popup import OverlayPopup, why_no_heatmap
from napari_shir.viewer.panels.host import PanelHost
from napari_shir.viewer.widgets import ui
from napari_shir.viewer.widgets.figures import BLUE, Area, Figure, Target, Tint
from napari_shir.viewer.widgets.slide_pane import SlidePane, nearest_on
from napari_shir.wording import power

_NARROW_CANVAS_PX = 560
_SIZE_PX, _NARROW_SIZE_PX = (210, 180), (132, 100)  # the picture's width and its greatest height
_LEAST_HEIGHT_PX = 48
_STYLE = 'QPushButton[role="small"] { padding: 1px 3px; }'
_MAP_TIP = (
    "Click or drag to move there. Black is your screen.\n"
    "Solid blue is what you have examined, and dotted blue what you have screened."
)


class _MapPane(SlidePane):
    chosen = Signal(float, float)  # x and y on the slide

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self.slide and event.buttons() & Qt.MouseButton.LeftButton:
            place = nearest_on(self.slide, self.on_slide(event.position()))
            self.chosen.emit(place.x(), place.y())

    mousePressEvent = mouseMoveEvent

    def wheelEvent(self, event: QWheelEvent) -> None:
        """It always shows the whole slide."""


class SlideMap(CanvasPanel):
    """Lies on napari's canvas. It moves the camera, and has the overlays' button and keys."""

    def __init__(
        self,
        loop: models.EventLoop,
        host: PanelHost,
        napari: NapariWindow,
        keys: models.Keys,
        notices: models.Notices,
        slide: models.CurrentSlide,
        camera: models.Camera,
        reading: models.CurrentReading,
        disclosure: models.Disclosure,
        overlays: models.Overlays,
        recommendations: models.Recommendations,
        evidence: models.EvidenceSearch,
        open_match: models.OpenMatch,
    ) -> None:
        super().__init__(host, napari)
        self.setStyleSheet(ui.STYLE + _STYLE)
        self._notices, self._slide, self._camera = notices, slide, camera
        self._reading, self._disclosure, self._overlays = reading, disclosure, overlays
        self._recommendations, self._open_match = recommendations, open_match
        self._evidence, self._is_folded = evidence, False
        self.map = _MapPane(loop)
        self.map.setCursor(Qt.CursorShape.CrossCursor)
        self.map.setToolTip(_MAP_TIP)
        self.map.chosen.connect(camera.centre_on)
        self.powers, self.power_menu = {}, QMenu(self)
        for key, x in POWER_KEYS.items():
            zoom = partial(camera.zoom_to, x)
            self.powers[x] = ui.small_button(f"{x}×", f"Zoom to {x}× (key {key}).", zoom)
            ui.action(self.power_menu, f"{x}×\t{key}", zoom)
        tip = "The magnification. Click to change it."
        self.power = ui.small_button("", tip, lambda: ui.pop_up(self.power_menu, self.power))
        self.power.setFixedWidth(self.fontMetrics().horizontalAdvance("000×") + 8)
        tip = "Choose what is drawn over the slide."
        self.overlay = ui.small_button(
            "Overlay ▾", tip, lambda: host.open(OverlayPopup, self.overlay)
        )
        self.fold = ui.small_button("▴", "Hide or show the picture of the whole slide.", self._fold)
        self._power_row = ui.holder(ui.row(*self.powers.values(), stretch=-1, spacing=2))
        self._bar = ui.row(self.power, self.overlay, self.fold, stretch=1, spacing=2)
        parts = (self.map, self._power_row, self._bar)
        self.setLayout(ui.column(*parts, spacing=2, margins=(3, 3, 3, 3)))
        self.layout().setSizeConstraint(QLayout.SizeConstraint.SetFixedSize)
        keys.bind(FILL_KEY, self.toggle_filled)
        keys.bind(TRAIL_KEY, self.toggle_trail)

    def draw(self) -> None:
        """Show the open slide with its heatmap, what has been examined, and the screen's place."""
        reading, view = self._reading.reading, self._camera.view
        slide = reading.slide if reading and self._slide.is_usable and self.is_on_canvas else None
        if slide != self.map.slide:
            self._show_slide(slide)
        if slide:
            self._fit_canvas()
            self.overlay.setEnabled(self._disclosure.reading is not None)
            self.power.setText(power(view.magnification) if view and view.magnification else "")
            self.map.set_figures(self._figures(slide))

    def arrange(self) -> None:
        """Take the top right: the scale bar is below, and the toolbar is at the top left."""
        if self.is_on_canvas:
            self._fit_canvas()
            self.move(self.parentWidget().width() - self.width() - INSET_PX, INSET_PX)

    def resizeEvent(self, event: QEvent) -> None:
        self.arrange()

    def release(self) -> None:
        """Let go of the slide's file."""
        self.map.set_slide(None)

    def toggle_filled(self) -> None:
        """Switch the filled heatmap, or say why there is none."""
        if self._disclosure.reading:
            is_wanted = not (self._overlays.is_filled and self._overlays.is_shown)
            if is_wanted and (reason := why_no_heatmap(self._evidence, self._recommendations)):
                self._notices.tell(reason)
            else:
                self._overlays.set_filled(is_wanted)

    def toggle_trail(self) -> None:
        """Switch the trail."""
        if self._disclosure.reading:
            self._overlays.set_trail(not (self._overlays.has_trail and self._overlays.is_shown))

    def _figures(self, slide: SlideRecord) -> list[Figure]:
        reading, heatmap = self._disclosure.reading, self._overlays.heatmap
        figures: list[Figure] = []
        if reading and self._overlays.is_shown:
            if heatmap:
                figures.append(Tint(slide.bounds, heatmap.small.tobytes(), heatmap.small.shape[1]))
            figures += _coverage(slide, reading.views_on_slide)
        if view := self._camera.view:
            figures.append(Target(view.rect, "black"))
        if reading and (pointed := self._open_match.pointed):
            figures.append(Target(pointed.rect, OUTLINE_COLOUR))
        return figures

    def _show_slide(self, slide: SlideRecord | None) -> None:
        self.map.set_slide(slide)
        self.setVisible(slide is not None)
        if slide:
            self.map.fit(slide.bounds)

    def _fit_canvas(self) -> None:
        """Shrink on a narrow canvas. A folded picture comes back while a pair is pointed at."""
        is_narrow = self.parentWidget().width() < _NARROW_CANVAS_PX
        self._power_row.setHidden(is_narrow or self._is_folded)
        self.map.setHidden(self._is_folded and self._open_match.pointed is None)
        if slide := self.map.slide:
            width_px, most_px = _NARROW_SIZE_PX if is_narrow else _SIZE_PX
            width_px = max(width_px, self._bar.minimumSize().width())
            height_px = np.clip(width_px * slide.height / slide.width, _LEAST_HEIGHT_PX, most_px)
            self.map.setFixedSize(width_px, int(height_px))

    def _fold(self) -> None:
        self._is_folded = not self._is_folded
        self.fold.setText("▾" if self._is_folded else "▴")
        self._fit_canvas()


@lru_cache(maxsize=1)  # it is drawn at every move of the camera
def _coverage(slide: SlideRecord, views: tuple[View, ...]) -> tuple[Area, Area]:
    """Outline what was screened and what was examined. A frame around the slide says nothing."""
    places = [view for view in views if not shows_whole_slide(view.rect, slide.bounds)]
    screened, examined = (
        rings_of(covered(places, slide.mpp, least))
        for least in (Scrutiny.SCREENED, Scrutiny.EXAMINED)
    )
    return Area(screened, BLUE, 1, is_dotted=True), Area(examined, BLUE, 1.5)
