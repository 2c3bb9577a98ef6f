"""The archived regions that are most like one region (the paper's ROI retrieval)."""

from napari_shir.api.types import Match, SimilarRegions
from napari_shir.engine.image_query import PairFinder, backlog_notes
from napari_shir.engine.queries import Query, require_usable
from napari_shir.engine.serving import Serving
from napari_shir.indexing.parts import ViewPart
from napari_shir.paths import View
from napari_shir.search.archive_index import TissueQuery
from napari_shir.slides.polygon import Polygon
from napari_shir.wording import NO_OTHER_PATIENT, UNFAMILIAR


def similar_regions(serving: Serving, query: Query, polygon: Polygon, top: int) -> SimilarRegions:
    """One region for each case, so that ten matches are ten second opinions."""
    images, [region] = serving.images(), query.regions
    index, coder, notes = images.index, images.coder, backlog_notes(images)
    require_usable(query, coder.scale if coder else None)
    if coder is None:
        return SimilarRegions(matches=[], notes=notes or [NO_OTHER_PATIENT])
    if (drawn := coder.drawn(region, tuple((x, y) for x, y in polygon))) is None:
        return SimilarRegions(matches=[], notes=["This region shows no tissue."])

    scope, searched = serving.scope(query, {}), View.of(query.views[0].slide_id, drawn.searched)
    look = coder.marked(drawn.look, query.like, query.unlike)
    best = index.regions(look, scope.allowed, top)
    parts = [ViewPart.of(region, drawn.look)]
    pairing = PairFinder(images, TissueQuery.of([look], [1]), parts, [searched], scope.allowed)
    pairs = pairing.of([found.number for found in best])
    matches = [
        Match(
            case_id=case_id,
            score=score,
            labels=serving.numbering.rows[number].labels,
            view=pairs[number][1].view,
            query_view=searched,
            resemblance=pairs[number][1].resemblance,
            has_report=serving.numbering.rows[number].has_report,
        )
        for number, score, case_id in best
        if number in pairs
    ]
    if unfamiliar := index.is_unfamiliar(TissueQuery.of([drawn.look], [1]), scope.others):
        notes.insert(0, UNFAMILIAR)
    notes = notes if matches or notes else [NO_OTHER_PATIENT]
    return SimilarRegions(matches=matches, searched=searched, unfamiliar=unfamiliar, notes=notes)
