"""What is kept with a path: its reader, marks, camera log and verdicts."""

from dataclasses import replace

import numpy as np
from PIL import Image

from cohorts import CARCINOMA, NORMAL
from napari_shir.library import CaseSource, import_cases
from napari_shir.library.erasure.removal import remove_case, remove_path, remove_slide
from napari_shir.library.paths import Conclusion
from napari_shir.paths import DwellRule, Mark, Origin, derive_views
from napari_shir.viewer.state.preferences import Preferences


def recorded(desk):
    desk.settle()
    return [path for path in desk.library.paths.all() if path.origin is Origin.RECORDED]


def camera_log(desk):
    desk.rest(3)  # the log is saved every two seconds
    return desk.library.journal.of(recorded(desk)[0].id).camera


def rects(views):
    return [view.rect for view in views]


def test_the_camera_log_gives_the_same_views_again_and_others_under_another_rule(desk):
    desk.rest_on(448, 448, zoom=0.2)
    desk.rest_on(300, 250)
    desk.look_at(600, 200)
    desk.rest(0.4)
    desk.rest_on(600, 650)
    desk.models.reading.go_to(replace(desk.views[1], x=10, y=500, width=100, height=75))
    desk.rest(5)
    desk.look_at(448, 448, zoom=0.1)
    log = camera_log(desk)
    assert [view.magnification for view in desk.views] == [2, 20, 20]
    assert rects(derive_views(log, DwellRule())) == rects(desk.views)
    hasty = derive_views(log, DwellRule(dwell_s=0.3, min_magnification=1))
    assert [view.magnification for view in hasty][:4] == [2, 20, 20, 20]
    assert 10 not in [view.x for view in hasty]


def test_time_away_is_not_dwell(desk, hint):
    desk.look_at(300, 250)
    desk.rest(0.5)
    desk.be(away=True)
    for _ in range(2):  # the recorder has stopped sampling by the second
        desk.rest(30)
    assert "away" in hint()
    desk.be()
    desk.rest(0.5)
    assert desk.views == []
    desk.rest(0.5)
    assert len(desk.views) == 1
    assert len(derive_views(camera_log(desk), DwellRule(dwell_s=10))) == 0


def test_a_path_that_was_undone_to_nothing_keeps_its_whole_log(desk):
    desk.rest_on(300, 250)
    desk.models.reading.undo()
    desk.rest_on(600, 650)
    assert len(derive_views(camera_log(desk), DwellRule())) == 2


def test_each_reader_has_their_own_path_with_the_time_of_each_view(desk):
    for reader, x in (("reader-1", 300), ("reader-2", 600)):
        desk.models.reading.set_reader(reader, blinded=False)
        desk.settle()
        desk.rest_on(x, 250)
    paths = recorded(desk)
    assert [(path.reader, len(path.views)) for path in paths] == [("reader-1", 1), ("reader-2", 1)]
    assert paths[0].views[0].seen_at < paths[1].views[0].seen_at


def test_a_new_dock_returns_to_the_last_view_of_an_unfinished_reading(
    open_desk, untrained_library, recommender, cohort, tmp_path
):
    first = open_desk(untrained_library, recommender, Preferences(tmp_path / "memory.json"))
    first.models.reading.set_reader("reader-1", blinded=False)
    first.open(cohort.unseen)
    first.rest_on(300, 250)
    first.models.reading.mark_views({first.views[0]: (mark := Mark(True, NORMAL, "a note"))})
    first.models.reading.judge(match := recommender.matches[1], pinned=True, useful=False)
    first.settle()

    later = open_desk(untrained_library, recommender, Preferences(tmp_path / "memory.json"))
    later.wait_until(lambda: later.reading)
    reading = later.reading
    assert (reading.reader, reading.marks) == ("reader-1", {first.views[0]: mark})
    assert later.models.camera.view.rect == first.views[0].rect
    assert reading.pins[match.case_id].view == match.view
    assert reading.journal.verdicts[match.case_id].useful is False


def test_a_path_crosses_the_slides_of_one_case_and_each_view_keeps_its_slide(
    desk, cohort, tmp_path
):
    for name in "ab":
        image = np.random.default_rng(ord(name)).integers(255, size=(900, 900, 3), dtype=np.uint8)
        Image.fromarray(image).save(tmp_path / f"{name}.png")
    (tmp_path / "two.csv").write_text("case_id,slide\nT,a.png\nT,b.png")
    import_cases(desk.library.root, CaseSource(tmp_path / "two.csv", 1))
    slide_ids = desk.library.case("T").slide_ids
    for slide_id in slide_ids:
        desk.models.slide.open_listed(slide_id)
        desk.settle()
        desk.rest_on(300, 250)
        desk.look_at(600, 650)
        desk.rest(0.5)  # this rest must not go on over the next slide
    (path,) = recorded(desk)
    assert [(view.slide_id, view.x) for view in path.views] == [(n, 100) for n in slide_ids]


def test_another_image_over_the_slide_is_not_recorded_as_the_slide(desk, hint):
    other = desk.viewer.add_image(np.zeros((900, 900), np.uint8), units=("um", "um"))
    desk.rest_on(300, 250)
    assert desk.views == []
    assert "another image" in hint()
    other.visible = False
    desk.rest_on(600, 650)
    assert len(desk.views) == 1


def test_a_finished_path_stays_on_the_screen_and_can_still_be_annotated(desk):
    desk.rest_on(300, 250)
    desk.rest_on(600, 650)
    desk.models.reading.finish(Conclusion((CARCINOMA,)), lambda error: None)
    desk.settle()
    desk.models.reading.undo()
    assert len(desk.views) == 2
    desk.models.reading.remove_view(desk.views[0])
    desk.models.reading.remove_view(desk.views[0])
    desk.models.reading.mark_views({desk.views[0]: Mark(starred=True)})
    (path,) = recorded(desk)
    assert (path.finished, path.marks) == (True, {path.views[0]: Mark(starred=True)})
    assert len(path.views) == len(desk.answer.views) == 1
    desk.models.reading.read_again()
    desk.settle()
    desk.rest_on(300, 250)
    assert [path.finished for path in recorded(desk)] == [True, False]


def test_an_open_reading_follows_renamings_and_removals(desk):
    library, models = desk.library, desk.models
    desk.rest_on(300, 250)
    models.reading.mark_views({desk.views[0]: Mark(label=NORMAL)})
    models.reading.judge(match := desk.recommender.matches[0], pinned=True)
    desk.settle()
    library.label_list.rename(NORMAL, "Benign")
    remove_case(library, match.case_id)
    desk.wait_until(lambda: not models.reading.reading.pins, step_s=1)
    desk.rest_on(600, 650)
    assert library.label_list.names() == ["Benign", CARCINOMA]
    assert list(recorded(desk)[0].marks.values()) == [Mark(label="Benign")]

    remove_path(library, recorded(desk)[0].id)
    desk.wait_until(lambda: not desk.views, step_s=1)
    remove_slide(library, models.reading.reading.slide.id)
    desk.wait_until(lambda: models.slide.layer is None, step_s=1)
    assert recorded(desk) == []
