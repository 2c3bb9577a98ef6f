"""The limits that the manual states are those that the public interface refuses to pass."""

import re

import pytest

from manual import DOCS, prose
from napari_shir import Engine, Library, SearchOptions, ShirError, View, open_slide


def stated(subject):
    """The numbers in one row of the page's tables."""
    page = prose(DOCS / "reference/limits.md")
    (cell,) = re.findall(rf"^\| {re.escape(subject)} \| (.*) \|$", page, re.MULTILINE)
    return [float(number) for number in re.findall(r"\d+(?:\.\d+)?", cell.replace(",", ""))]


def refusal_that_names(limit):
    return pytest.raises(ShirError, match=rf"(?<![\d,]){limit:,}(?!,?\d)")


@pytest.fixture(scope="module")
def engine(untrained_original):
    """No query gets past its checks, so the shared library needs no copy."""
    return Engine(Library(untrained_original, create=False))


@pytest.fixture(scope="module")
def view(untrained_original):
    return View(Library(untrained_original, create=False).slides()[0].id, 0, 0, 224, 224)


QUERIES_OF_SIZE = {
    "Views in a path or an evidence request": lambda engine, view, n: engine.recommend([view] * n),
    "Views to prefetch": lambda engine, view, n: engine.prefetch([view] * n),
    "Matches": lambda engine, view, n: engine.recommend([view], top=n),
    "Matches of a region search": lambda engine, view, n: engine.similar_regions(view, top=n),
    "Regions in `like`, and in `unlike`": lambda engine, view, n: engine.recommend(
        [view], like=[view] * n
    ),
    "A region's polygon": lambda engine, view, n: engine.similar_regions(view, ((0, 0),) * n),
    "A report, or a query's text": lambda engine, view, n: engine.recommend([], text="a" * n),
}


@pytest.mark.parametrize("subject", QUERIES_OF_SIZE)
def test_a_query_past_a_stated_limit_is_refused_with_that_limit(subject, engine, view):
    (limit,) = map(int, stated(subject))
    with refusal_that_names(limit):
        QUERIES_OF_SIZE[subject](engine, view, limit + 1)


def test_a_slide_opens_at_the_stated_scales_and_not_beyond(cohort):
    finest, coarsest = stated("Scale")
    for allowed, refused in ((finest, finest * 0.99), (coarsest, coarsest * 1.01)):
        assert open_slide(cohort.unseen, mpp=allowed).mpp == allowed
        with pytest.raises(ShirError):
            open_slide(cohort.unseen, mpp=refused)


def test_a_search_takes_the_stated_filters_and_no_more():
    count, characters = map(int, stated("Filters"))
    many = {str(number): "a" for number in range(count)}
    long = {"a": "b" * (characters - 1)}
    for where in (many, long):
        assert SearchOptions(where=where).where == where
        with refusal_that_names(count):
            SearchOptions(where=where | {"z": ""})


def test_a_search_samples_the_stated_patches_and_no_more():
    (limit,) = map(int, stated("Patches sampled from a slide"))
    assert SearchOptions(sampled_patches=limit).sampled_patches == limit
    with refusal_that_names(limit):
        SearchOptions(sampled_patches=limit + 1)
