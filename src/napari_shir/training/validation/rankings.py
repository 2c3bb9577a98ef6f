"""Ranking an archive for patients who are not in it, as the engine would, and scoring that."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from napari_shir.indexing.parts import ViewPart, view_parts
from napari_shir.library import Case
from napari_shir.metrics.precision import shares_label
from napari_shir.metrics.retrieval import score_ranking
from napari_shir.model.codes import Floats, PathCode, ViewCode
from napari_shir.model.trained import TrainedModel
from napari_shir.progress import Progress, no_progress
from napari_shir.search.archive_index import ArchiveIndex, ModelGuess, TissueQuery
from napari_shir.search.fusion import CaseOrder, SideScores
from napari_shir.search.ranking import CaseIndex
from napari_shir.search.scorers import PathScorer, hash_vector
from napari_shir.slides import Region
from napari_shir.training.data.examples import Example, StoredView

_TOLERANCE = 0.01  # of MAP, beyond the standard error; one unlucky case then never decides

Scores = dict[str, dict[str, float]]  # retrieval metrics, by the query's case id
Method = Callable[[Case], SideScores]  # a query's score for every case of a `CaseOrder`


@dataclass(frozen=True)
class CodedCase:
    """A case as a query: all its tissue as one path, and what a model reads in that."""

    case: Case
    regions: list[Region]
    code: PathCode
    weights: list[float]  # of the regions, in its likeness to another case


@dataclass(frozen=True)
class CaseRanking:
    """One way to rank a `CaseOrder`'s cases for each of some queries."""

    case_order: CaseOrder
    queries: list[Case]
    side: Method

    def scores(self) -> Scores:
        """P@5 and average precision. trec_eval gives the same, but is slow on a large archive."""
        is_relevant, scores = shares_label(self.queries, self.case_order.cases), {}
        for query, relevant in zip(self.queries, is_relevant, strict=True):
            order = self.case_order.rank(self.side(query).scores, [query.patient_id]).order
            ranks = np.flatnonzero(relevant[order]) + 1
            precisions = np.arange(1, len(ranks) + 1) / ranks
            scores[query.case_id] = {
                "P@5": float((ranks <= 5).sum() / 5),
                "MAP": float(precisions.sum() / max(1, len(ranks))),
            }
        return scores


def code_cases(
    model: TrainedModel,
    examples: Sequence[Example],
    stage: str = "",
    progress: Progress = no_progress,
) -> list[CodedCase]:
    """The examples must hold the features that this model reads."""
    coded = []
    for done, example in enumerate(examples, 1):
        [code] = model.code_paths([_code_views(model, example, views := example.joined)])
        # The fields that stand for a whole slide together count as one view, as in the engine.
        proposed = example.paths[0]
        fields = Counter(view.region.slide for view in proposed)
        counts = [fields[view.region.slide] for view in proposed] + [1] * len(
            views[len(proposed) :]
        )
        weights = (code.attention / counts).tolist()
        coded.append(CodedCase(example.case, [view.region for view in views], code, weights))
        progress(stage, done, len(examples))
    return coded


def model_ranking(
    model: TrainedModel,
    index: ArchiveIndex,
    case_order: CaseOrder,
    asked: Sequence[CodedCase],
    archive: Iterable[Example],
    progress: Progress = no_progress,
) -> CaseRanking:
    """As the engine ranks with this model. Only one that ranks by hash codes reads `archive`."""
    search = _TissueSearch(index, case_order)
    coded = {own.case.case_id: own for own in asked}
    by_hash = (
        _hash_sides(model, case_order, [*archive], progress) if model.card.ranks_by_hash else None
    )

    def side(case: Case) -> SideScores:
        own = coded[case.case_id]
        if by_hash and not search.is_unfamiliar(own.regions):
            return by_hash.side(hash_vector(own.code.hash_code), own.code.shares)
        return search.side(own.regions, search.guess(own))

    return CaseRanking(case_order, [own.case for own in asked], side)


def untrained_ranking(
    index: ArchiveIndex, case_order: CaseOrder, asked: Sequence[Example]
) -> CaseRanking:
    """As the engine ranks with no model: by resemblance alone."""
    search = _TissueSearch(index, case_order)
    regions = {own.case.case_id: [view.region for view in own.joined] for own in asked}
    return CaseRanking(
        case_order, [own.case for own in asked], lambda case: search.side(regions[case.case_id])
    )


