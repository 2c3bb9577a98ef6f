"""The index that an engine searches, against the plain exact ranking."""

import numpy as np
import pytest

from napari_shir import Library
from napari_shir.search import shelf
from napari_shir.search.entry_feed import Arrival
from napari_shir.search.path_index import PathIndex
from napari_shir.search.ranking import CaseIndex
from napari_shir.search.register import Register

LEARNED = ("a", "b", "c")
LABEL_SETS = [("a",), ("a",), ("a",), ("b",), ("c",), ("a", "b"), ("b", "new"), ("new",)]
CASES, PATHS, WIDTH = 6000, 8000, 48


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def blended(shares, looks):
    return np.concatenate([0.88**0.5 * unit(shares), 0.12**0.5 * unit(looks)], -1, dtype=np.float32)


def lead_of(labels):
    known = np.array([label in labels for label in LEARNED], np.float32)
    return 0.88**0.5 * unit(known) if known.any() else known[:0]


class Archive:
    """Clustered paths, some of them of one case. The second half arrives later."""

    def __init__(self, folder):
        self.random = random = np.random.default_rng(0)
        self.register = register = Register(Library(folder))
        register.add(
            [
                (f"case{n:04}", 1, 1, f"P{n // 2}", None, False, "{}", LABEL_SETS[n % 8], "1")
                for n in range(CASES)
            ]
        )
        self.centres, owners = random.normal(size=(30, WIDTH)), np.arange(PATHS) % CASES
        vectors = self.vectors(PATHS)
        self.index = PathIndex(register, lead_of)
        for part in np.array_split(np.arange(PATHS), 2):
            self.index.add(Arrival(owners[part], vectors[part]))
        cases = [register.rows[number].parsed() for number in owners]
        for vector, case in zip(vectors, cases, strict=True):
            lead = lead_of(case.labels)
            vector[: len(lead)] = lead
        self.exact, self.owners = CaseIndex(cases, vectors), owners

    def vectors(self, count):
        looks = self.random.choice(self.centres, count) + self.random.normal(0, 0.7, (count, WIDTH))
        return blended(self.random.dirichlet([0.3] * len(LEARNED), count) + 1e-6, looks)

    def rankings(self, allowed, count, label=None):
        for query in self.vectors(10):
            scores = np.where(allowed[self.owners], self.exact.scores(query), np.nan)
            exact = self.exact.rank_by(scores, ()).best(count, label)
            yield self.index.rank(query, allowed).best(count, label), exact


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return Archive(tmp_path_factory.mktemp("small"))


@pytest.fixture
def large(tmp_path, monkeypatch):
    monkeypatch.setattr(shelf, "EXACT_ROWS", 900)
    monkeypatch.setattr(shelf, "_FIRST_CANDIDATES", 10)
    return Archive(tmp_path)


@pytest.mark.parametrize("label", [None, "b", "new"])
def test_small_archive_is_ranked_exactly(small, label):
    for found, exact in small.rankings(small.register.diagnosed, 8, label):
        assert [x.case_id for x in found] == [hit.case.case_id for hit in exact]
        assert [x.score for x in found] == pytest.approx([hit.score for hit in exact], abs=1e-5)


def test_every_cases_score_is_its_best_paths(small):
    [query] = small.vectors(1)
    best = np.full(CASES, -np.inf)
    np.maximum.at(best, small.owners, small.exact.scores(query))
    np.testing.assert_allclose(small.index.scores(query), best, atol=1e-5)


def test_hamming_candidates_hold_the_exact_matches_with_no_shelf_scored_whole(large, monkeypatch):
    monkeypatch.setattr(shelf.Shelf, "scores", None)
    looks = large.index._groups["a",].shelf
    everyone, shared = large.register.diagnosed, 0
    for query in large.vectors(20):
        scores = np.where(np.isin(large.owners, looks.owners), large.exact.scores(query), np.nan)
        exact = {large.owners[hit.path] for hit in large.exact.rank_by(scores, ()).best(20)}
        shared += len(exact & looks.best(query[len(LEARNED) :], everyone, 20).keys())
    assert shared / 400 >= 0.99


@pytest.mark.parametrize(("step", "count"), [(1, 20), (7, 20), (601, 20), (1, 3000)])
def test_large_archive_gives_as_many_as_asked_of_those_allowed(large, step, count):
    allowed = np.arange(CASES) % step == 0
    allowed[large.register.of_patients(["p0"])] = False
    pairs = list(large.rankings(allowed, count))
    for found, exact in pairs:
        assert len({x.number for x in found}) == len(exact) == min(count, allowed.sum())
        assert allowed[[x.number for x in found]].all()
    shared = [len({x.case_id for x in f} & {h.case.case_id for h in e}) / len(e) for f, e in pairs]
    assert np.mean(shared) >= 0.99


def test_ties_are_in_the_order_of_the_case_ids(tmp_path):
    register = Register(Library(tmp_path))
    register.add([(name, 1, 1, name, None, False, "{}", ("a",), "1") for name in "zyxwvu"])
    index, vectors = PathIndex(register, lead_of), blended(np.ones((6, 3)), np.ones((6, 1)))
    index.add(Arrival(np.arange(6), vectors))
    assert [x.case_id for x in index.rank(vectors[0], register.diagnosed).best(2)] == ["u", "v"]
