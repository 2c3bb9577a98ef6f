"""trec_eval's measures, under the DRA-Net paper's names, and their intervals.

Intervals come from resampling patients, because one patient's cases are not independent.
"""

import math
from collections.abc import Sequence

import numpy as np
import pytrec_eval
from numpy.typing import NDArray

# The paper's R@5 is the share of queries with any hit, which trec_eval calls success.
_TREC_NAMES = {
    "P@5": "P_5",
    "P@10": "P_10",
    "P@20": "P_20",
    "P@30": "P_30",
    "R@5": "success_5",
    "MRR": "recip_rank",
    "MAP": "map",
    "GM-MAP": "gm_map",  # for one query, its logarithm
    "bpref": "bpref",
}
_MEASURES = {"P.5,10,20,30", "success.5", "recip_rank", "map", "gm_map", "bpref", "iprec_at_recall"}
RETRIEVAL_METRICS = tuple(_TREC_NAMES)
RECALLS = tuple(step / 10 for step in range(11))
CURVE = tuple(f"iprec_at_recall_{recall:.2f}" for recall in RECALLS)
_LEAST_AP = 1e-5  # trec_eval's floor, without which one miss would make GM-MAP zero
RESAMPLES = 1000


def score_ranking(relevant: Sequence[bool]) -> dict[str, float]:
    """Score one ranking, given whether each candidate is relevant, best first."""
    if not any(relevant):
        return dict.fromkeys([*RETRIEVAL_METRICS, *CURVE], 0.0) | {"GM-MAP": math.log(_LEAST_AP)}
    judgements = {str(rank): int(hit) for rank, hit in enumerate(relevant)}
    run = {str(rank): float(-rank) for rank in range(len(relevant))}
    found = pytrec_eval.RelevanceEvaluator({"q": judgements}, _MEASURES).evaluate({"q": run})["q"]
    return {name: found[key] for name, key in _TREC_NAMES.items()} | {k: found[k] for k in CURVE}


def average(metric: str, values: NDArray[np.float64], weights: NDArray[np.float64]) -> list[float]:
    """Average a metric over queries, once for each row of `weights` (rows × queries)."""
    means = weights @ values / weights.sum(1)
    return (np.exp(means) if metric == "GM-MAP" else means).tolist()


def resample_patients(patients: Sequence[str]) -> NDArray[np.float64]:
    """Draw bootstrap weights, RESAMPLES × queries: how often each query's patient is drawn."""
    names, patient_of_query = np.unique(patients, return_inverse=True)
    odds = np.full(len(names), 1 / len(names))
    draws = np.random.default_rng(0).multinomial(len(names), odds, RESAMPLES)
    return draws[:, patient_of_query].astype(np.float64)


def interval(resampled: Sequence[float]) -> tuple[float, float]:
    """Return the range of the central 95% of the values."""
    low, high = np.percentile(resampled, [2.5, 97.5])
    return float(low), float(high)
