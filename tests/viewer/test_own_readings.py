"""Finishing with no zoom, starring, coming back to a reading, amending it, and the score sheet."""

import csv

import pytest
from qtpy.QtCore import Qt

from cohorts import CARCINOMA, NORMAL
from napari_shir.exchange.selection import Selection, build_document
from napari_shir.library.blinded_score import graded_readings
from napari_shir.library.cases.archive import archive_paths
from napari_shir.library.cases.case_list import withheld_by
from napari_shir.library.catalogue.slide_rows import needed_slides
from napari_shir.library.erasure.removal import remove_path
from napari_shir.library.paths import Conclusion, NewCase
from napari_shir.options import Blinding
from napari_shir.paths import Confidence, Mark, Origin, Purpose, View
from napari_shir.progress import no_progress
from napari_shir.slides import Rect
from napari_shir.viewer.panels.cases.worklist import Worklist
from napari_shir.viewer.panels.finish import FinishDialog
from napari_shir.viewer.panels.own_reading import OwnReading
from napari_shir.viewer.panels.teaching.score_sheet import ScoreSheet
from napari_shir.viewer.recording.stars import Stars


def recorded(desk):
    desk.settle()
    return [path for path in desk.library.paths.all() if path.origin is Origin.RECORDED]


@pytest.fixture
def come_back(desk, cohort):
    """Turns to another case, and then to this slide again."""

    def come_back():
        slide = desk.reading.slide.path
        desk.open(cohort.table.with_name("N1.tiff"))
        desk.open(slide)

    return come_back


@pytest.mark.parametrize("is_3d", [False, True])
def test_finishing_with_no_view_takes_the_screen_even_while_paused(desk, is_3d):
    desk.models.reading.is_paused = True
    desk.look_at(300, 250)
    desk.viewer.dims.ndisplay = 3 if is_3d else 2
    assert desk.finish(Conclusion((NORMAL,))) is None
    (path,) = recorded(desk)
    seen = Rect(0, 0, 896, 896) if is_3d else Rect(100, 100, 400, 300)
    assert ([view.rect for view in path.views], path.diagnosis) == ([seen], (NORMAL,))


def test_an_immunostain_takes_a_diagnosis_and_is_not_learned_from(desk, come_back):
    with desk.library.catalogue.write() as db:
        db.execute("UPDATE slides SET stain = 'Ki-67' WHERE id = ?", (desk.reading.slide.id,))
    come_back()
    desk.rest_on(300, 250)
    assert desk.views == []
    assert desk.finish(Conclusion((CARCINOMA,), new_case=NewCase("new"))) is None
    assert [path.diagnosis for path in desk.library.paths.of_case("new")] == [(CARCINOMA,)]
    assert "new" not in {path.case.case_id for path in archive_paths(desk.library)}


def test_a_slide_of_no_case_reopens_finished_and_records_no_more(desk, dock, come_back):
    line = desk.use_dock(dock).get(OwnReading)
    desk.rest_on(300, 250)
    desk.models.reading.mark_views({desk.views[0]: (mark := Mark(True, note="Here."))})
    desk.models.query.write("Aged 70.")
    assert line.isHidden()
    desk.finish(Conclusion((CARCINOMA,), confidence=Confidence.UNSURE))
    come_back()
    desk.rest_on(600, 650)
    assert [len(path.views) for path in recorded(desk)] == [len(desk.views)] == [1]
    assert (list(desk.reading.marks.values()), desk.models.query.text) == ([mark], "Aged 70.")
    assert (line.said.full_text, line.detail.full_text) == (f"You said: {CARCINOMA}", "Unsure")
    assert desk.library.paths.slide_progress(desk.reading.reader) == {desk.reading.slide.id: True}

    desk.library.label_list.rename(CARCINOMA, "Cancer")
    desk.wait_until(lambda: line.said.full_text == "You said: Cancer", step_s=1)
    remove_path(desk.library, recorded(desk)[0].id)
    desk.wait_until(lambda: desk.reading and not desk.reading.is_finished, step_s=1)
    assert line.isHidden()


def test_a_reread_hides_the_finished_reading_only_once_it_is_more_than_a_glance(desk, come_back):
    desk.finish(Conclusion((CARCINOMA,)))
    for places, reopens_finished in (([(448, 448, 0.5)], True), ([(300, 250, 2)], False)):
        desk.models.reading.read_again()
        desk.settle()
        assert not desk.reading.is_finished
        for place in places:
            desk.rest_on(*place)
        come_back()
        assert desk.reading.is_finished == reopens_finished
    desk.finish(Conclusion((NORMAL,)))
    come_back()
    assert desk.reading.conclusion.diagnosis == (NORMAL,)
    assert [path.diagnosis for path in recorded(desk)] == [(CARCINOMA,), (NORMAL,)]


