"""Joins a query's two sides, the image and the text, into one ranking. A case may lack either.

Having no report is never an advantage. Such a case counts as if it had the worst matching report,
and it stays behind every case that the image alone puts ahead of it.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, softmax

from napari_shir.library import Case
from napari_shir.search.differential import VoteInputs, narrowed_shares, with_rare_labels
from napari_shir.search.ranking import (
    DIAGNOSIS_WEIGHT,
    Mask,
    Vectors,
    agreement,
    best_first,
    case_scores,
    label_counts,
)
from napari_shir.search.text.report_index import TermOverlap

PAPER_TEXT_WEIGHT = 0.3
EVEN_TEXT_WEIGHT = 0.5
_SPREADS_ACROSS = 3  # wide, so that a rare term's few hits stay apart at the top
_LEAST_SHARE = 1e-4
_LEAST_STEP = 2e-7  # between two scores, that single precision keeps


@dataclass(frozen=True)
class SideScores:
    """Every case's score by a query's image or by its text; NaN where a case lacks that."""

    scores: Vectors  # to rank by this side alone
    likeness: Vectors  # the same, without regard to the diagnosis
    shares: dict[str, float] | None = None
    overlap: TermOverlap | None = None  # of a text with each case's report
    voted: dict[str, float] = field(default_factory=dict)  # the nearest cases' part of `shares`
    is_balanced: bool = False  # whether the model took its labels to be equally common
    vote_inputs: VoteInputs | None = None  # if the nearest cases were asked about rare labels

    @classmethod
    def untrained(cls, scores: Vectors) -> "SideScores":
        """Make a side with no differential, which ranks by likeness alone."""
        return cls(scores, scores)

    def take(self, positions: Sequence[int] | NDArray[np.intp]) -> "SideScores":
        """Select these cases, in this order. It drops `overlap`, so it is for an image's side."""
        scores, likeness = self.scores[positions], self.likeness[positions]
        if inputs := self.vote_inputs:
            inputs = inputs._replace(likeness=inputs.likeness[positions])
        return replace(self, scores=scores, likeness=likeness, overlap=None, vote_inputs=inputs)


class CaseOrder:
    """The cases that can be recommended, in one order that every side follows."""

    def __init__(self, cases: Sequence[Case]) -> None:
        self.cases = cases
        self._label_sets: dict[tuple[str, ...], int] = {}
        sets = (self._label_sets.setdefault(case.labels, len(self._label_sets)) for case in cases)
        self._label_set = np.fromiter(sets, np.intp)

    @cached_property
    def _position(self) -> dict[str, int]:
        return {case.case_id: n for n, case in enumerate(self.cases)}

    @cached_property
    def _patients(self) -> NDArray[np.object_]:
        return np.array([case.patient_key for case in self.cases], object)

    def positions(self, cases: Sequence[Case]) -> NDArray[np.intp]:
        """Find where these cases stand in the order."""
        return np.array([self._position[case.case_id] for case in cases], np.intp)

    def spread(self, positions: NDArray[np.intp], values: Vectors) -> Vectors:
        """Give each case the highest of the values at its position, or NaN if it has none."""
        scores = np.full(len(self.cases), np.nan, np.float32)
        np.fmax.at(scores, positions, values)
        return scores

    def rank(self, scores: Vectors, query: Case | None = None) -> NDArray[np.intp]:
        """List the scored cases' positions, best first, without the `query`'s own patient.

        Ties keep this order.
        """
        order = best_first(scores, len(scores))
        return order[self._patients[order] != query.patient_key] if query else order

    def label_counts(self, among: Mask) -> Counter[str]:
        """Count how many of the masked cases have each label."""
        return label_counts(self._label_sets, self._label_set[among])

    def agreement(self, shares: dict[str, float]) -> Vectors:
        """Compute the cosine between a differential and each case's known labels."""
        return agreement(self._label_sets, shares)[self._label_set]


def diagnosed_side(
    case_order: CaseOrder,
    likeness: Vectors,
    shares: dict[str, float] | None,
    unfiltered: Mask | None = None,
) -> SideScores:
    """Make a side that ranks by a model's differential first, if any, and then by likeness.

    The nearest cases give rare labels their shares. What is rare is judged among the cases that
    have a likeness or, where a filter has left some out, among the `unfiltered` ones.
    """
    if shares is None:
        return SideScores.untrained(likeness)
    present = case_order.label_counts(~np.isnan(likeness))
    counts = present if unfiltered is None else case_order.label_counts(unfiltered)
    inputs = VoteInputs(narrowed_shares(shares, shares.keys() - present.keys()), likeness, counts)
    return _with_vote(case_order, SideScores.untrained(likeness), inputs)


