"""When the model is asked again without the reader's doing."""

import pytest

from napari_shir.paths import View


def add_view(desk):
    desk.models.reading.add_view(View(desk.reading.slide.id, 50 * len(desk.views), 0, 10, 10))


def refine(recommender, most=5):
    """It now encodes one of a path's five tiles a request, up to `most`."""
    recommend, asked = recommender.recommend, []
    recommender.asked.clear()

    def refining(views, top, text, options, **marks):
        result = recommend(views, text=text, options=options)
        asked.append(rects := [view.rect for view in views])
        done = min(most, asked.count(rects))
        return result.model_copy(update={"done": done, "total": 5})

    recommender.recommend = refining


@pytest.mark.parametrize(("most", "requests"), [(5, 5), (2, 3)])
def test_a_partial_answer_is_shown_and_refined_for_as_long_as_it_gains(desk, most, requests):
    refine(desk.recommender, most)
    recommendations, shown = desk.models.recommendations, {}

    def note():
        if (answer := recommendations.answer) and answer.result.total:
            state = (recommendations.refined_share, recommendations.is_behind)
            shown.setdefault(answer.result.done, state)

    desk.loop.watch(note, recommendations)
    add_view(desk)
    desk.settle()
    assert shown == {1: (0.2, False), most: (None, False)}
    assert len(desk.recommender.asked) == requests


def test_refining_gives_way_to_a_new_view(desk):
    refine(desk.recommender)
    add_view(desk)
    desk.loop.watch(
        lambda: desk.answer.result.done and len(desk.views) == 1 and add_view(desk),
        desk.models.recommendations,
    )
    desk.settle()
    assert [count for count, *_ in desk.recommender.asked].count(1) <= 2  # one more may have begun
    assert (len(desk.answer.views), desk.answer.result.done) == (2, 5)


def test_refining_waits_while_the_camera_moves(desk):
    refine(desk.recommender)
    desk.models.reading.reading.add(View(desk.reading.slide.id, 0, 0, 10, 10))
    for x in (200, 300, 400):
        desk.look_at(x, 400, zoom=4)
        desk.rest(0.1)
    desk.models.recommendations.ask()
    desk.settle()
    assert (desk.answer.result.done, desk.models.recommendations.spare_in_s) == (1, None)
    desk.wait_until(lambda: desk.answer.result.done == 5, step_s=0.5)


@pytest.mark.parametrize(
    ("matches_from_s", "expected_s"), [(0, [0, 10, 20, 25]), (2, [0, 1, 2, 12, 22, 25])]
)
def test_it_asks_while_cases_arrive_at_once_for_the_first_and_the_last(
    open_desk, untrained_library, recommender, monkeypatch, matches_from_s, expected_s
):
    """The archive gains a case each second, for 25 s, and has a match from a moment on."""
    recommend, status, asked_s = recommender.recommend, recommender.status(), []

    def arriving(views, top, text, options, **marks):
        asked_s.append(desk.now_s)
        result = recommend(views)
        return result if desk.now_s >= matches_from_s else result.model_copy(update={"matches": []})

    def counted():
        arrived = min(25, int(desk.now_s))
        return status.model_copy(
            update={"searchable_cases": arrived, "pending_cases": 25 - arrived}
        )

    recommender.recommend, recommender.status = arriving, counted
    desk = open_desk(untrained_library, recommender)
    monkeypatch.setattr(desk.models.jobs, "index", lambda was_asked: None)
    recommendations = desk.models.recommendations
    desk.wait_until(lambda: recommendations.status)
    desk.models.query.write("glands")
    recommendations.ask()
    for second in range(40):
        desk.now_s = second
        desk.wait_until(lambda: recommendations.status == counted() and not desk.loop.is_busy)
    assert asked_s == expected_s
