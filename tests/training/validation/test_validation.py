from itertools import permutations

import numpy as np
import pytest

from napari_shir.metrics.retrieval import score_ranking
from napari_shir.search.fusion import CaseOrder, SideScores
from napari_shir.training.validation.acceptance import chance_scores
from napari_shir.training.validation.rankings import CaseRanking, why_worse
from tensors import case


def test_held_out_scores_are_those_of_trec_eval_without_the_querys_patient():
    archive = [case(str(number), label) for number, label in enumerate("aabbbcaabcc")]
    queries = [case(f"query-{label}", label, patient="0") for label in "abcd"]
    values = np.random.default_rng(0).random((len(queries), len(archive)), np.float32)
    ranking = CaseRanking(
        CaseOrder(archive),
        queries,
        lambda query: SideScores.untrained(values[queries.index(query)]),
    )
    for query, own, scores in zip(queries, values, ranking.scores().values(), strict=True):
        ranked = [archive[n] for n in np.argsort(-own) if n != 0]
        expected = score_ranking([match.labels == query.labels for match in ranked])
        assert scores == pytest.approx({metric: expected[metric] for metric in ("P@5", "MAP")})


def test_chance_is_the_mean_over_every_order():
    archive = [case(str(number), label) for number, label in enumerate("aabbbc")]
    orders = [score_ranking([c.labels == ("a",) for c in o]) for o in permutations(archive)]
    (scores,) = chance_scores([case("query", "a")], archive).values()
    assert scores == pytest.approx({m: np.mean([o[m] for o in orders]) for m in ("P@5", "MAP")})


def test_only_a_clear_shortfall_holds_a_model_back():
    def scores(cases, precision):
        return {key: {"MAP": precision} for key in cases}

    rival = scores("abcdef", 0.9)
    assert why_worse(rival | scores("a", 0.1), rival, "it") is None
    assert "MAP 0.50 against 0.90" in why_worse(scores("abcdef", 0.5), rival, "it")
    assert why_worse(scores(["new", "newer"], 0.0), rival, "it") is None
