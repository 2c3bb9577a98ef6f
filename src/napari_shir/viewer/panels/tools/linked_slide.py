"""Another slide of the case, open beside the reader's and moving with it. It knows no Qt."""

from functools import partial

from napari_shir.errors import ShirError
from napari_shir.library import SlideRecord
from napari_shir.viewer import models
from napari_shir.viewer.background import Evented, WorkQueue
from napari_shir.viewer.canvas.keys import Escape
from napari_shir.viewer.canvas.sketch import Pointer
from napari_shir.viewer.panels.cases.worklist import Worklist
from napari_shir.viewer.panels.tools.alignment import Alignment, align


class LinkedSlide(Evented):
    """Holds the other slide and how it lies. Places are given in each slide's own pixels."""

    def __init__(
        self,
        loop: models.EventLoop,
        notices: models.Notices,
        slide: models.CurrentSlide,
        camera: models.Camera,
        keys: models.Keys,
        worklist: Worklist,
    ) -> None:
        self.other: SlideRecord | None = None
        self.alignment: Alignment | None = None  # None while it is being worked out
        self.is_linked = True
        self._own: SlideRecord | None = None
        self._known: dict[tuple[SlideRecord, SlideRecord], Alignment] = {}  # in this case
        self._notices, self._slide, self._camera = notices, slide, camera
        self._keys, self._worklist = keys, worklist
        self._alignments = WorkQueue(loop, self.give_up)
        slide.replaced.connect(self.close)
        loop.watch(self._update, self, slide, worklist)

    def open(self, other: SlideRecord) -> None:
        """Open one of the case's slides, as it was last aligned or else by its tissue."""
        if (own := self._slide.record) and self._slide.is_flat and other.id != own.id:
            self._own, self.other, self.is_linked = own, other, True
            self._alignments.drop_latest()
            self.alignment = self._known.get((own, other))
            if self.alignment is None:
                self.realign()

    def realign(self) -> None:
        """Align the two by their tissue, and link them."""
        if self._own and self.other:
            self._alignments.submit_latest(partial(align, self._own, self.other), self._take)

    def unlink(self) -> None:
        """Let each slide move by itself."""
        self.is_linked = False

    def link(self, centre: Pointer, turn_deg: float) -> None:
        """Link the two as they lie now, with the other slide at this centre and turn."""
        if self._own and self.other:
            own = complex(*self._camera.centre.place) * self._own.mpp
            self._take(Alignment.joining(own, complex(*centre.place) * self.other.mpp, turn_deg))

    def follow(self) -> Pointer | None:
        """Return where the other slide belongs now, at the same magnification, if it is linked."""
        own, other, alignment = self._own, self.other, self.alignment
        if not (own and other and alignment and self.is_linked and self._slide.is_usable):
            return None
        centre = self._camera.centre
        place = alignment.to_other(complex(*centre.place) * own.mpp) / other.mpp
        return Pointer((place.real, place.imag), centre.px_per_screen_px * own.mpp / other.mpp)

    def lead(self, centre: Pointer) -> None:
        """Move the reader's slide after the other, if it is linked."""
        own, other, alignment = self._own, self.other, self.alignment
        if own and other and alignment and self.is_linked:
            place = alignment.to_own(complex(*centre.place) * other.mpp) / own.mpp
            px_per_screen_px = centre.px_per_screen_px * other.mpp / own.mpp
            self._camera.move_to(Pointer((place.real, place.imag), px_per_screen_px))

    def close(self) -> None:
        """Close the other slide."""
        self._alignments.drop_latest()
        self._own = self.other = self.alignment = None

    def give_up(self, error: ShirError) -> None:
        """Close the other slide, and tell the reader why it cannot be shown."""
        self._notices.warn(error)
        self.close()

    def _take(self, alignment: Alignment) -> None:
        if self._own and self.other:
            self.alignment = self._known[self._own, self.other] = alignment
            self.is_linked = True
            self.notify()

    def _update(self) -> None:
        slides = self._worklist.slides
        self._known = {pair: found for pair, found in self._known.items() if pair[1] in slides}
        if self.other and (self.other not in slides or self._slide.record != self._own):
            self.close()
        self._keys.set_escape(Escape.OTHER_SLIDE, self.close if self.other else None)
