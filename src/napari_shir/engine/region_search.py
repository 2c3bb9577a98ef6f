"""The archived regions that are most like one region (the paper's ROI retrieval)."""

from collections.abc import Callable, Sequence

import numpy as np

from napari_shir.api.types import Match, SimilarRegions
from napari_shir.engine.asking import pending_notes
from napari_shir.engine.queries import Query, require_usable
from napari_shir.engine.serving import Serving
from napari_shir.errors import LibraryError
from napari_shir.library import TileFeatures
from napari_shir.model.codes import Floats, texture_sample
from napari_shir.paths import View
from napari_shir.search.path_index import Found
from napari_shir.slides import Rect, Region, TileGrid
from napari_shir.slides.polygon import Polygon, rects_in
from napari_shir.slides.scale import supports
from napari_shir.wording import NO_OTHER_PATIENT, UNFAMILIAR

_CANDIDATES_PER_MATCH, _FEWEST_CANDIDATES = 2, 30


def similar_regions(serving: Serving, query: Query, polygon: Polygon, top: int) -> SimilarRegions:
    """One region for each case, so that ten matches are ten second opinions.

    Cases are shortlisted by their most alike view, which is then cut to the query's size.
    """
    images = serving.images()
    model = images.coder.model
    require_usable(query, model.scale)
    [asked] = images.coder.tiles.features(query.regions)
    if polygon:
        rects = list(map(TileGrid(query.regions[0].slide, model.scale).rect, asked.tiles))
        asked = asked.take(rects_in(polygon, rects))
    if not asked.tiles:
        return SimilarRegions(matches=[], notes=["This region shows no tissue."])
    look = images.labels.merged(model.looks([asked])[0])
    size = np.ptp(np.array(asked.tiles), axis=0) + 1
    with serving.lock:
        count = max(_FEWEST_CANDIDATES, _CANDIDATES_PER_MATCH * top)
        shortlist = images.best_regions(look, serving.scope(query, {}).allowed, count)
        views = images.most_alike_views([found.number for found in shortlist], look)
        familiarity = images.familiarity()

    def likeness(windows: Sequence[TileFeatures]) -> Floats:
        return images.labels.merged(model.looks(windows)) @ look

    def match(found: Found) -> Match | None:
        row, view, score = serving.register.rows[found.number], views[found.number], found.score
        try:
            slide = serving.slide(view.slide_id)
        except LibraryError:
            if serving.library.has_slide(view.slide_id):
                raise
            return None  # it has been removed since the search began
        if not supports(slide.mpp, model.scale):  # its scale has been corrected since
            return None
        grid = TileGrid(slide, model.scale)
        if grid.most_tiles(view.rect) > size.prod():
            features = images.view_features(Region(slide, view.rect))
            if features.tiles:
                rect, score = _best_window(grid, features, size, likeness)
                view = View.of(view.slide_id, rect.intersection(view.rect) or rect)
        return Match(
            case_id=row.case_id,
            score=score,
            labels=row.labels,
            view=view,
            has_report=row.has_report,
        )

    candidates = filter(None, (match(found) for found in shortlist if found.number in views))
    matches, notes = sorted(candidates, key=lambda x: -x.score)[:top], pending_notes(serving)
    if familiarity.is_unfamiliar(texture_sample([asked], model.encoder, len(asked.tiles))):
        return SimilarRegions(matches=matches, unfamiliar=True, notes=[UNFAMILIAR, *notes])
    return SimilarRegions(matches=matches, notes=notes if matches or notes else [NO_OTHER_PATIENT])


def _best_window(
    grid: TileGrid,
    view: TileFeatures,
    size: np.ndarray,
    likeness: Callable[[Sequence[TileFeatures]], Floats],
) -> tuple[Rect, float]:
    places = np.array(view.tiles)
    corners = np.unique(np.minimum(places, places.max(0) - size + 1), axis=0)
    inside = [((places >= corner) & (places < corner + size)).all(1) for corner in corners]
    windows = [view.take(np.flatnonzero(held).tolist()) for held in inside]
    scores = likeness(windows)
    rects = list(map(grid.rect, windows[scores.argmax()].tiles))
    left, top = min(rect.x for rect in rects), min(rect.y for rect in rects)
    right, bottom = max(rect.right for rect in rects), max(rect.bottom for rect in rects)
    return Rect.from_edges(left, top, right, bottom), float(scores.max())
