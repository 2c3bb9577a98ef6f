from dataclasses import replace

import numpy as np
import pytest

from napari_shir.reports.analysis import HISTORY_EMPHASIS, Analysis
from napari_shir.search.text.term_matrix import TermMatrix

TERMS = 300


def random_reports(count, commonest):
    """Gives reports, with their plain matrices of emphasis and of weights times that."""
    random = np.random.default_rng(0)
    has = random.random((count, TERMS)) < commonest * np.linspace(0, 1, TERMS) ** 2
    emphasis = has * random.choice([HISTORY_EMPHASIS, 30, 100], has.shape).astype(np.uint8)
    weights = 1 + random.random(has.shape, np.float32)

    def analysis(row, own):
        terms = np.flatnonzero(row).astype(np.int32)
        return Analysis(
            terms, own[terms], row[terms], 0 * row[terms], terms, {}, {}, True, (), None
        )

    return list(map(analysis, emphasis, weights)), emphasis, weights * emphasis


@pytest.mark.parametrize(("report_count", "commonest"), [(0, 1), (600, 0.05), (600, 1)])
def test_common_and_rare_terms_count_as_in_a_plain_matrix(report_count, commonest):
    reports, emphasis, weights = random_reports(report_count, commonest)
    matrix, random = TermMatrix.of(reports), np.random.default_rng(1)
    for step in (2, 70):
        terms = np.arange(0, TERMS, step, np.int32)
        values, own = random.random(len(terms)), emphasis[:, terms]
        singles = values.astype(np.float32)
        assert matrix.by_weight(terms, singles) == pytest.approx(weights[:, terms] @ values, 1e-5)
        assert matrix.by_emphasis(terms, singles) == pytest.approx(own @ values, rel=1e-5)
        assert (matrix.outside_history(terms) == (own > HISTORY_EMPHASIS).any(1)).all()
        shared = matrix.shared(terms, values, values > 0.9, enough=30)
        assert (shared.number == (own > 0).sum(1)).all()
        assert shared.total.clip(max=30) == pytest.approx(((own > 0) @ values).clip(max=30))
        assert (shared.has_marked == own[:, values > 0.9].any(1)).all()

    values = random.random(TERMS, np.float32)
    assert matrix.lengths(values) == pytest.approx(np.linalg.norm(weights * values, axis=1), 1e-5)
    counts, is_counted = np.ones(TERMS, np.int32), random.random(report_count) < 0.8
    matrix.add_counts(counts, is_counted)
    assert (counts == 1 + (emphasis[is_counted] > 0).sum(0)).all()


def test_a_report_has_the_same_sums_in_any_matrix_with_the_same_common_terms():
    reports, _, _ = random_reports(600, 1)
    terms, values = np.arange(TERMS, dtype=np.int32), np.linspace(1, 9, TERMS, dtype=np.float32)
    large = TermMatrix.of(reports)
    small = TermMatrix.of(reports[:3], large.common)
    assert (small.by_weight(terms, values) == large.by_weight(terms, values)[:3]).all()
    assert (small.lengths(values) == large.lengths(values)[:3]).all()


def test_indices_out_of_bounds_are_refused():
    (matrix := TermMatrix.of(random_reports(100, 1)[0])).check()
    for fault in ({"rare_reports": matrix.rare_reports + 1}, {"weights": matrix.weights[:1]}):
        with pytest.raises(ValueError, match=r"indices|no row"):
            replace(matrix, **fault).check()
