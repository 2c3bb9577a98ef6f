import numpy as np
import pytest

from napari_shir.reports.analysis import HISTORY_EMPHASIS, Analysis
from napari_shir.search.text.term_matrix import TermMatrix
from napari_shir.search.text.vocabulary import Vocabulary, term_counts


@pytest.mark.parametrize(("report_count", "commonest"), [(0, 1), (600, 0.05), (600, 1)])
def test_common_and_rare_terms_count_as_in_a_plain_matrix(report_count, commonest):
    random = np.random.default_rng(0)
    has = random.random((report_count, 300)) < commonest * np.linspace(0.2, 1, 300) ** 2
    emphasis = has * random.choice([HISTORY_EMPHASIS, 30, 100], has.shape).astype(np.uint8)

    def analysis(row):
        terms = np.flatnonzero(row).astype(np.int32)
        weights = 1 + random.random(len(terms), np.float32)
        return Analysis(terms, weights, row[terms], 0 * row[terms], terms, {}, {}, True, (), None)

    reports = list(map(analysis, emphasis))
    vocabulary = Vocabulary.of(reports)
    matrix = TermMatrix(reports, vocabulary, term_counts(reports)[vocabulary.terms])
    for step in (2, 70):
        places = np.arange(0, len(vocabulary.terms), step, np.int32)
        values, own = random.random(len(places)), emphasis[:, vocabulary.terms[places]]
        weights = vocabulary.vectors(reports, by_place=True).toarray()[:, places]
        singles = values.astype(np.float32)
        assert matrix.by_weight(places, singles) == pytest.approx(weights @ values, rel=1e-5)
        assert matrix.by_emphasis(places, singles) == pytest.approx(own @ values, rel=1e-5)
        assert (matrix.outside_history(places) == (own > HISTORY_EMPHASIS).any(1)).all()
        shared = matrix.shared(places, values, values > 0.9, enough=30)
        assert (shared.number == (own > 0).sum(1)).all()
        assert shared.total.clip(max=30) == pytest.approx(((own > 0) @ values).clip(max=30))
        assert (shared.has_marked == own[:, values > 0.9].any(1)).all()
