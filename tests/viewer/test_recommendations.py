"""When the adviser asks again by itself."""

import time
from types import SimpleNamespace

import pytest

from napari_shir.api import Status
from napari_shir.paths import View
from napari_shir.viewer.search.recommendations import Adviser

VIEW = View(1, 0, 0, 10, 10)


class Arriving:
    """A recommender that gains a case each second, for 25 s, and has a match from a moment on."""

    def __init__(self, matches_from_s):
        self.now_s, self.asked_at_s, self._matches_from_s = 0, [], matches_from_s

    def recommend(self, views, text, options):
        self.asked_at_s.append(self.now_s)
        return SimpleNamespace(
            done=0, total=0, matches=["a"] * (self.now_s >= self._matches_from_s)
        )

    def status(self):
        arrived = min(25, self.now_s)
        counts = {"searchable_cases": arrived, "pending_cases": 25 - arrived}
        return Status(device="CPU", model=None, ready=True, activity=None, problems=[], **counts)


class Refining:
    """A recommender that encodes one of a path's five tiles a request, up to `most`."""

    status = Arriving(0).status

    def __init__(self, most=5):
        self.asked, self._most = [], most

    def recommend(self, views, text, options):
        self.asked.append(len(views))
        done = min(self._most, self.asked.count(len(views)))
        return SimpleNamespace(done=done, total=5, matches=[])


def finish(adviser):
    while adviser.busy:
        time.sleep(0.001)
        adviser.tick(0)
    adviser.close()


@pytest.mark.parametrize(("most", "requests"), [(5, 5), (2, 3)])
def test_a_partial_answer_is_shown_and_refined_for_as_long_as_it_gains(most, requests):
    adviser, shown = Adviser(recommender := Refining(most)), []
    adviser.advised.connect(
        lambda: shown.append((adviser.advice.result.done, adviser.refined_share, adviser.is_behind))
    )
    adviser.ask([VIEW])
    finish(adviser)
    assert shown == [(1, 0.2, False), (most, None, False)]
    assert len(recommender.asked) == requests


def test_refining_gives_way_to_a_new_view():
    adviser = Adviser(recommender := Refining())
    adviser.advised.connect(lambda: len(adviser.advice.views) == 1 and adviser.ask([VIEW] * 2))
    adviser.ask([VIEW])
    finish(adviser)
    assert recommender.asked.count(1) <= 2  # one more may have begun
    assert (len(adviser.advice.views), adviser.advice.result.done) == (2, 5)


@pytest.mark.parametrize(
    ("matches_from_s", "asked_at_s"), [(0, [0, 10, 20, 25]), (2, [0, 1, 2, 12, 22, 25])]
)
def test_it_asks_while_cases_arrive_at_once_for_the_first_and_the_last(matches_from_s, asked_at_s):
    adviser = Adviser(recommender := Arriving(matches_from_s))
    adviser.ask([VIEW])
    for recommender.now_s in range(40):
        adviser.tick(recommender.now_s)
        while adviser.busy or adviser._polls.busy:
            time.sleep(0.001)
            adviser.tick(recommender.now_s)
    adviser.close()
    assert recommender.asked_at_s == asked_at_s
