"""The slides of the open case, as thumbnails over the canvas' bottom left corner."""

from functools import partial

from qtpy.QtCore import QEvent, QSize, Qt, Signal
from qtpy.QtGui import QPixmap
from qtpy.QtWidgets import QApplication, QFrame, QLabel, QScrollArea

from napari_shir.library import SlideRecord, is_encodable_stain
from napari_shir.library.records import DEFAULT_STAIN
from napari_shir.paths import View
from napari_shir.slides import Pixels
from napari_shir.viewer import models
from napari_shir.viewer.blinding import CaseNames
from napari_shir.viewer.canvas.napari_window import NapariWindow
from napari_shir.viewer.panels.canvas_panel import INSET_PX, CanvasPanel
from napari_shir.viewer.panels.cases.worklist import Worklist
from napari_shir.viewer.panels.host import PanelHost
from napari_shir.viewer.panels.tools.linked_slide import LinkedSlide
from napari_shir.viewer.widgets import ui
from napari_shir.viewer.widgets.event_filter import EventFilter

_PICTURE_PX = QSize(76, 60)
_SCALE_BAR_PX = 215  # napari's, at the bottom right
_MARGIN_PX, _FOLD_PX = 3, 16


def slide_caption(names: CaseNames, number: int, slide: SlideRecord) -> str:
    """Name a slide in a word or two. A stain can give the diagnosis away, as a file's name can."""
    stain = DEFAULT_STAIN if is_encodable_stain(slide.stain) else slide.stain
    return names.slide_title(number, slide) if names.is_blinded else f"{number} · {stain}"


class TraySlide(ui.Clickable):
    """One slide's picture and name, with the button that opens it beside the reader's."""

    def __init__(self, caption: str, title: str) -> None:
        super().__init__()
        self.picture = QLabel(alignment=Qt.AlignmentFlag.AlignCenter)
        self.picture.setFixedSize(_PICTURE_PX)
        self.caption = ui.Line()
        self.caption.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.caption.set(caption, tip=title)
        self.beside = ui.toggle("Beside", "Open it beside your slide. The two move together.")
        self.pixels: Pixels | None = None
        ui.set_plain_tip(self, title)
        ui.keep_room_when_hidden(self.beside)
        parts = (self.picture, self.caption, self.beside)
        self.setLayout(ui.column(*parts, spacing=1, margins=(2, 2, 2, 2)))

    def show_picture(self, pixels: Pixels | None) -> None:
        """Show the whole of the slide's picture, once there is one."""
        if pixels is not None and self.pixels is None:
            self.pixels, density = pixels, self.devicePixelRatioF()
            how = (Qt.AspectRatioMode.KeepAspectRatio, Qt.TransformationMode.SmoothTransformation)
            picture = QPixmap.fromImage(ui.as_image(pixels).scaled(_PICTURE_PX * density, *how))
            picture.setDevicePixelRatio(density)
            self.picture.setPixmap(picture)


class SlideTray(CanvasPanel):
    """Shows a case's slides if it has several. A click turns to one."""

    changed = Signal()  # it has been folded or unfolded, or has other slides

    def __init__(
        self,
        host: PanelHost,
        napari: NapariWindow,
        slide: models.CurrentSlide,
        thumbnails: models.Thumbnails,
        worklist: Worklist,
        linked: LinkedSlide,
    ) -> None:
        super().__init__(host, napari)
        self._slide, self._thumbnails = slide, thumbnails
        self._worklist, self._linked = worklist, linked
        self.slides: list[TraySlide] = []
        self.is_folded = False
        self._listed: tuple[CaseNames | None, list[SlideRecord]] = (None, [])
        self._position = -1
        self._strip = QScrollArea(frameShape=QFrame.Shape.NoFrame)
        self._strip.setStyleSheet("QScrollArea { border: none; margin: 0; padding: 0; }")
        self._strip.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self._strip.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.fold = ui.small_button(
            "‹", "Fold the tray. Slides, above, brings it back.", self.toggle
        )
        self.fold.setStyleSheet("QPushButton { padding: 12px 0; }")
        self.fold.setFixedWidth(_FOLD_PX)
        self.setLayout(ui.row(self._strip, self.fold, spacing=0, margins=(_MARGIN_PX,) * 4))
        EventFilter(self, self._scroll_sideways, self._strip.viewport())

    def toggle(self) -> None:
        """Fold it away, or bring it back."""
        self.is_folded = not self.is_folded
        self.draw()
        self.changed.emit()

    def draw(self) -> None:
        """Show the case's slides, and mark the open one and the one beside it."""
        worklist, other = self._worklist, self._linked.other
        records = worklist.slides if worklist.names and len(worklist.slides) > 1 else []
        if (worklist.names, records) != self._listed:
            self._list(worklist.names, records)
        self.setVisible(bool(self.is_on_canvas and records and not self.is_folded))
        position = worklist.slide_position
        for index, (shown, record) in enumerate(zip(self.slides, records, strict=True)):
            ui.set_flag(shown, "chosen", index == position)
            shown.beside.setVisible(index != position and self._slide.is_flat)
            shown.beside.setChecked(record == other)
            if not self.is_folded and shown.pixels is None:
                shown.show_picture(self._thumbnails.get(View.of(record.id, record.bounds)))
        if self.slides and position not in (-1, self._position):
            self._position = position
            self._strip.ensureWidgetVisible(self.slides[position])

    def arrange(self) -> None:
        """Take the room that the slides need, but scroll rather than cover the scale bar."""
        if not (self.is_on_canvas and self.slides):
            return
        canvas, needed = self.parentWidget(), self._strip.widget().size()
        frame_px = 2 * _MARGIN_PX + _FOLD_PX
        room_px = max(canvas.width() - _SCALE_BAR_PX - frame_px, self.slides[0].sizeHint().width())
        bar_px = self._strip.horizontalScrollBar().sizeHint().height() * (needed.width() > room_px)
        height_px = needed.height() + bar_px + 2 * _MARGIN_PX
        self.setFixedSize(min(needed.width(), room_px) + frame_px, height_px)
        self.move(INSET_PX, canvas.height() - height_px - INSET_PX)

    def _list(self, names: CaseNames | None, records: list[SlideRecord]) -> None:
        self._listed, self._position, self.slides = (names, records), -1, []
        for number, record in enumerate(records, 1):
            if names:
                caption = slide_caption(names, number, record)
                self.slides.append(shown := TraySlide(caption, names.slide_title(number, record)))
                shown.clicked.connect(partial(self._worklist.open_slide, number - 1))
                shown.beside.clicked.connect(partial(self._set_beside, record))
        self._strip.setWidget(ui.holder(ui.row(*self.slides, spacing=3)))  # it deletes the last
        self.arrange()
        self.changed.emit()

    def _set_beside(self, record: SlideRecord, is_wanted: bool) -> None:
        if is_wanted:
            self._linked.open(record)
        else:
            self._linked.close()
        self.draw()

    def _scroll_sideways(self, event: QEvent) -> bool:
        if is_wheel := event.type() == QEvent.Type.Wheel:
            QApplication.sendEvent(self._strip.horizontalScrollBar(), event)
            event.accept()  # or the slide zooms at the tray's end
        return bool(is_wheel)