def voted_among(case_order: CaseOrder, side: SideScores, voters: Mask) -> SideScores:
    """Score a side again, so that only the masked cases have a say in its differential."""
    if (inputs := side.vote_inputs) is None or voters.all():
        return side
    likeness = np.where(voters, inputs.likeness, np.float32(np.nan))
    return _with_vote(case_order, side, inputs._replace(likeness=likeness))


def _with_vote(case_order: CaseOrder, side: SideScores, inputs: VoteInputs) -> SideScores:
    shares, voted = with_rare_labels(
        inputs.shares, inputs.likeness, lambda n: case_order.cases[n].labels, inputs.counts
    )
    scores = case_scores(case_order.agreement(shares), side.likeness)
    return replace(side, scores=scores, shares=shares, voted=voted, vote_inputs=inputs)


def narrowed_side(case_order: CaseOrder, side: SideScores, passing: Mask) -> SideScores:
    """Rank a side's cases as a search does under a filter such as the organ.

    Only the `passing` cases keep a score. Their labels divide the whole differential, and the order
    follows it. If it has none of their labels, likeness alone ranks them.
    """
    likeness = np.where(passing, side.likeness, np.float32(np.nan))
    if not side.shares:
        scores = np.where(passing, side.scores, np.float32(np.nan))
        return replace(side, scores=scores, likeness=likeness)
    present = case_order.label_counts(passing).keys()
    if not (shares := narrowed_shares(side.shares, side.shares.keys() - present)):
        return replace(side, scores=likeness, likeness=likeness, shares=None)
    scores = case_scores(case_order.agreement(shares), likeness)
    return replace(side, scores=scores, likeness=likeness, shares=shares)


def fuse_scores(
    case_order: CaseOrder, image: SideScores, text: SideScores, text_weight: float
) -> SideScores:
    """Multiply the two calibrated differentials, and average the two standardised likenesses.

    A case's labels are known whatever it lacks, so the differential places every case alike.
    """
    if text_weight in (0, 1):
        return text if text_weight else image
    weights = np.array([[1 - text_weight], [text_weight]], np.float32)
    by_image, by_text = _standardised(image.likeness), _standardised(text.likeness)
    standard = np.stack([by_image, _worst_if_missing(by_text, by_image)])
    # Dividing by the norm gives cases with one side and cases with two the same spread.
    norm = np.linalg.norm(weights * ~np.isnan(standard), axis=0)
    combined = np.nansum(weights * standard, axis=0) / np.where(norm > 0, norm, np.nan)
    # As the slider leaves a case's only side, that case drifts to the middle of the list.
    combined *= np.minimum(1, 2 * (weights * ~np.isnan(standard)).sum(0))
    likeness = ndtr(combined / _SPREADS_ACROSS).astype(np.float32)
    sides = zip((image, text), weights[:, 0].tolist(), strict=True)
    trained = [(side, weight) for side, weight in sides if side.shares]
    if not trained:
        return SideScores(_held_back(case_order, likeness, image, text), likeness)
    # At the slider's middle both count in full, as independent witnesses.
    powers = [(trained[0][0], 1.0)]
    if len(trained) == 2:
        powers = [(_by_frequency(case_order, side), min(1, 2 * weight)) for side, weight in trained]
    shares = _pooled(case_order, powers)
    part = DIAGNOSIS_WEIGHT * sum(weight for _, weight in trained) ** 2
    scores = case_scores(case_order.agreement(shares), likeness, part)
    return SideScores(_held_back(case_order, scores, image, text), likeness, shares)


def fuse_ranks(
    case_order: CaseOrder, image: SideScores, text: SideScores, text_weight: float
) -> SideScores:
    """Fuse by the paper's R = (1 − α) Rv + α Rt, with ranks as shares of each side's candidates.

    A case with only a report has that rank for both sides.
    """
    if text_weight in (0, 1):
        return SideScores.untrained((text if text_weight else image).scores)
    by_image, by_text = standing(image.scores), standing(text.scores)
    fused = (1 - text_weight) * by_image + text_weight * _worst_if_missing(by_text, by_image)
    fused = np.where(np.isnan(by_image), by_text, fused)
    return SideScores.untrained(_held_back(case_order, fused, image, text))


FUSIONS = {"scores": fuse_scores, "ranks": fuse_ranks}


def standing(scores: Vectors, positions: Sequence[int] | slice = slice(None)) -> Vectors:
    """Rank the scores at some positions among all: 0 is the last, and 1 the first. NaN stays."""
    # Not SciPy's `rankdata`: importing scipy.stats takes as long as a whole search by text.
    own, count = scores[positions], np.count_nonzero(~np.isnan(scores))
    upper = np.sort(scores[scores >= np.fmin.reduce(own, initial=np.inf)])
    middles = (upper.searchsorted(own, "left") + upper.searchsorted(own, "right")) / 2
    middles += count - len(upper)
    return np.where(np.isnan(own), np.nan, middles / max(1, count)).astype(np.float32)


