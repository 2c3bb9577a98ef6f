"""The replay window, on a desk with no napari window."""

import numpy as np
import pytest
from qtpy.QtGui import QImage

from cohorts import CARCINOMA, NORMAL
from napari_shir.errors import ShirError
from napari_shir.library.erasure.removal import remove_path
from napari_shir.library.paths import Conclusion
from napari_shir.paths import Mark
from napari_shir.slides import Rect
from napari_shir.viewer.panels.compare.replay_window import ReplayWindow


@pytest.fixture
def replay(desk, dock):
    return desk.use_dock(dock).get(ReplayWindow)


def read(desk, reader, places, diagnosis=None, blinded=False):
    desk.models.reading.set_reader(reader, blinded)
    desk.settle()
    for place in places:
        desk.rest_on(*place, zoom=4)
    if diagnosis:
        desk.models.reading.finish(Conclusion((diagnosis,)), lambda error: None)
        desk.settle()


def opened(desk, replay, path_id=None):
    desk.host.open(ReplayWindow, path_id)
    desk.settle()
    return replay if replay.isVisible() else None


def test_the_open_reading_is_played_with_its_marks_and_stays_as_it_was(desk, replay, recommender):
    read(desk, "reader-1", [(200, 200), (600, 600)])
    desk.models.reading.mark_views({desk.views[1]: Mark(True, CARCINOMA, "<b>budding</b>")})
    desk.settle()
    before, recommender.asked = (list(desk.views), desk.models.camera.view), []

    player = opened(desk, replay).player
    assert [count for count, *_ in recommender.asked] == [1, 2]
    assert player.basis.text().startswith("Computed now")
    assert (player.chart.amount(CARCINOMA), player.matches.count()) == ("–", 0)
    player.next.click()
    assert (player.pane.centre.x(), player.chart.amount(CARCINOMA)) == (200, "80%")
    player.play.click()
    assert player.is_playing
    desk.wait_until(lambda: not player.is_playing, step_s=0.1)
    assert (player.pane.centre.x(), player.matches.count()) == (600, 4)
    assert player.view.full_text.startswith(f"★ View 2 of 2 · {CARCINOMA}")
    assert player.note.full_text == "<b>budding</b>"
    desk.rest(5)
    assert (desk.views, desk.models.camera.view) == before


def test_the_pane_draws_the_slides_own_pixels_and_each_number_at_its_view(desk, replay):
    read(desk, "reader-1", [(200, 200)])
    player = opened(desk, replay).player
    pane = player.pane
    player.next.click()
    pane.grab()
    pane.fit(Rect(20, 30, pane.width(), pane.height()))  # one pixel to a pixel
    desk.wait_until(lambda: pane.grab() and not desk.models.loop.is_busy)

    image = pane.grab().toImage().scaled(pane.size()).convertToFormat(QImage.Format.Format_RGBX8888)
    drawn = np.array(image.bits().asarray(image.sizeInBytes())).reshape(pane.height(), -1, 4)
    slide = desk.reading.slide.open()
    assert np.array_equal(drawn[300:400, 300:400, :3], slide.read_level(0, 320, 330, 100, 100))
    view = desk.views[0]
    assert image.pixelColor(view.x - 20 - 6, view.y - 30).name() == "#0b3c5d"


def test_two_readers_are_compared_and_a_removed_path_leaves_the_screen(desk, replay):
    read(desk, "reader-1", [(200, 200)], CARCINOMA)
    read(desk, "trainee", [(300, 200), (600, 600)], NORMAL)
    window = opened(desk, replay)
    window.second.setCurrentIndex(1)
    window.second.activated.emit(1)
    desk.settle()
    page = window.two_paths
    assert page.isVisible() and page.overlap.full_text == "Overlap 20%"
    assert (page.first.name.full_text, page.second.name.full_text) == ("trainee", "reader-1")
    assert NORMAL in page.first.facts.text() and "other examined 25%" in page.first.facts.text()
    assert (
        CARCINOMA in page.second.facts.text() and "other examined 50%" in page.second.facts.text()
    )

    remove_path(desk.library, window.first.currentData())
    desk.models.library.refresh()
    desk.settle()
    assert not window.isVisible()


def test_what_the_expert_starred_and_i_never_examined_is_listed_and_leads_there(desk, replay):
    read(desk, "expert", [(200, 200), (600, 600)])
    marks = {desk.views[0]: Mark(True), desk.views[1]: Mark(True, CARCINOMA, "<b>budding</b>")}
    desk.models.reading.mark_views(marks)
    read(desk, "expert", [], CARCINOMA)
    read(desk, "trainee", [(200, 200)])
    desk.rest_on(448, 448, zoom=0.5)
    window = opened(desk, replay)
    window.second.setCurrentIndex(1)
    window.second.activated.emit(1)
    desk.settle()
    page = window.two_paths
    assert "other examined 50%" in page.second.facts.text()
    assert page.remarks == ["Starred by expert, not examined by trainee"]
    (card,) = page.cards
    texts = [line.full_text for line in (card.title, card.seen, card.label, card.note)]
    assert texts == ["★ View 2 at 40×", "Only screened", CARCINOMA, "<b>budding</b>"]
    assert card.picture.pixels is not None
    card.clicked.emit()
    assert (page.pane.centre.x(), page.pane.centre.y()) == (600, 600)
    page.whole.click()
    assert page.pane.centre.x() == 448


def test_a_blinded_reader_replays_only_the_case_just_finished(desk, replay):
    other = desk.library.paths.all()[0]
    window = opened(desk, replay, other.id)
    assert other.case_id in window.windowTitle()
    read(desk, "trainee", [(200, 200)], blinded=True)
    assert not window.isVisible()
    assert opened(desk, replay) is None
    assert "until your diagnosis is saved" in desk.notice.text

    read(desk, "trainee", [], NORMAL, blinded=True)
    assert opened(desk, replay, other.id) is None
    assert "just finished" in desk.notice.text
    assert opened(desk, replay).windowTitle() == "Replay"
    assert (window.first.count(), window.first.currentText().split(" · ")[0]) == (1, "trainee")
    assert not window.player.matches.isVisible()
    desk.models.slide.open_listed(other.views[0].slide_id)
    desk.settle()
    assert not window.isVisible()


def test_a_path_plays_although_the_model_fails(desk, replay, recommender):
    recommender.error = ShirError("The model is damaged.")
    window = opened(desk, replay, desk.library.paths.all()[0].id)
    assert window.problem.message.text() == "The model is damaged."
    assert window.player.view.full_text.startswith("View 1 of")
    assert window.first.currentText().startswith("Automatic route")


def test_closing_stops_play_and_lets_go_of_the_slide(desk, replay):
    player = opened(desk, replay, desk.library.paths.all()[0].id).player
    player.play.click()
    replay.close()
    assert (player.is_playing, player.pane.slide) == (False, None)
