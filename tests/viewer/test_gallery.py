"""The gallery's rows on a desk; and its keys, the comparison and the room in a real window."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from qtpy.QtCore import QPoint, QPointF, Qt
from qtpy.QtGui import QCursor
from qtpy.QtWidgets import QApplication, QDockWidget, QFileDialog

from cohorts import CARCINOMA, NORMAL
from napari_shir.paths import ShowingKind, View
from napari_shir.viewer.canvas.napari_window import NapariWindow
from napari_shir.viewer.panels.compare.match_panel import MatchPanel
from napari_shir.viewer.panels.gallery.board import GalleryBoard
from napari_shir.viewer.panels.gallery.panel import Gallery
from napari_shir.viewer.panels.notes.reports import Reports
from napari_shir.viewer.widgets.scale_bar import bar_length_um
from napari_shir.viewer.widgets.ui import column
from napari_shir.wording import UNFAMILIAR
from windows import LEFT


def pair_up(recommender, slide_id):
    """Give each match a side on the reader's slide, and the two diagnoses in turn."""
    recommender.matches = [
        match.model_copy(
            update={
                "query_view": View(slide_id, 100 * n, 300, 200, 150),
                "labels": (NORMAL if n % 2 else CARCINOMA,),
            }
        )
        for n, match in enumerate(recommender.matches)
    ]
    return recommender.matches


def ask_again(desk):
    desk.models.recommendations.ask()
    desk.settle()


def shown_rows(board):
    return [row for row in board.rows if row.isVisible()]


@pytest.fixture
def board(desk, dock, recommender):
    pair_up(recommender, desk.reading.slide.id)
    board = desk.use_dock(dock).get(GalleryBoard)
    dock.setLayout(column(board))
    dock.move(QCursor.pos() + QPoint(20, 20))  # not under the mouse
    dock.resize(740, 700)
    dock.show()
    ask_again(desk)
    return board


def test_each_contender_has_a_row_with_its_share_and_look_alikes_have_the_last(
    desk, board, recommender, monkeypatch
):
    first, second, third, fourth = recommender.matches
    other = fourth.model_copy(update={"case_id": "other", "labels": ("Adenoma",)})
    result = desk.answer.result.model_copy(update={"look_alikes": [other]})
    monkeypatch.setattr(recommender, "recommend", lambda *_, **__: result)
    logged = []
    monkeypatch.setattr(desk.models.recommendations, "log_shown", lambda *x: logged.append(x))
    ask_again(desk)
    assert [(row.title.full_text, row.amount.text(), row.match) for row in board.rows] == [
        (CARCINOMA, "80% · 2 of 4 nearest cases", first),
        (NORMAL, "20% · 2 of 4 nearest cases", second),
        ("Looks alike, but has another diagnosis", "1 case", other),
    ]
    assert [row.labels.isVisible() for row in board.rows] == [False, False, True]
    assert board.rows[0].resemblance.full_text == "Very alike"
    order = (first, third, second, fourth, other)
    assert logged == [(ShowingKind.MATCHES, order, tuple(result.differential))]

    board.rows[0].cases[1].clicked.emit()
    board.rows[0].enterEvent(None)
    assert (board.rows[0].match, desk.models.open_match.pointed) == (third, third.query_view)
    board.rows[0].theirs.clicked.emit()
    assert desk.models.open_match.match == third