def _worst_if_missing(by_text: Vectors, by_image: Vectors) -> Vectors:
    """Give each case that has an image and no report the value of the worst report."""
    known = by_text[~np.isnan(by_text)]
    worst = known.min() if known.size else 0
    return np.where(np.isnan(by_text) & ~np.isnan(by_image), worst, by_text).astype(np.float32)


def _held_back(
    case_order: CaseOrder, fused: Vectors, image: SideScores, text: SideScores
) -> Vectors:
    """Lower each case with no report to just below all that the image alone puts ahead of it.

    Where the text has a differential, the cases of its leading diagnosis yield only to each other:
    their label is a real match.
    """
    has_no_report = np.isnan(text.likeness) & ~np.isnan(image.scores)
    if not has_no_report.any():
        return fused
    order = _descending(image.scores, is_late=~has_no_report)  # a tie is not ahead
    is_named = np.zeros(len(fused), bool)
    if shares := text.shares:
        is_named = case_order.agreement({max(shares, key=shares.__getitem__): 1.0}) > 0
    held = fused.copy()
    for rivals, is_held in ((order[is_named[order]], is_named), (order, ~is_named)):
        lowered = (has_no_report & is_held)[rivals]
        steps = _LEAST_STEP * np.cumsum(lowered)  # so that those which are lowered keep their order
        ceilings = np.fmin.accumulate(held[rivals] + steps) - steps
        held[rivals[lowered]] = ceilings[lowered]
    return held


def _descending(scores: Vectors, is_late: Mask) -> NDArray[np.int64]:
    """Order the positions that have a score, best first. Among equals the late ones come last.

    One sort of packed integers is several times as quick as a stable sort by two keys.
    """
    known = np.flatnonzero(~np.isnan(scores))
    bits = (0 - scores[known].astype(np.float32)).view(np.int32)
    rising = np.where(bits < 0, bits ^ 0x7FFFFFFF, bits).astype(np.int64)  # as the floats do
    return np.sort(rising << 32 | is_late[known].astype(np.int64) << 31 | known) & 0x7FFFFFFF


def _standardised(values: Vectors) -> Vectors:
    known = values[~np.isnan(values)]
    return (values - known.mean()) / max(float(known.std()), 1e-6) if known.size else values


def _by_frequency(case_order: CaseOrder, side: SideScores) -> SideScores:
    """Weigh a balanced model's shares by the labels' frequencies, which pooling divides out.

    Otherwise two unsure sides would agree on whatever is rarest.
    """
    if not (side.is_balanced and side.shares):
        return side
    counts, voted = case_order.label_counts(~np.isnan(side.likeness)), side.voted
    own = {x: (share - voted.get(x, 0)) * counts[x] for x, share in side.shares.items()}
    scale = (1 - sum(voted.values())) / max(sum(own.values()), 1e-12)
    return replace(side, shares={x: scale * part + voted.get(x, 0) for x, part in own.items()})


def _pooled(case_order: CaseOrder, sides: Sequence[tuple[SideScores, float]]) -> dict[str, float]:
    """Multiply the labels' frequencies by each side's likelihood ratios, raised to its power."""
    counts = [case_order.label_counts(~np.isnan(side.likeness)) for side, _ in sides]
    named = {label for side, _ in sides for label in side.shares or ()}
    if not (labels := sorted(label for label in named if any(label in own for own in counts))):
        return {}
    priors = [np.array([own[label] for label in labels]) / max(1, own.total()) for own in counts]
    # The first side's cases set the odds: a heap of reports must not make their label likelier.
    logits = np.log(np.where(priors[0] > 0, priors[0], priors[-1]))
    for (side, power), prior in zip(sides, priors, strict=True):
        shares = np.array([(side.shares or {}).get(label, np.nan) for label in labels])
        if (known := ~np.isnan(shares) & (prior > 0)).any():
            shares, prior = shares[known].clip(_LEAST_SHARE), prior[known]
            # A label that this side does not name fares like the rest of those that it passed over.
            lead = shares.argmax()
            rest = max(1 - shares[lead], _LEAST_SHARE) / (1 - prior[lead]) if known.sum() > 1 else 1
            ratios = np.full(len(labels), min(rest, 1), np.float64)
            ratios[known] = shares / prior
            logits += power * np.log(ratios)
    return dict(zip(labels, softmax(logits).tolist(), strict=True))
