"""Scoring a model on patients that it was not fitted on, and deciding whether it may serve."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from napari_shir.library import Case
from napari_shir.library.archive import ArchivePath
from napari_shir.metrics.precision import shares_label
from napari_shir.metrics.retrieval import score_ranking
from napari_shir.model.codes import Floats, Model, PathCode, ViewCode
from napari_shir.progress import Progress, no_progress
from napari_shir.search.fusion import Roster, Side
from napari_shir.search.ranking import CaseIndex
from napari_shir.training.examples import Example, ExampleSource, StoredView

_TOLERANCE = 0.01  # of MAP, beyond the standard error; one unlucky case then never decides

Scores = dict[str, dict[str, float]]  # retrieval metrics, by the query's case id


@dataclass(frozen=True)
class CodedCase:
    case: Case
    paths: list[PathCode]  # by which it is found
    joined: PathCode | None = None  # of all its tissue, where that is more than its first path

    @property
    def asking(self) -> PathCode:
        """The code with which it is a query."""
        return self.joined or self.paths[0]


def code_cases(
    model: Model, examples: Sequence[Example], stage: str = "", progress: Progress = no_progress
) -> list[CodedCase]:
    coded = []
    for done, example in enumerate(examples, 1):
        code_of: dict[StoredView, ViewCode] = {}
        for path in example.paths:
            codes = (code for views in example.read(path) for code in model.code_views(views))
            code_of.update(zip(path, codes, strict=True))
        paths = model.code_paths([[code_of[view] for view in path] for path in example.paths])
        joined = None
        if len(views := example.joined) > len(example.paths[0]):
            [joined] = model.code_paths([[code_of[view] for view in views]])
        coded.append(CodedCase(example.case, paths, joined))
        progress(stage, done, len(examples))
    return coded


def code_archive(
    model: Model, source: ExampleSource, paths: Sequence[ArchivePath], stage: str = "Scoring"
) -> list[CodedCase]:
    examples = source.examples(model.encoder, model.scale, paths, model.exact_windows)
    return code_cases(model, examples, stage, source.progress)


def index_of(model: Model, archive: Sequence[CodedCase]) -> CaseIndex:
    paths = [(coded.case, path) for coded in archive for path in coded.paths]
    vectors = [model.with_labels(path.vector, case.labels) for case, path in paths]
    return CaseIndex([case for case, _ in paths], np.array(vectors, np.float32))


def score_queries(
    model: Model, queries: Sequence[CodedCase], archive: Sequence[CodedCase]
) -> Scores:
    """P@5 and average precision. trec_eval gives the same, but is slow on a large archive."""
    index = index_of(model, archive)
    is_relevant = shares_label([query.case for query in queries], index.cases)
    scores = {}
    for query, relevant in zip(queries, is_relevant, strict=True):
        order = index.rank(query.asking.vector, [query.case.patient_id]).order
        ranks = np.flatnonzero(relevant[order]) + 1
        precisions = np.arange(1, len(ranks) + 1) / ranks
        scores[query.case.case_id] = {
            "P@5": float((ranks <= 5).sum() / 5),
            "MAP": float(precisions.sum() / max(1, len(ranks))),
        }
    return scores


def average_precision(query: Case, roster: Roster, side: Side) -> float:
    hits = roster.rank(side.scores, [query.patient_id]).best(len(roster.cases))
    return score_ranking(shares_label([query], [hit.case for hit in hits])[0].tolist())["MAP"]


def shares_of(coded: Sequence[CodedCase]) -> Floats:
    """cases × labels, from a trained model."""
    return np.array([list((item.asking.shares or {}).values()) for item in coded], np.float32)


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
