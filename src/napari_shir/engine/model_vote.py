"""Decides whether a model's shares may be shown. If not, the differential counts neighbours."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from napari_shir.engine.served_library import SearchScope, ServedLibrary
from napari_shir.library import Library
from napari_shir.library.catalogue.case_rows import CaseRow
from napari_shir.library.models.learned_cases import model_cases
from napari_shir.library.models.store import Kind
from napari_shir.model.trained import TrainedModel
from napari_shir.search.text.text_model import TextModel

_KINDS: dict[type, Kind] = {TrainedModel: "slides", TextModel: "reports"}
_NOTICEABLE_SHARE = 0.01
_LEARNED = "was trained on this patient"
_PERHAPS_LEARNED = "may have been trained on this patient"
_LEAD_IS_ABSENT = "leans to a diagnosis that none of the cases searched has"
_LEAD_IS_RELABELLED = "leans to a diagnosis most of whose cases have been given another"


@dataclass(frozen=True)
class ModelVote:
    """One model's shares for one query, and whether they count."""

    kind: Kind
    shares: dict[str, float]
    offered: frozenset[str]  # the labels of the cases that it may find
    is_calibrated: bool
    refusal: str | None = None  # why none of its shares count

    @classmethod
    def of(
        cls,
        served: ServedLibrary,
        scope: SearchScope,
        model: TrainedModel | TextModel,
        shares: dict[str, float],
    ) -> "ModelVote":
        """Judge the `shares` that this model gave, against the cases that the query may find."""
        numbering, kind = served.numbering, _KINDS[type(model)]
        comparable = numbering.with_slides if kind == "slides" else numbering.with_report
        offered = numbering.labels_among(scope.allowed & comparable[: len(scope.allowed)])
        relabelled = served.relabelled(model.name, model.card.label_revision)
        vote = cls(kind, shares, offered, model.card.is_calibrated and not relabelled)

        def leans_outside(labels: frozenset[str]) -> bool:
            best = max((shares[label] for label in labels & shares.keys()), default=0)
            return sum(shares[label] for label in shares.keys() - labels) >= best

        refusal = why_not_new(served.library, model.name, scope.own_cases)
        if not refusal and leans_outside(offered - relabelled):
            refusal = _LEAD_IS_ABSENT if leans_outside(offered) else _LEAD_IS_RELABELLED
        return replace(vote, refusal=refusal)

    @property
    def absent(self) -> float:
        """The share that the model gave to labels that none of those cases has."""
        return sum(share for label, share in self.shares.items() if label not in self.offered)


def why_not_new(library: Library, model: str, own_cases: Sequence[CaseRow]) -> str | None:
    """Give a refusal if the model learned from this patient, and so would only recite."""
    if not own_cases:
        return None
    learned = model_cases(library.catalogue, model, [row.case_id for row in own_cases])
    if learned.by_id:
        return _LEARNED
    is_possible = not learned.is_complete and any(row.labels for row in own_cases)
    return _PERHAPS_LEARNED if is_possible else None


def offered_shares(shares: dict[str, float], votes: Collection[ModelVote]) -> dict[str, float]:
    """Drop the labels that no searched case has, without giving their shares to the others."""
    kept = {x: share for x, share in shares.items() if any(x in vote.offered for vote in votes)}
    most = 1 - max((vote.absent for vote in votes if not vote.refusal), default=0)
    total = sum(kept.values())
    return {x: share * most / total for x, share in kept.items()} if total > most else kept


def are_calibrated(votes: Sequence[ModelVote], nearby: Collection[str]) -> bool:
    """Whether calibration holds, which it does only among exactly the labels that were learned.

    `nearby` are the labels of the nearest cases.
    """
    cast = [vote for vote in votes if not vote.refusal]
    is_whole = all(vote.is_calibrated and vote.offered >= vote.shares.keys() for vote in cast)
    return is_whole and not _unlearned(cast, nearby)


def vote_notes(votes: Sequence[ModelVote], has_shares: bool, nearby: Collection[str]) -> list[str]:
    """Tell the reader wherever the differential is not simply the models' guess."""
    refused, cast = [v for v in votes if v.refusal], [v for v in votes if not v.refusal]
    if not has_shares:
        ending = "so the most alike cases are counted instead."
        return [f"The model {vote.refusal}, {ending}" for vote in refused[:1]]
    notes = [f"The model of {v.kind} {v.refusal}, so its guess is left out." for v in refused]
    if (absent := max((vote.absent for vote in cast), default=0)) >= _NOTICEABLE_SHARE:
        notes.append(f"The model gives {absent:.0%} to diagnoses that no case searched has.")
    if new := _unlearned(cast, nearby):
        notes.append(f"The model has not learned {'; '.join(new)}. Train again.")
    return notes


def _unlearned(votes: Sequence[ModelVote], labels: Collection[str]) -> list[str]:
    return [label for label in labels if all(label not in vote.shares for vote in votes)]
