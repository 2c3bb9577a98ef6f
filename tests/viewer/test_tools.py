"""Measuring, moving, correcting a slide, and the other slides of its case, at a desk."""

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageDraw
from qtpy.QtCore import QPoint, Qt
from qtpy.QtWidgets import QLabel, QLineEdit, QListWidget, QWidget

from napari_shir.errors import SlideError
from napari_shir.slides import describe_slide, open_slide
from napari_shir.viewer.canvas.napari_window import NapariWindow
from napari_shir.viewer.canvas.sketch import Pointer
from napari_shir.viewer.napari_reader import slide_layer
from napari_shir.viewer.panels.tools.alignment import align
from napari_shir.viewer.panels.tools.arrow_keys import ArrowKeys
from napari_shir.viewer.panels.tools.correction import read_scale
from napari_shir.viewer.panels.tools.correction_dialog import CorrectionDialog
from napari_shir.viewer.panels.tools.linked_panel import LinkedSlidePanel
from napari_shir.viewer.panels.tools.linked_slide import LinkedSlide
from napari_shir.viewer.panels.tools.measuring import Measure, Measuring, area_text, length_text
from napari_shir.viewer.panels.tools.scale_prompt import ScalePrompt
from napari_shir.viewer.panels.tools.tray import SlideTray
from napari_shir.viewer.panels.tools.units import LayerUnits

LEFT, Key = Qt.MouseButton.LeftButton, Qt.Key


def drag(measuring, *places):
    measuring.move(Pointer(places[0], 1), is_press=True)
    for place in places[1:]:
        measuring.move(Pointer(place, 1))
    measuring.release(Pointer(places[-1], 1))


def centre(desk):
    return pytest.approx(desk.models.camera.centre.place, abs=0.01)


def test_lengths_and_areas_are_written_in_the_unit_that_suits_them():
    assert list(map(length_text, (7.54, 250.2, 999.7))) == ["7.5 µm", "250 µm", "1.00 mm"]
    assert list(map(area_text, (1200, 237e3, 12.5e6))) == ["1,200 µm²", "0.237 mm²", "12.50 mm²"]


def test_a_scale_is_read_as_people_type_it():
    for typed in ("0,25", " 0.25 µm", ".25um/px", "2.5E-01", "0.25 microns per pixel", "0.25 MPP"):
        assert read_scale(typed) == 0.25
    for typed in ("", "µm", "20x", "0.25 mm", "400 µm"):
        with pytest.raises(SlideError):
            read_scale(typed)


def test_a_length_shows_as_it_is_drawn_and_stays_until_esc_or_another_slide(desk, cohort):
    measuring = desk.get(Measuring)
    measuring.toggle(Measure.LENGTH)
    measuring.move(Pointer((100, 100), 1), is_press=True)
    measuring.move(Pointer((130, 140), 1))
    assert measuring.text == "50.0 µm"
    measuring.release(Pointer((400, 500), 1))
    desk.rest_on(300, 300)
    assert (measuring.text, measuring.tool) == ("500 µm", None)
    desk.models.keys.escape()
    assert measuring.text == ""

    measuring.toggle(Measure.LENGTH)
    for place in ((0, 0), (0, 0), (0, 200)):  # a double click is one end
        drag(measuring, place)
    assert (measuring.text, measuring.tool) == ("200 µm", None)
    desk.open(cohort.table.with_name("C0.tiff"))
    assert (measuring.text, desk.models.keys.can_escape) == ("", False)


def test_an_area_is_traced_or_clicked_and_gives_way_to_drawing(desk):
    measuring = desk.get(Measuring)
    measuring.toggle(Measure.AREA)
    drag(measuring, (0, 0), (100, 100), (100, 0), (0, 100))  # it crosses itself
    assert (measuring.text, measuring.tool) == ("5,000 µm²", None)
    measuring.toggle(Measure.AREA)
    for corner in ((0, 0), (400, 0), (400, 300), (2, 2)):
        drag(measuring, corner)
    assert (measuring.text, measuring.tool) == ("0.060 mm²", None)
    measuring.toggle(Measure.AREA)
    desk.models.drawing.draw_view()
    desk.settle()
    assert measuring.tool is None


