"""Outlines on the unseen slide, which is 896 px square at 1 µm/px."""

import json
import math
from functools import partial

import numpy as np
import pytest
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QMessageBox
from shapely import box
from shapely.geometry import mapping

from cohorts import CARCINOMA, NORMAL
from napari_shir.errors import LibraryError
from napari_shir.library.paths import Conclusion
from napari_shir.paths import Mark, Outline, View
from napari_shir.viewer.panels.cases.windows import LabelsWindow
from napari_shir.viewer.panels.outlines.labelling import OutlineLabelling
from napari_shir.viewer.panels.outlines.layer import OutlineLayer
from napari_shir.viewer.panels.outlines.panel import OutlinePanel
from napari_shir.viewer.panels.outlines.store import SlideOutlines
from napari_shir.viewer.panels.outlines.tools import OutlineTools
from napari_shir.viewer.panels.path import PathPage
from napari_shir.viewer.panels.tools.correction import SlideCorrection

TRIANGLE = [(10, 100), (10, 200), (90, 100)]  # y and x
HOLED = Outline(box(100, 100, 300, 300) - box(150, 150, 200, 200), NORMAL)
FOCUS = Outline(box(600, 600, 620, 620), CARCINOMA)


class Annotator:
    def __init__(self, desk):
        self.desk, self.models, self.library = desk, desk.models, desk.library
        self.store, self.tools = desk.get(SlideOutlines), desk.get(OutlineTools)
        self.labelling, self.settle = desk.get(OutlineLabelling), desk.settle
        self.questions, self.unranked = [], []
        self.labelling.confirmation_needed.connect(lambda *asked: self.questions.append(asked))
        self.labelling.severity_needed.connect(self.unranked.append)

    @property
    def layer(self):
        return self.desk.get(OutlineLayer).layer

    @property
    def stored(self):
        self.settle()
        return self.library.outlines.of(self.slide_id)

    def open(self, file):
        self.desk.open(file)
        self.slide_id = self.models.reading.reading.slide.id

    def add(self, *outlines):
        self.store.change(outlines)
        self.settle()

    def draw(self, corners):
        self.tools.set_drawing(True)
        self.layer.add(np.array(corners), shape_type="polygon")

    def read_both(self):
        self.add(HOLED, FOCUS)
        for place in (200, 600):
            self.desk.rest_on(place, place, zoom=4)
        self.library.label_list.set_severity(NORMAL, 1)
        self.library.label_list.set_severity(CARCINOMA, 2)

    def finish(self, *diagnosis):
        self.models.reading.finish(Conclusion(diagnosis), lambda error: None)
        self.settle()

    def diagnoses(self):
        self.settle()
        return [x.diagnosis for x in self.library.paths.of_slide(self.models.reading.reading.slide)]


@pytest.fixture
def annotator(open_desk, untrained_library, recommender, cohort):
    annotator = Annotator(open_desk(untrained_library, recommender))
    annotator.open(cohort.unseen)
    return annotator


def test_an_outline_stays_with_its_slide_even_if_that_changes_at_once(annotator, cohort):
    annotator.add(HOLED)
    annotator.tools.set_label(CARCINOMA)
    annotator.draw(TRIANGLE)
    annotator.open(cohort.table.with_name("C0.tiff"))
    assert annotator.stored == annotator.layer.data == []
    annotator.open(cohort.unseen)
    holed, drawn = annotator.stored
    assert (holed, drawn.label, drawn.polygon.bounds) == (HOLED, CARCINOMA, (100, 10, 200, 90))
    captions = [f"{NORMAL}, 0.037 mm²", "", f"{CARCINOMA}, 4,000 µm²"]
    assert list(annotator.layer.features["caption"]) == captions
    layers = annotator.desk.viewer.layers
    assert layers.index(annotator.layer) > layers.index(annotator.models.slide.layer)


def test_an_outlines_area_leaves_out_its_hole_and_follows_a_corrected_scale(annotator):
    annotator.add(HOLED, FOCUS)
    annotator.tools.select_all()
    assert annotator.tools.area_um2 == 200**2 - 50**2 + 20**2
    annotator.desk.get(SlideCorrection).save(0.5, None, lambda: None, pytest.fail)
    annotator.settle()
    assert annotator.layer.features["caption"][0] == f"{NORMAL}, 9,375 µm²"
    assert annotator.stored == [HOLED, FOCUS]


def test_edits_with_naparis_own_tools_are_saved_with_label_and_hole(annotator):
    annotator.add(HOLED, FOCUS)
    shell, hole, focus = annotator.layer.data
    annotator.layer.data = [shell + 10, hole, focus]
    assert annotator.stored[0] == FOCUS
    moved = annotator.stored[1]
    assert (moved.label, moved.polygon.bounds[0], moved.polygon.area) == (NORMAL, 110, 37_500)
    annotator.layer.remove([0, 2])  # the focus, and the hole
    assert [outline.polygon.area for outline in annotator.stored] == [40_000]


