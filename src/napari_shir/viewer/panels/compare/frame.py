"""Which part of a slide a pane shows."""

from dataclasses import dataclass, replace

from napari_shir.slides import Rect

Size = tuple[int, int]  # width and height, in logical screen pixels


@dataclass(frozen=True)
class Frame:
    """`x` and `y` are its centre in the slide's pixels, and `zoom` is screen px per slide px."""

    x: float = 0.0
    y: float = 0.0
    zoom: float = 1.0

    @classmethod
    def fitting(cls, rect: Rect, size: Size, margin: float = 0.0) -> "Frame":
        zoom = min(max(size[0], 1) / rect.width, max(size[1], 1) / rect.height) * (1 - margin)
        return cls(rect.x + rect.width / 2, rect.y + rect.height / 2, zoom)

    def on_slide(self, x: float, y: float, size: Size) -> tuple[float, float]:
        """Where a place on the pane lies on the slide."""
        return self.x + (x - size[0] / 2) / self.zoom, self.y + (y - size[1] / 2) / self.zoom

    def covered(self, size: Size) -> Rect:
        """With a pixel to spare, so that rounding leaves no bare edge."""
        (left, top), (right, bottom) = self.on_slide(0, 0, size), self.on_slide(*size, size)
        return Rect.from_edges(left - 1, top - 1, right + 1, bottom + 1)

    def dragged(self, right_px: float, down_px: float) -> "Frame":
        return replace(self, x=self.x - right_px / self.zoom, y=self.y - down_px / self.zoom)

    def zoomed(self, zoom: float, x: float, y: float, size: Size) -> "Frame":
        """The tissue under this place on the pane stays there."""
        slide_x, slide_y = self.on_slide(x, y, size)
        return Frame(slide_x, slide_y, zoom).dragged(x - size[0] / 2, y - size[1] / 2)

    def within(self, bounds: Rect) -> "Frame":
        """Its centre stays on the slide, which therefore cannot be lost from sight."""
        x, y = min(max(self.x, bounds.x), bounds.right), min(max(self.y, bounds.y), bounds.bottom)
        return replace(self, x=x, y=y)