def test_a_magnification_keeps_the_tissue_under_the_mouse(desk):
    camera = desk.models.camera
    camera.zoom_on_mouse(20)
    assert centre(desk) == (448, 448)
    camera.find_mouse = lambda: (100, 500)
    pointed = camera.pointer(100, 500).place
    camera.zoom_on_mouse(40)
    assert camera.pointer(100, 500).place == pytest.approx(pointed)
    assert camera.centre.px_per_screen_px == pytest.approx(0.25)


def test_arrows_step_glide_and_stop_at_the_edge_but_leave_typing_alone(qtbot, desk, dock):
    arrows = desk.use_dock(dock).get(ArrowKeys)
    desk.get(NapariWindow).canvas = canvas = QWidget(dock)
    for widget in (canvas, field := QLineEdit(dock), listing := QListWidget(dock)):
        widget.installEventFilter(arrows)
    desk.look_at(400, 400, zoom=4)
    for widget in (field, listing, canvas):
        qtbot.keyClick(widget, Key.Key_Right)
    desk.rest()
    assert centre(desk) == (420, 400)
    canvas.setAttribute(Qt.WidgetAttribute.WA_UnderMouse)
    for widget in (field, listing):
        qtbot.keyClick(widget, Key.Key_Up, Qt.KeyboardModifier.ShiftModifier)
    assert centre(desk) == (420, 280)
    qtbot.keyPress(canvas, Key.Key_Left)
    for _ in range(40):
        desk.rest(0.125)
    qtbot.keyRelease(canvas, Key.Key_Left)
    assert centre(desk) == (0, 280)


def test_everything_follows_a_corrected_scale_and_the_reading_goes_on(desk, dock):
    desk.rest_on(300, 250)
    reading, count, asked = desk.reading, len(desk.views), len(desk.recommender.asked)
    seen, dialog = desk.models.camera.view.rect, desk.use_dock(dock).host.open(CorrectionDialog)
    for scale, stain, problem in (("400", "H&E", "not a microscope"), ("0.5", "", "Name the")):
        dialog.scale.setText(scale)
        dialog.stain.setCurrentText(stain)
        dialog.submit()
        desk.settle()
        assert dialog.isVisible()
        assert problem in dialog.problem.message.text()
    dialog.stain.setCurrentText("H&E")
    dialog.submit()
    desk.settle()
    desk.rest(2)
    assert (desk.reading, len(desk.views), desk.views[-1].magnification) == (reading, count, 40)
    assert (desk.models.camera.view.rect, desk.models.camera.view.magnification) == (seen, 40)
    assert list(desk.models.slide.layer.scale) == [0.5, 0.5]
    assert len(desk.recommender.asked) > asked
    assert desk.models.preferences.current.last_mpp == 0.5

    desk.library.history.undo()
    desk.models.library.refresh()
    desk.settle()
    assert (desk.models.slide.layer.scale[0], desk.views[-1].magnification) == (1, 20)


def test_the_last_scale_is_offered_and_no_two_layers_differ_in_units(qtbot, desk, dock, tmp_path):
    prompt, layers = desk.use_dock(dock).get(ScalePrompt), desk.viewer.layers
    desk.get(LayerUnits)
    desk.rest_on(300, 250)
    for colour, offer in (("purple", ""), ("violet", "0.25")):
        Image.new("RGB", (300, 300), colour).save(file := tmp_path / f"{colour}.png")
        data, settings, _ = slide_layer(open_slide(file))
        unscaled = desk.viewer.add_image(data, **settings)  # as File > Open does
        desk.settle()
        assert {str(layer.units[0]) for layer in layers} == {"pixel"}
        assert (prompt.field.text(), desk.reading) == (offer, None)
        qtbot.keyClicks(prompt.field, "\r" if offer else "0,25 um\r")
        desk.settle()
        assert desk.reading.slide.mpp == unscaled.scale[0] == 0.25
        assert {str(layer.units[0]) for layer in layers} == {"micrometer"}