def test_removing_the_layer_deletes_no_outline(annotator):
    annotator.add(HOLED)
    annotator.desk.viewer.layers.remove(annotator.layer)
    annotator.draw(TRIANGLE)
    assert len(annotator.stored) == 2
    assert len(annotator.layer.data) == 3


def test_naparis_own_selection_and_its_choice_of_tool_or_layer_are_followed(annotator):
    annotator.add(HOLED, FOCUS)
    annotator.layer.selected_data = {2}
    annotator.settle()
    assert annotator.tools.selected == {FOCUS}
    layers, slide = annotator.desk.viewer.layers, annotator.models.slide.layer
    for owner, name, value in (
        (annotator.layer, "mode", "pan_zoom"),
        (layers.selection, "active", slide),
    ):
        annotator.tools.set_drawing(True)
        annotator.settle()
        assert annotator.desk.get(OutlineLayer).is_drawing and annotator.desk.notice
        setattr(owner, name, value)
        annotator.settle()
        assert not annotator.desk.get(OutlineLayer).is_drawing and not annotator.desk.notice


def test_lines_stay_thin_as_the_reader_zooms_and_hide_with_the_overlays(annotator):
    annotator.add(FOCUS)
    annotator.desk.look_at(600, 600, zoom=6)
    assert annotator.layer.edge_width == [0.5]
    annotator.models.overlays.set_shown(False)
    annotator.settle()
    assert not annotator.layer.visible


def test_many_outlines_are_drawn_a_batch_at_a_time_and_blinding_ends_that(annotator):
    annotator.store.change([Outline(box(x, 0, x + 5, 5), NORMAL) for x in range(0, 800, 8)])
    annotator.desk.loop.run()
    first = len(annotator.layer.data)
    annotator.desk.loop.run()
    assert 0 < first < len(annotator.layer.data) < 100
    annotator.models.reading.set_reader("trainee", True)
    assert annotator.layer.data == []
    annotator.models.reading.set_reader("trainee", False)
    assert len(annotator.stored) == len(annotator.layer.data) == 100


def test_the_innermost_outline_is_selected_labelled_and_deleted(annotator):
    around, tools = Outline(box(500, 500, 800, 800)), annotator.tools
    annotator.add(around, FOCUS)
    tools.select_at(610, 610)
    tools.set_label(NORMAL)
    assert annotator.stored == [around, Outline(FOCUS.polygon, NORMAL)]
    tools.delete(tools.selected)
    assert annotator.stored == [around]
    assert len(annotator.layer.data) == 1


def test_an_outline_that_could_not_be_saved_is_saved_with_the_next(annotator, monkeypatch):
    def fail(*_arguments):
        raise LibraryError("The drive is full.")

    with monkeypatch.context() as patch:
        patch.setattr(annotator.library.outlines, "change", fail)
        annotator.add(HOLED)
    assert annotator.models.visible.notice.error
    assert annotator.store.outlines == (HOLED,)
    annotator.add(FOCUS)
    assert annotator.stored == [HOLED, FOCUS]


def test_a_blind_reader_has_no_outline_until_the_diagnosis_is_saved(annotator):
    annotator.read_both()
    annotator.models.reading.set_reader("trainee", True)
    assert annotator.layer.data == []
    annotator.settle()
    annotator.desk.rest_on(600, 600, zoom=4)
    annotator.settle()
    assert annotator.layer.data == [] == list(annotator.layer.features["caption"])
    assert not annotator.tools.is_usable and not annotator.labelling.path_labels
    annotator.finish(NORMAL)
    assert len(annotator.layer.data) == 3
    annotator.labelling.label_views()
    annotator.labelling.label_all_paths()
    assert annotator.diagnoses()[-1] == (NORMAL,)
    assert not annotator.questions


def test_an_import_says_what_it_skipped_and_adds_nothing_twice(annotator, tmp_path):
    far, file = mapping(box(5000, 0, 6000, 9)), tmp_path / "a.geojson"
    file.write_text(json.dumps([mapping(HOLED.polygon), far, mapping(FOCUS.polygon.centroid)]))
    for said in (
        "Added 1 outline. Skipped: 1 point, 1 off-slide outline.",
        "Added 0 outlines. Skipped: 1 point, 1 off-slide outline, 1 duplicate.",
    ):
        annotator.store.import_file(file)
        assert annotator.stored == [Outline(HOLED.polygon)]
        assert annotator.models.visible.notice.text == said
    file.write_text(json.dumps(far))
    annotator.store.import_file(file)
    annotator.settle()
    assert "Open the slide that they were drawn on" in annotator.models.visible.notice.text


def test_the_users_own_shapes_are_taken_over_where_they_lie(annotator):
    square = np.array([(50, 100), (50, 150), (100, 150), (100, 100)])
    own = annotator.desk.viewer.add_shapes(
        [square, square, square[:2]],
        shape_type=["rectangle", "ellipse", "line"],
        features={"label": ["Stroma", "", ""]},
        scale=(2, 2),
        units=("um", "um"),
    )
    annotator.tools.take_over_shapes()
    rectangle, ellipse = annotator.stored
    assert (rectangle.label, rectangle.polygon.bounds) == ("Stroma", (200.5, 100.5, 300.5, 200.5))
    assert ellipse.polygon.area == pytest.approx(math.pi * 50**2, rel=0.01)
    assert "1 line" in annotator.models.visible.notice.text
    assert not own.visible