def test_another_reader_finds_their_own_finished_reading(desk):
    for reader, finishes in (("first", True), ("second", False), ("first", False)):
        desk.models.reading.set_reader(reader)
        desk.settle()
        if finishes:
            desk.finish(Conclusion((CARCINOMA,)))
        assert desk.reading.is_finished == (reader == "first")


def test_amending_starts_from_what_was_said_and_leaves_the_case_alone(
    desk, dock, cohort, come_back
):
    desk.open(cohort.table.with_name("N0.tiff"))
    desk.finish(Conclusion(("Polyp",), Purpose.CURIOSITY, confidence=Confidence.UNSURE))
    come_back()
    (before,) = recorded(desk)
    desk.use_dock(dock).get(OwnReading).amend.click()
    form = dock.findChild(FinishDialog)
    assert (form.diagnosis.labels, form.confidence.confidence) == (("Polyp",), Confidence.UNSURE)
    form.diagnosis.typed.setText(CARCINOMA)
    form.confidence.buttons[None].click()
    form.submit()
    (path,) = recorded(desk)
    assert (path.diagnosis, path.confidence) == (("Polyp", CARCINOMA), None)
    assert (path.purpose, path.finished_at) == (before.purpose, before.finished_at)
    assert desk.library.case("N0").labels == (NORMAL,)


def test_a_refused_amendment_changes_nothing_and_can_be_put_right(desk):
    desk.finish(Conclusion((NORMAL,)))
    error = desk.finish(Conclusion((CARCINOMA,), new_case=NewCase("N0")))
    assert "already has a case N0" in str(error)
    assert desk.reading.conclusion.diagnosis == recorded(desk)[0].diagnosis == (NORMAL,)
    assert desk.finish(Conclusion((CARCINOMA,), new_case=NewCase("new"))) is None
    assert desk.reading.case.labels == (CARCINOMA,)


def test_a_star_adds_the_view_on_the_screen_only_if_the_path_lacks_it(desk):
    def starred():
        (path,) = recorded(desk)
        return [view in path.marks for view in path.views]

    stars = desk.get(Stars)
    desk.look_at(300, 250)
    stars.toggle()
    desk.rest(5)
    assert (starred(), desk.notice) == ([True], None)
    desk.rest_on(400, 250)  # too near to be recorded by itself, but another picture
    stars.toggle()
    assert starred() == [True, True]
    desk.look_at(305, 250)
    stars.toggle()
    assert (starred(), desk.notice.text) == ([False, True], "View 1 is no longer starred.")
    desk.models.reading.add_view(View(desk.reading.slide.id, 600, 500, 50, 200))
    desk.models.reading.go_to(desk.views[-1])
    stars.toggle()
    assert starred() == [False, True, True]