def average_precision(query: Case, case_order: CaseOrder, side: SideScores) -> float:
    """Of one query, without its own patient's cases."""
    hits = case_order.rank(side.scores, [query.patient_id]).best(len(case_order.cases))
    return score_ranking(shares_label([query], [hit.case for hit in hits])[0].tolist())["MAP"]


def shares_of(coded: Sequence[CodedCase]) -> Floats:
    """cases × labels."""
    return np.array([list(item.code.shares.values()) for item in coded], np.float32)


def shortfall(new: Mapping[str, float], rival: Mapping[str, float], name: str) -> str | None:
    """Says so if the new model's average precisions, case by case, are clearly the worse."""
    if len(common := sorted(new.keys() & rival.keys())) < 2:
        return None
    ours, theirs = (np.array([scores[key] for key in common]) for scores in (new, rival))
    loss = theirs - ours
    if loss.mean() <= loss.std(ddof=1) / len(loss) ** 0.5 + _TOLERANCE:
        return None
    return (
        f"On {len(common)} held-out cases it ranks worse than {name}: "
        f"MAP {ours.mean():.2f} against {theirs.mean():.2f}."
    )


class _TissueSearch:
    """Asks an index with tissue that it holds, for a `CaseOrder`'s cases alone."""

    def __init__(self, index: ArchiveIndex, case_order: CaseOrder) -> None:
        ids = [case.case_id for case in case_order.cases]
        self._index, self._allowed = index, index.only(ids)
        self._numbers = index.numbering.numbers_of(ids)
        self._parts: dict[str, list[ViewPart]] = {}  # the index does not search twice for one look

    def side(self, regions: Sequence[Region], guess: ModelGuess | None = None) -> SideScores:
        """For these regions' slides. Unfamiliar tissue is ranked by look, and gets no diagnosis."""
        query, is_unfamiliar = self._whole_slides(regions), self.is_unfamiliar(regions)
        ranked = self._index.rank(query, self._allowed, None if is_unfamiliar else guess)
        side = ranked.side.take(self._numbers)
        return replace(side, shares={}) if is_unfamiliar else side

    def guess(self, coded: CodedCase) -> ModelGuess:
        """A reader's wide view has several parts, which divide its weight by their tissue."""
        parts = [self._parts_of(region) for region in coded.regions]
        weights = [
            weight * part.tissue_um2 / sum(each.tissue_um2 for each in own)
            for own, weight in zip(parts, coded.weights, strict=True)
            for part in own
        ]
        looks = [part.look for own in parts for part in own]
        return ModelGuess(coded.code.shares, TissueQuery.of(looks, weights))

    def is_unfamiliar(self, regions: Sequence[Region]) -> bool:
        """Whether none of the `CaseOrder`'s cases resembles these regions' slides."""
        return self._index.is_unfamiliar(self._whole_slides(regions), self._allowed)

    def _whole_slides(self, regions: Sequence[Region]) -> TissueQuery:
        """No label has a say in this query, as one may have had in the choice of the regions."""
        slides = dict.fromkeys(region.slide for region in regions)
        parts = [part for slide in slides for part in self._parts_of(Region(slide, slide.bounds))]
        return TissueQuery.of([part.look for part in parts], [part.tissue_um2 for part in parts])

    def _parts_of(self, region: Region) -> list[ViewPart]:
        if region.key not in self._parts:
            index, parts = self._index, []
            tissue = index.whole_slide(region.slide.content_key)
            if tissue and index.generation and index.projection:
                parts = view_parts(region, tissue, index.generation.scale, index.projection)
            self._parts[region.key] = parts
        return self._parts[region.key]


def _hash_sides(
    model: TrainedModel, case_order: CaseOrder, archive: Sequence[Example], progress: Progress
) -> PathScorer:
    """The paper's ranking: by the Hamming distance to the nearest of a case's paths."""
    owners, vectors = [], []
    for done, example in enumerate(archive, 1):
        for code in model.code_paths([_code_views(model, example, p) for p in example.paths]):
            owners.append(example.case)
            vectors.append(hash_vector(code.hash_code))
        progress("Coding the archive's paths", done, len(archive))
    return PathScorer(case_order, CaseIndex(owners, np.array(vectors, np.float32)))


def _code_views(
    model: TrainedModel, example: Example, views: Sequence[StoredView]
) -> list[ViewCode]:
    return [code for some in example.read(views) for code in model.code_views(some)]
