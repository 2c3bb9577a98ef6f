"""From the camera to a saved path."""

from PIL import Image

from cohorts import CARCINOMA, NORMAL
from napari_shir.library import Library
from napari_shir.library.paths import Conclusion, NewCase
from napari_shir.paths import Origin
from napari_shir.slides import Rect

WHOLE_SLIDE = Rect(0, 0, 896, 896)


def recorded(library):
    return [path for path in library.paths.all() if path.origin is Origin.RECORDED]


def test_a_rest_saves_what_is_on_the_screen(desk):
    desk.rest_on(300, 250)
    (path,) = recorded(desk.library)
    (view,) = path.views
    assert (view.rect, view.magnification) == (Rect(100, 100, 400, 300), 20)
    assert not path.finished


def test_a_view_ends_at_the_edge_of_the_slide(desk):
    desk.rest_on(50, 850)
    assert desk.views[0].rect == Rect(0, 700, 250, 196)


def test_passing_over_tissue_makes_no_view(desk):
    for x in range(200, 700, 50):
        desk.look_at(x, 400)
        desk.rest(0.5)
    assert desk.views == []


def test_no_view_is_made_while_a_button_is_down(desk):
    desk.look_at(300, 250)
    desk.be(button_down=True)
    desk.rest(5)
    assert desk.views == []
    desk.be()
    desk.rest()
    assert len(desk.views) == 1


def test_a_rest_at_low_power_is_a_view_too(desk):
    desk.rest_on(448, 448, zoom=0.2)
    assert [(view.rect, view.magnification) for view in desk.views] == [(WHOLE_SLIDE, 2)]


def test_3d_display_pauses_recording(desk, hint):
    desk.viewer.dims.ndisplay = 3
    desk.rest_on(300, 250)
    assert desk.views == []
    assert "3D" in hint()


def test_pause_stops_recording_until_it_is_resumed(desk):
    desk.models.reading.is_paused = True
    desk.rest_on(300, 250)
    desk.models.reading.is_paused = False
    desk.rest_on(600, 650)
    assert [view.rect for view in desk.views] == [Rect(400, 500, 400, 300)]


def test_an_undone_view_is_unsaved_and_does_not_come_back(desk):
    desk.rest_on(300, 250)
    desk.rest_on(600, 650)
    desk.models.reading.undo()
    desk.rest(5)
    desk.settle()
    assert [view.x for view in recorded(desk.library)[0].views] == [100]
    assert len(desk.answer.views) == 1


def test_undoing_the_only_view_leaves_no_path_and_the_whole_slides_answer(desk):
    desk.rest_on(300, 250)
    desk.models.reading.undo()
    desk.settle()
    assert recorded(desk.library) == []
    assert [view.rect for view in desk.answer.views] == [WHOLE_SLIDE]


def test_going_back_to_a_view_shows_it_and_records_nothing(desk):
    desk.rest_on(300, 250)
    desk.rest_on(600, 650, zoom=4)
    desk.models.reading.go_to(desk.views[0])
    desk.rest(5)
    assert desk.models.camera.view.rect == desk.views[0].rect
    assert len(desk.views) == 2


def test_views_are_saved_while_the_model_does_not_answer(desk):
    desk.recommender.may_answer.clear()
    for x, y in ((300, 250), (600, 650)):
        desk.look_at(x, y)
        desk.rest()
    desk.wait_until(lambda: [len(path.views) for path in recorded(desk.library)] == [2])
    assert [view.rect for view in desk.answer.views] == [WHOLE_SLIDE]
    desk.recommender.may_answer.set()
    desk.settle()
    assert desk.answer.views == tuple(desk.views)


def test_an_unfinished_reading_goes_on_when_its_slide_is_opened_again(desk, open_desk, cohort):
    desk.look_at(300, 250)
    desk.rest()
    desk.close()
    later = open_desk(desk.library, desk.recommender)
    later.open(cohort.unseen)
    later.rest_on(600, 650)
    assert [len(path.views) for path in recorded(desk.library)] == [2]


def test_another_slide_starts_another_reading(desk, cohort):
    desk.rest_on(300, 250)
    desk.open(cohort.table.parent / "N0.tiff")
    assert desk.views == []
    assert [view.slide_id for view in desk.answer.views] == [desk.reading.slide.id]
    desk.rest_on(224, 224)
    assert [path.case_id for path in recorded(desk.library)] == [None, "N0"]


def test_closing_the_slide_ends_the_reading(desk, hint):
    desk.rest_on(300, 250)
    desk.viewer.layers.remove("unseen.tiff")
    desk.settle()
    assert (desk.reading, desk.answer) == (None, None)
    assert "Open a slide" in hint()


def test_a_slide_with_no_scale_is_recorded_once_it_is_given_one(desk, tmp_path):
    Image.new("RGB", (2000, 2000), "purple").save(tmp_path / "field.png")
    desk.open(tmp_path / "field.png")
    assert desk.models.reading.needs_scale
    assert desk.reading is None
    desk.models.reading.start(0.5)
    desk.settle()
    desk.rest_on(300.25, 250.25)
    assert (desk.views[0].rect, desk.views[0].magnification) == (Rect(200, 200, 800, 600), 20)


def test_a_file_that_is_no_slide_is_reported_and_the_reading_goes_on(desk, tmp_path):
    (tmp_path / "notes.svs").write_text("not a slide")
    desk.open(tmp_path / "notes.svs")
    assert desk.notice.error
    assert "notes.svs" in desk.notice.text
    desk.rest_on(300, 250)
    assert len(desk.views) == 1


def test_a_folder_that_is_no_library_is_refused(desk, tmp_path):
    desk.models.library.open(tmp_path / "empty")
    desk.settle()
    assert "not a library" in desk.notice.text
    assert desk.models.library.library is desk.library
    assert not Library.exists(tmp_path / "empty")


def test_a_readers_diagnosis_stays_with_the_path(desk, cohort):
    desk.open(cohort.table.parent / "N0.tiff")
    desk.rest_on(224, 224)
    assert desk.finish(Conclusion((CARCINOMA,))) is None
    (path,) = recorded(desk.library)
    assert (path.finished, path.diagnosis) == (True, (CARCINOMA,))
    assert desk.library.case("N0").labels == (NORMAL,)


def test_finishing_can_add_the_slide_as_a_case_and_stops_recording(desk):
    desk.rest_on(300, 250)
    assert desk.finish(Conclusion((CARCINOMA,), new_case=NewCase("new"))) is None
    desk.rest_on(600, 650)
    assert desk.library.case("new").slide_ids == (desk.reading.slide.id,)
    assert [len(path.views) for path in recorded(desk.library)] == [1]


def test_a_finish_that_fails_keeps_the_path(desk):
    desk.rest_on(300, 250)
    error = desk.finish(Conclusion((CARCINOMA,), new_case=NewCase("N0")))
    assert "already has a case N0" in str(error)
    assert len(desk.views) == 1
    assert not recorded(desk.library)[0].finished