def write_section(file, turn_deg, corner_um, mpp):
    """Three unlike pieces of tissue, turned clockwise about 300, 300 µm and then shifted."""
    shape = Image.new("L", (600, 600))
    for box in ((120, 120, 400, 260), (330, 330, 470, 470), (140, 330, 210, 400)):
        ImageDraw.Draw(shape).ellipse(box, 255)
    glass = Image.new("L", (900, 800))
    glass.paste(shape.rotate(-turn_deg), corner_um)
    mask = np.asarray(glass.resize((round(900 / mpp), round(800 / mpp))))[..., None] > 127
    tissue = np.random.default_rng(0).normal((190, 110, 170), 15, (*mask.shape[:2], 3))
    tifffile.imwrite(file, np.where(mask, tissue, 245).clip(0, 255).astype(np.uint8))
    return describe_slide(file, mpp)


@pytest.mark.parametrize("turn_deg", [0, 124])
def test_sections_are_aligned_whatever_their_place_turn_and_scale(tmp_path, turn_deg):
    own = write_section(tmp_path / "own.tiff", 0, (0, 0), 1)
    found = align(own, write_section(tmp_path / "other.tiff", turn_deg, (250, 130), 2))
    assert found.turn_deg == pytest.approx(turn_deg, abs=2)
    assert found.to_other(300 + 300j) == pytest.approx(550 + 430j, abs=15)


@pytest.fixture
def tray(desk, dock, cohort):
    """On C0, whose second slide is an immunostain at half the resolution."""
    with desk.library.catalogue.write() as db:
        db.execute("UPDATE slides SET case_id = 'C0', stain = 'CD30', mpp = 2 WHERE case_id = 'C1'")
    tray = desk.use_dock(dock).get(SlideTray)
    assert tray.slides == []
    desk.open(cohort.table.with_name("C0.tiff"))
    return tray


def test_a_blinded_reader_is_told_no_stain_and_no_file(desk, tray):
    def shown():
        parts = [*tray.findChildren(QWidget), *panel.findChildren(QWidget)]
        texts = [x.toolTip() + getattr(x, "full_text", "") for x in parts]
        return " ".join(texts + [x.text() for x in parts if isinstance(x, QLabel)])

    panel = desk.get(LinkedSlidePanel)
    assert [x.caption.full_text for x in tray.slides] == ["1 · H&E", "2 · CD30"]
    assert all(x.pixels is not None for x in tray.slides)
    desk.models.reading.set_reader("trainee", True)
    desk.settle()
    tray.slides[1].beside.click()
    desk.settle()
    assert panel.title.full_text == "Slide 2"
    assert not any(secret in shown() for secret in ("CD30", ".tiff"))
    tray.slides[1].clicked.emit()
    desk.settle()
    dialog = desk.host.open(CorrectionDialog)
    assert dialog.stain.currentText() == "not H&E"
    dialog.scale.setText("1")
    dialog.submit()
    desk.settle()
    assert (desk.reading.slide.mpp, desk.reading.slide.stain) == (1, "CD30")


def test_a_slide_beside_moves_with_the_readers_both_ways_and_can_be_adjusted(qtbot, desk, tray):
    linked, panel = desk.get(LinkedSlide), desk.get(LinkedSlidePanel)
    pane = panel.pane

    def drag_pane(right, down):
        qtbot.mousePress(pane, LEFT, pos=QPoint(10, 10))
        qtbot.mouseMove(pane, QPoint(10 + right, 10 + down))
        qtbot.mouseRelease(pane, LEFT)
        desk.settle()

    tray.slides[1].beside.click()
    desk.settle()
    panel.turn.setValue(0)
    desk.look_at(200, 200, zoom=2)
    start = pane.centre
    desk.look_at(240, 200, zoom=2)
    assert ((pane.centre - start).x(), pane.power) == pytest.approx((20, 20))
    drag_pane(0, 20)
    assert centre(desk) == (240, 190)

    panel.link.click()
    drag_pane(40, 0)
    assert centre(desk) == (240, 190)
    adjusted = pane.centre
    panel.link.click()
    panel.turn.setValue(90)
    desk.settle()
    assert pane.centre == adjusted
    drag_pane(20, 0)  # on the screen, both still move the same way
    assert centre(desk) == (230, 190)
    assert (pane.centre - adjusted).y() == pytest.approx(5)

    alignment = linked.alignment
    desk.models.keys.escape()
    desk.settle()
    assert pane.slide is None
    tray.slides[1].beside.click()
    assert linked.alignment == alignment
    desk.open(desk.library.slide(desk.library.case("N0").slide_ids[0]).path)
    assert (pane.slide, tray.slides) == (None, [])
