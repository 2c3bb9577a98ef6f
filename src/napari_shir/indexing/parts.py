"""What stands for a view in a search: the view itself, or the fields of a wide one."""

from dataclasses import dataclass

from napari_shir.indexing.fields import choose_fields
from napari_shir.model.trained import TrainedModel
from napari_shir.search.regions.looks import Look, look_at
from napari_shir.search.regions.projection import Projection
from napari_shir.slides import TILE_PX, Region
from napari_shir.slides.grid import MAX_VIEW_TILES
from napari_shir.slides.tissue_vectors import TissueVectors

_MOST_UM2 = 1e6  # a glance at low power must not drown the views that the reader examined


@dataclass(frozen=True)
class ViewPart:
    """A view with tissue, or one field of a wide view."""

    region: Region
    look: Look
    tissue_um2: float  # its weight in a query, where no model gives it one

    @classmethod
    def of(cls, region: Region, look: Look) -> "ViewPart":
        """Make a part whose weight is its own area of tissue."""
        return cls(region, look, min(look.tissue * look.width_um * look.height_um, _MOST_UM2))


def is_wide(region: Region, scale: float) -> bool:
    """Whether a region holds too many of the tissue index's tiles to be read as one view."""
    inside = region.rect.intersection(region.slide.bounds)
    side_px = TILE_PX * scale / region.slide.mpp
    return inside is not None and inside.area > MAX_VIEW_TILES * side_px**2


def view_parts(
    region: Region,
    tissue: TissueVectors,
    scale: float,
    projection: Projection,
    model: TrainedModel | None = None,
) -> list[ViewPart]:
    """Return a view as one part, a wide view as its fields, and glass as no part.

    Labels affect the result only with a `model`, which adds its telling fields to a wide view's.
    """
    rect = region.rect.intersection(region.slide.bounds) or region.rect
    if (look := look_at(tissue, rect)) is None:
        return []
    whole = ViewPart.of(region, look)
    if not is_wide(region, scale):
        return [whole]
    return [
        ViewPart(Region(region.slide, field.rect), own, field.share * whole.tissue_um2)
        for field in choose_fields(tissue, rect, projection, model.scorer if model else None)
        if (own := look_at(tissue, field.rect))
    ]
