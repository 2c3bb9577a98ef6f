import numpy as np
import pytest
from benchmarks.studies.scoring import score

from napari_shir.metrics.retrieval import score_ranking


def test_without_ties_the_scores_are_those_of_trec_eval():
    random = np.random.default_rng(0)
    asked, archived = (np.eye(3, dtype=np.float32)[random.integers(3, size=n)] for n in (6, 30))
    similarity = random.random((6, 30))
    found = score(similarity, asked, archived, list("abcdef")).metrics
    for query, row in enumerate(similarity):
        expected = score_ranking((archived @ asked[query] > 0)[np.argsort(-row)].tolist())
        for metric in ("P@5", "P@20", "R@5", "MRR", "MAP"):
            assert found[metric][query] == pytest.approx(expected[metric])


def test_equal_codes_gain_nothing_from_the_order_of_the_archive():
    archived = np.eye(2, dtype=np.float32).repeat(50, axis=0)
    found = score(np.zeros((1, 100)), archived[:1], archived, ["a"])
    assert found.metrics["P@20"][0] == pytest.approx(0.5, abs=0.1)