def test_a_blinded_reader_goes_through_a_worklist_to_its_score_sheet(qtbot, desk, dock, tmp_path):
    line, worklist = desk.use_dock(dock).get(OwnReading), desk.get(Worklist)
    for case_id in ("C0", "N2"):
        desk.library.set_case_labels(case_id, ["Zebra", case_id[0]])
    desk.models.library.refresh()
    worklist.set_search("Zebra")
    desk.models.reading.set_reader("trainee", blinded=True)
    desk.settle()
    first, last = (case.key for case in worklist.rows)
    worklist.open(0)
    desk.settle()

    form = desk.host.open(FinishDialog)
    form.diagnosis.typed.setText("=1+1")
    form.save_and_next.click()
    assert form.problem.message.text() == "Say how sure you are."
    qtbot.keyClick(form.focusWidget(), Qt.Key.Key_3)
    form.save_and_next.click()
    desk.settle()
    assert (worklist.current, line.isHidden(), dock.findChild(ScoreSheet)) == (last, True, None)
    sheet = desk.host.open(ScoreSheet)
    desk.settle()
    assert [row[:2] for row in sheet.table.rows] == [("Case 1", "✗ Wrong")]
    sheet.reject()

    desk.rest_on(224, 224)
    desk.rest(60)
    desk.finish(Conclusion(("ZEBRA", last[0]), confidence=Confidence.CERTAIN))
    assert sheet.isVisible()
    assert sheet.table.rows[1][-2:] == ("Certain", "1:01")
    assert sheet.by_confidence.text() == "When certain: 1 of 1 right. When unsure: 0 of 1 right."

    place = sheet.table.visualRect(sheet.table.model().index(0, 0)).center()
    qtbot.mouseClick(sheet.table.viewport(), Qt.MouseButton.LeftButton, pos=place)
    desk.settle()
    assert (worklist.current, bool(desk.models.visible.answer)) == (first, True)
    assert line.detail.full_text == f"Archive: {first[0]}; Zebra"
    right = Conclusion(("Zebra", first[0]), confidence=Confidence.CERTAIN)
    desk.finish(right)
    assert line.said.full_text == f"You said: =1+1 (later: {first[0]}; Zebra)"

    assert not sheet.isVisible()
    line.scores.click()
    assert sheet.isVisible()
    desk.models.reading.read_again()
    desk.settle()
    assert (sheet.isVisible(), line.isHidden()) == (False, True)
    desk.host.open(ScoreSheet)
    desk.settle()
    assert [row[0] for row in sheet.table.rows] == ["Case 2"]  # not the one being reread
    desk.finish(right)
    assert sheet.score.text() == "You got 1 of 2 cases right (50%)."

    sheet.save_as(tmp_path)
    desk.settle()
    assert sheet.message.message.text().startswith("Cannot write")
    sheet.save_as(file := tmp_path / "scores.csv")
    desk.settle()
    rows = csv.DictReader(file.read_text("utf-8-sig").splitlines())
    said = [(row["case_id"], row["diagnosis"], row["result"]) for row in rows]
    assert said == [(first, "'=1+1", "wrong"), (last, f"{last[0]}; Zebra", "right")]

    desk.models.reading.set_reader("another")
    desk.host.open(ScoreSheet)
    assert sheet.table.rows == []


def test_a_blinded_reader_meets_no_reading_that_they_made_unblinded(desk, cohort, come_back):
    worklist, reader = desk.get(Worklist), desk.reading.reader
    for case_id, is_finished in (("N0", True), ("C2", False)):
        desk.open(cohort.table.with_name(f"{case_id}.tiff"))
        desk.rest_on(224, 224, 0.5)
        if is_finished:
            desk.finish(Conclusion((CARCINOMA,)))
    desk.open(cohort.unseen)
    desk.models.reading.set_reader(reader, blinded=True)
    for case_id in ("N0", "C2"):
        desk.open(cohort.table.with_name(f"{case_id}.tiff"))
        assert (desk.models.visible.reading, worklist.state_of(case_id)) == (None, "unread")
        assert case_id in withheld_by(desk.library, Blinding(reader))
        desk.finish(Conclusion((NORMAL,)))
        come_back()
        assert (desk.reading.is_finished, worklist.state_of(case_id)) == (True, "done")
    assert [x.case_id for x in graded_readings(desk.library, reader)] == ["N0", "C2"]


def test_a_finished_reading_keeps_the_note_that_another_viewer_gave_it(
    desk, open_desk, recommender, cohort
):
    desk.rest_on(300, 250)
    desk.rest_on(600, 650)
    desk.finish(Conclusion((NORMAL,)))
    other, (first, second) = open_desk(desk.library, recommender), desk.views
    other.open(cohort.unseen)
    other.models.reading.mark_views({first: Mark(note="Here.")})
    other.settle()
    desk.models.reading.mark_views({second: Mark(True)})
    desk.finish(Conclusion((CARCINOMA,)))
    assert recorded(desk)[0].marks == {first: Mark(note="Here."), second: Mark(True)}
    desk.models.reading.mark_views({first: Mark(), second: Mark()})
    assert recorded(desk)[0].marks == {}


def test_an_opening_glance_is_no_reading_to_a_check_an_export_or_an_undo(desk, cohort):
    library = desk.library
    desk.rest_on(448, 448, 0.5)
    for case_id in ("N0", "C2"):
        desk.open(cohort.table.with_name(f"{case_id}.tiff"))
        desk.rest_on(224, 224, 0.5)
    assert len(recorded(desk)) == 3
    assert all(slide.case_id for slide in library.catalogue.load(needed_slides))
    document, _ = build_document(library, Selection(), no_progress)
    assert sum(path.origin is Origin.PROPOSED for path in document.paths) == 12
    desk.models.reading.mark_views({desk.views[0]: Mark(True)})
    desk.settle()
    library.history.undo()
    assert [case.case_id for case in library.cases()] == ["C2"]