def test_views_are_labelled_once_the_severity_is_known_and_keep_their_notes(annotator):
    annotator.read_both()
    annotator.library.label_list.set_severity(NORMAL, None)
    first, second = annotator.desk.views
    annotator.models.reading.mark_views({first: Mark(note="crowded")})
    annotator.labelling.label_views()
    annotator.settle()
    assert (annotator.unranked, annotator.labelling.path_labels) == ([(NORMAL,)], ())
    annotator.library.label_list.set_severity(NORMAL, 1)
    annotator.models.library.refresh()
    annotator.settle()
    annotator.labelling.label_views()
    assert annotator.diagnoses() == [()]
    assert annotator.labelling.path_labels == (CARCINOMA,)
    marks = {first: Mark(label=NORMAL, note="crowded"), second: Mark(label=CARCINOMA)}
    assert annotator.models.reading.reading.marks == marks


def test_labelling_asks_for_a_missing_severity_and_goes_on_once_it_is_set(annotator, dock):
    desk = annotator.desk.use_dock(dock)
    panel, window = desk.get(OutlinePanel), desk.get(LabelsWindow)
    annotator.read_both()
    annotator.library.label_list.set_severity(NORMAL, None)
    for severity, said in ((0, "Nothing was labelled"), (1, "Labelled 2 of 2 views.")):
        panel.label_views.click()
        desk.settle()
        assert window.isVisible() and NORMAL in window.message.message.text()
        window.table.choose(NORMAL)
        window.severity.activated.emit(severity)
        window.close()
        desk.settle()
        assert desk.notice.text.startswith(said)


def test_closing_saves_the_last_edit_and_lets_go_of_the_layer(annotator, dock):
    annotator.desk.use_dock(dock).get(OutlinePanel)
    annotator.draw(TRIANGLE)
    layer = annotator.layer
    annotator.desk.close()
    assert len(annotator.library.outlines.of(annotator.slide_id)) == 1
    assert layer.data == [] and not layer.keymap


def test_diagnoses_are_replaced_only_after_a_confirmation_and_others_only_on_request(annotator):
    paths = annotator.library.paths
    other = paths.record(None, [View(annotator.slide_id, 0, 0, 140, 140)], "reader-2")
    paths.finish(other, Conclusion(("Polyp",)))
    annotator.read_both()
    annotator.finish("Ulcer")
    annotator.labelling.label_views()
    assert annotator.diagnoses() == [("Polyp",), ("Ulcer",)]
    annotator.questions.pop()[1]()
    assert annotator.diagnoses() == [("Polyp",), (CARCINOMA,)]
    annotator.labelling.label_all_paths()
    assert annotator.diagnoses() == [("Polyp",), (CARCINOMA,)]
    annotator.questions.pop()[1]()
    assert annotator.diagnoses() == [(NORMAL,), (CARCINOMA,)]


def test_an_outline_is_drawn_selected_and_deleted_with_the_mouse(scripted_window, qtbot):
    window, left = scripted_window, Qt.MouseButton.LeftButton
    panel, canvas, reading = window.get(OutlinePanel), window.canvas, window.reading
    store = window.models.library.library.outlines
    window.host.open(PathPage)
    window.click(panel.draw_outline)
    for _ in range(2):  # too small a shape, which napari drops
        qtbot.mouseClick(canvas, left, pos=window.on_canvas(700, 700))
    window.wait_until(lambda: not panel.draw_outline.isChecked())
    window.click(panel.draw_outline)
    corners = [window.on_canvas(*x) for x in ((100, 200), (400, 200), (400, 600), (120, 220))]

    def reaches(corner):
        qtbot.mouseMove(canvas, corner)  # vispy drops a move that follows the last too soon
        place = window.viewer.canvas_to_world((corner.y(), corner.x()))
        return np.allclose(window.viewer.cursor.position, place, atol=2)

    qtbot.mousePress(canvas, left, pos=corners[0])
    for corner in corners[1:]:
        window.wait_until(partial(reaches, corner))
    qtbot.mouseRelease(canvas, left, pos=corners[-1])
    window.wait_until(lambda: store.of(reading.slide.id))
    assert store.of(reading.slide.id)[0].polygon.bounds == pytest.approx(
        (100, 200, 400, 600), abs=2
    )
    assert window.viewer.layers.selection.active == window.models.slide.layer
    assert len(reading.views) == 1

    window.click(panel.select)
    qtbot.mouseClick(canvas, left, pos=window.on_canvas(50, 50))
    assert not window.get(OutlineTools).selected
    qtbot.mouseClick(canvas, left, pos=window.on_canvas(350, 300))
    window.click(panel.delete)
    question = window.dock.findChild(QMessageBox)
    window.click(next(x for x in question.buttons() if x.text() == "Delete"))
    window.wait_until(lambda: not store.of(reading.slide.id))