def test_a_pair_is_large_grows_and_has_one_scale_although_the_slides_differ(
    desk, dock, board, monkeypatch
):
    row, slide_of = board.rows[0], desk.library.slide
    assert (row.mine.side.image.width(), row.mine.side.image.height()) == (row.mine.width(), 300)
    assert row.mine.width() >= 300 and not board.scroll_area.horizontalScrollBar().isVisible()

    monkeypatch.setattr(desk.library, "slide", lambda key: replace(slide_of(key), mpp=2.0))
    dock.resize(1200, 1000)
    desk.wait_until(lambda: QApplication.processEvents() or row.mine.side.image.width() > 450)
    desk.settle()
    mine, theirs = row.mine.side, row.theirs.side
    assert mine.image.height() > 350
    assert mine.field.um_per_px == theirs.field.um_per_px
    assert theirs.field.to_picture.m11() == pytest.approx(2 * mine.field.to_picture.m11())
    assert theirs.field.to_picture.map(QPointF(100, 225)).x() == pytest.approx(0, abs=15)
    pixels = desk.reading.slide.open().levels[0][365:385, 90:110].compute()
    side = round(20 * mine.field.to_picture.m11())
    middle = mine.image.rect().center() - QPoint(side // 2, side // 2)
    places = [middle + QPoint(x, y) for x in range(side) for y in range(side)]
    colours = [mine.image.pixelColor(place).getRgb()[:3] for place in places]
    assert np.allclose(np.mean(colours, 0), pixels.mean((0, 1)), atol=5)


def test_rows_hold_still_under_the_mouse_except_after_the_readers_own_mark(
    desk, board, recommender
):
    first, _, third, _ = recommender.matches
    board.setAttribute(Qt.WidgetAttribute.WA_UnderMouse)
    recommender.matches = recommender.matches[::-1]
    ask_again(desk)
    assert (board.rows[0].match, board.newer.isVisible()) == (first, True)
    board.newer.click()
    assert (board.rows[0].match, board.newer.isVisible()) == (third, False)

    board.rows[0].unlike.click()
    desk.settle()
    assert board.rows[0].group.matches == (first,)
    board.undo.click()
    desk.settle()
    assert (board.rows[0].group.matches, board.undo.isVisible()) == ((third, first), False)


def test_regions_and_unfamiliar_tissue_are_ranked_and_offer_no_differential(
    desk, board, recommender
):
    recommender.unfamiliar = True
    ask_again(desk)
    assert board.note.message.text() == UNFAMILIAR
    assert [row.match for row in shown_rows(board)] == recommender.matches

    recommender.matches = [x.model_copy(update={"query_view": None}) for x in recommender.matches]
    desk.models.regions.search(region := View(desk.reading.slide.id, 10, 20, 300, 200))
    desk.settle()
    assert (board.title.full_text, board.rows[0].amount.text()) == (
        "Similar regions",
        "match 1 of 4",
    )
    assert [row.match for row in shown_rows(board)] == recommender.matches[::-1]
    assert board.rows[0].mine.side.matched == region.rect


def test_a_match_with_no_slide_or_a_lost_one_says_so_and_no_answer_leaves_nothing(
    desk, board, recommender
):
    first, second = recommender.matches[:2]
    desk.library.reports.set_text(first.case_id, "Crowded glands.")
    by_report = {"view": None, "query_view": None, "resemblance": None, "sides": ("report",)}
    recommender.matches = [
        first.model_copy(update={**by_report, "has_report": True, "passage": "Crowded " * 60}),
        second.model_copy(update={"view": View(9999, 0, 0, 10, 10)}),
    ]
    ask_again(desk)
    top, lost = board.rows
    assert (top.theirs.stand_in, top.tick.isEnabled()) == ("This case has no slide", False)
    assert top.resemblance.full_text == "By report" and "“Crowded" in top.summary.full_text
    QApplication.processEvents()
    assert top.summary.text().endswith("…") and 3 < len(top.summary.text().split()) < 60
    assert lost.mine.side and lost.theirs.stand_in == "This slide cannot be read."
    opened = []
    desk.get(Reports).opened.connect(lambda report: opened.append(report.case.case_id))
    top.theirs.clicked.emit()
    desk.wait_until(lambda: opened == [first.case_id])

    lost.tick.click()
    desk.models.slide.close()
    desk.settle()
    assert not (shown_rows(board) or board.ticked or lost.mine.side)
    assert board.note.message.text().startswith("Open a slide")


def test_at_most_four_cases_are_open_and_stepping_passes_over_them(desk, recommender):
    compared, (a, b, c, d) = desk.models.open_match, recommender.matches
    e, no_slide = a.model_copy(update={"case_id": "e"}), a.model_copy(update={"view": None})
    compared.offer([no_slide, a, b, c, d, e])
    compared.step(1)
    compared.step(-1)
    assert compared.matches == (a,)
    for match in (b, c, d, a, e):
        compared.add(match)
    assert (compared.matches, compared.match) == ((e, b, c, d), e)
    compared.step(-1)
    assert compared.matches == (a, b, c, d)
    compared.remove(a)
    assert (compared.matches, compared.match) == ((b, c, d), d)


def test_a_scale_bar_has_a_round_length():
    assert [bar_length_um(x) for x in (0.7, 19, 20, 99, 100, 7000)] == [0.5, 10, 20, 50, 100, 5000]


def test_keys_lead_through_the_gallery_and_a_comparison_and_back_to_where_i_was(
    scripted_window, recommender, tmp_path
):
    window, models = scripted_window, scripted_window.models
    gallery, panel = window.get(Gallery), window.get(MatchPanel)
    first, second, third, fourth = pair_up(recommender, window.reading.slide.id)
    camera = window.viewer.scene.camera
    QCursor.setPos(window.dock.mapToGlobal(QPoint(5, 5)))
    ask_again(window)
    before, width = (*camera.center, camera.zoom), window.canvas.width()

    def press(key):
        if key == Qt.Key.Key_Escape:  # a bare X server activates no window, so no shortcut fires
            models.keys.escape()
        else:
            window.qtbot.keyClick(window.canvas, key)
        window.settle()

    press(Qt.Key.Key_G)
    assert gallery.isVisible() and window.canvas.width() > 200
    assert models.camera.view.rect == window.reading.slide.bounds
    for key, match in zip("NNNP", (first, third, second, third), strict=True):
        press(getattr(Qt.Key, f"Key_{key}"))
        assert (panel.current.match, gallery.isVisible()) == (match, False)
    press(Qt.Key.Key_Escape)
    rows = gallery.board.rows
    assert (gallery.isVisible(), panel.isVisible(), rows[0].match) == (True, False, third)

    for position in (0, 1):
        for row in rows:
            window.click(row.cases[position])
            row.tick.click()
    window.click(gallery.board.compare)
    window.wait_until(lambda: len(panel.panes) == 4 and all(x.shown for x in panel.panes))
    window.click(panel.panes[1].remove)
    window.click(panel.panes[2].heading)
    window.settle()
    assert [x.match for x in panel.panes] == [first, third, fourth]
    assert models.camera.view.rect.intersection(fourth.query_view.rect) == fourth.query_view.rect
    power = pytest.approx(models.camera.view.magnification)
    assert [x.pane.power for x in panel.panes] == [power] * 3
    dragged, drags = panel.panes[0].pane, []
    dragged.panned.connect(lambda: drags.append(dragged.centre))
    window.qtbot.mousePress(dragged, LEFT, pos=QPoint(90, 90))
    window.qtbot.mouseMove(dragged, QPoint(60, 90))
    window.qtbot.mouseRelease(dragged, LEFT, pos=QPoint(60, 90))
    assert drags[-1].x() > panel.panes[1].pane.centre.x() == 200

    parts = panel.snapshot_parts()
    cases = [models.library.library.case(x.case_id) for x in (first, third, fourth)]
    captions = [f"Match: {case.labels[0]}" for case in cases]
    assert [part.caption for part in parts] == ["My slide", *captions]
    assert parts[0].field.centre == pytest.approx((400, 375), abs=1)
    assert [10 / part.field.um_per_px for part in parts] == [pytest.approx(dragged.power, 1e-3)] * 4
    panel.save.trigger()
    dialog = window.dock.window().findChild(QFileDialog)
    assert dialog.selectedFiles()[0].endswith("/comparison.png")
    dialog.fileSelected.emit(str(tmp_path / "talk.png"))
    dialog.reject()
    panel.copy.trigger()
    window.settle()
    with Image.open(tmp_path / "talk.png") as saved:
        assert set(saved.info) <= {"dpi"} and saved.width > 4 * dragged.width()
        assert QApplication.clipboard().image().width() == saved.width
    QApplication.clipboard().clear()

    QCursor.setPos(window.dock.mapToGlobal(QPoint(5, 5)))
    press(Qt.Key.Key_Escape)
    press(Qt.Key.Key_Escape)
    window.rest()
    assert not (gallery.isVisible() or panel.isVisible() or models.keys.can_escape)
    assert np.allclose((*camera.center, camera.zoom), before)
    assert (window.canvas.width(), len(window.views)) == (width, 1)

    press(Qt.Key.Key_G)
    models.slide.open_listed(first.view.slide_id)
    window.wait_until(lambda: (r := window.reading) and r.slide.id == first.view.slide_id)
    window.wait_for_views(1)  # the next slide has all the room
    assert not gallery.isVisible()
    assert camera.zoom * window.reading.slide.height > 0.9 * window.canvas.height()

    models.reading.set_reader("trainee", blinded=True)
    window.wait_until(lambda: window.reading and window.reading.blinded)
    press(Qt.Key.Key_G)
    press(Qt.Key.Key_N)
    assert not (gallery.isVisible() or panel.isVisible())
    assert window.notice.text == Gallery.refusal


def test_in_plain_napari_the_first_slide_takes_the_layer_panels_room_until_the_dock_closes(
    qtbot, display, cohort
):
    import napari

    viewer = napari.Viewer()
    dock = viewer.window.add_plugin_dock_widget("napari-shir", "Similar cases")[1]
    try:
        window, room, slide = dock.window(), dock.host.get(NapariWindow), dock.models.slide
        layers = window.findChild(QDockWidget, "layer list")

        def open_slide(path):
            slide.open(path)
            qtbot.waitUntil(lambda: slide.path == path, timeout=300_000)

        qtbot.waitUntil(lambda: room.canvas is not None, timeout=300_000)
        assert layers.isVisible()
        open_slide(cohort.unseen)
        assert not (layers.isVisible() or room.are_layer_panels_shown)
        tomorrow = window.saveState()  # as napari does when it closes
        assert not layers.isVisible()
        window.restoreState(tomorrow)
        assert layers.isVisible() and room.are_layer_panels_shown

        open_slide(cohort.table.with_name("N0.tiff"))
        assert layers.isVisible()
        room.toggle_layer_panels()
        assert not layers.isVisible()
        dock.shut_down()
        assert layers.isVisible()
    finally:
        dock.shut_down()
        viewer.close()
