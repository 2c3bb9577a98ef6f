"""A blinded reading, in a real window."""

from qtpy.QtWidgets import (
    QAbstractButton,
    QAbstractItemView,
    QComboBox,
    QLabel,
    QLineEdit,
    QPlainTextEdit,
    QWidget,
)

from cohorts import CARCINOMA, NORMAL
from napari_shir.library.paths import Conclusion
from napari_shir.paths import Origin, Purpose
from napari_shir.paths.journal import ShowingKind
from napari_shir.viewer.blinding import blinded_notes
from napari_shir.viewer.panels.finish import FinishDialog
from napari_shir.viewer.widgets.basics import Line


def words_on_screen(window):
    """Of napari's window and all that hangs from it, on each of the dock's pages."""
    words = [layer.name for layer in window.viewer.layers]
    for page in range(window.dock.tabs.count()):
        window.dock.tabs.setCurrentIndex(page)
        window.wait_until(lambda: not window.models.loop.is_busy)
        for widget in filter(QWidget.isVisible, window.dock.window().findChildren(QWidget)):
            words += [widget.toolTip(), widget.windowTitle()]
            if isinstance(widget, QLabel | QAbstractButton | QLineEdit):
                words.append(widget.full_text if isinstance(widget, Line) else widget.text())
            elif isinstance(widget, QPlainTextEdit):
                words.append(widget.toPlainText())
            elif isinstance(widget, QComboBox):
                words.append(widget.currentText())
            elif isinstance(widget, QAbstractItemView):
                model, roles = widget.model(), range(4)  # text to tooltip
                cells = [model.index(row, 0) for row in range(model.rowCount())]
                words += [
                    str(item) for c in cells for r in roles if isinstance(item := c.data(r), str)
                ]
    window.dock.tabs.setCurrentIndex(0)
    return "\n".join(words)


def test_nothing_is_disclosed_until_the_diagnosis_is_saved(
    open_window, untrained_library, recommender, cohort
):
    library = untrained_library
    library.reports.set_text("C3", "Invasive tumour")
    window = open_window(library, recommender)
    dock, models = window.dock, window.models
    dock.cases.worklist.set_search("C3")
    form = dock.edit_reader()
    form.name.value, form.blinded.value = "trainee", True
    form.accept()
    window.drop(cohort.table.parent / "C3.tiff")
    window.wait_for_views(1)

    blind = words_on_screen(window)
    assert [x for x in (CARCINOMA, NORMAL, "C3", ".tiff", "Invasive") if x in blind] == []
    assert len(window.viewer.layers) == 1
    assert recommender.asked == []

    window.click(dock.record_bar.finish)
    dialog = dock.findChild(FinishDialog)
    assert not dialog.to_archive.isVisible()
    dialog.submit()
    assert dialog.problem.isVisible()
    dialog.diagnosis.typed.setText(NORMAL)
    dialog.submit()
    window.wait_until(dock.matches.results.list.cards[0].isVisible)
    assert dock.matches.answer.message.text() == f"You said: {NORMAL}\nThe case has: {CARCINOMA}"
    assert "C3.tiff" in words_on_screen(window)

    window.viewer.open(cohort.table.parent / "N0.tiff", plugin="napari-shir")
    window.wait_until(
        lambda: models.reading.reading and models.reading.reading.slide.case_id == "N0"
    )
    window.wait_until(lambda: not models.camera.names_its_file and models.reading.reading)
    assert [x for x in (CARCINOMA, NORMAL, "N0", ".tiff") if x in words_on_screen(window)] == []
    path = next(path for path in library.paths.all() if path.origin is Origin.RECORDED)
    assert (path.reader, path.blinded, path.purpose) == ("trainee", True, Purpose.TEACHING)
    (showing,) = library.journal.of(path.id).showings
    assert (showing.kind, showing.view_count) == (ShowingKind.MATCHES, 1)
    assert [m.case_id for m in showing.matches] == [m.case_id for m in recommender.matches]
    assert showing.at > path.finished_at
    assert library.case("C3").labels == (CARCINOMA,)


def test_a_reading_that_was_unblinded_for_a_moment_is_not_a_blinded_one(desk):
    desk.models.reading.set_reader("trainee", blinded=True)
    desk.settle()
    desk.rest_on(300, 250)
    assert desk.library.paths.all()[-1].blinded
    for blinded in (False, True):
        desk.models.reading.set_reader("trainee", blinded)
        desk.settle()
    assert not desk.library.paths.all()[-1].blinded
    assert desk.answer is None


def test_a_fault_does_not_name_the_file(desk, tmp_path):
    desk.models.reading.set_reader("trainee", blinded=True)
    (tmp_path / "carcinoma.svs").write_text("not a slide")
    desk.open(tmp_path / "carcinoma.svs")
    assert desk.notice.error
    assert "carcinoma" not in desk.notice.text


def test_matches_leave_out_the_cases_that_a_study_has_yet_to_ask(
    open_window, untrained_library, recommender
):
    window = open_window(untrained_library, recommender)
    dock, models, cards = window.dock, window.models, window.dock.matches.results.list
    worklist = dock.cases.worklist
    worklist.set_search(CARCINOMA)
    models.reading.set_reader("trainee", blinded=True)
    window.wait_until(lambda: worklist.rows)
    worklist.open(worklist.row_of("C4"))
    window.wait_for_views(1)
    models.reading.finish(Conclusion((NORMAL,)), lambda error: None)
    window.wait_until(lambda: cards.cards[0].isVisible() and not models.loop.is_busy)
    assert [match.case_id for match in cards.matches] == ["C4", "N0", "N1"]  # not C5
    models.reading.set_reader("trainee", blinded=False)
    window.wait_until(lambda: len(cards.matches) == 4)


def test_a_diagnosis_gives_away_no_case_that_is_still_to_be_read(
    open_window, untrained_library, cohort
):
    library, unread = untrained_library, ["C0", "C1", "C3", "N1", "N3", "N5"]  # C0 is C1's patient
    for case in library.cases():
        is_unread = case.case_id in unread
        library.reports.set_text(case.case_id, f"Crowded glands. {'Zebra' * is_unread}")
        if is_unread:
            library.set_case_labels(case.case_id, ["Zebra"])
    window = open_window(library)
    dock, models, page = window.dock, window.models, window.dock.matches

    def assert_no_marker():
        words = words_on_screen(window)
        assert [x for x in ("Zebra", *unread) if x in words] == []

    def shown(cards):
        window.wait_until(lambda: cards.matches and not models.loop.is_busy)
        return {match.case_id for match in cards.matches}

    # Before blinding: a hidden layer that names its file, a pin, and a log of what was shown.
    for name in ("N3", "C5"):
        window.viewer.open(cohort.table.with_name(f"{name}.tiff"), plugin="napari-shir")
    window.wait_until(lambda: models.reading.reading and page.results.list.matches)
    pinned = next(m for m in page.results.list.matches if m.case_id in unread)
    models.reading.judge(pinned, pinned=True)
    dock.cases.worklist.set_search("site=B")
    models.reading.set_reader(models.preferences.current.reader, blinded=True)
    window.wait_until(lambda: not models.camera.names_its_file and not models.loop.is_busy)
    models.reading.finish(Conclusion((NORMAL,), Purpose.TEACHING), lambda error: None)

    rest = {"C2", "C4", "N0", "N2", "N4"}
    assert shown(page.results.list) == rest
    assert {d.label: d.count for d in page.results.diagnoses} == {CARCINOMA: 2, NORMAL: 3}
    assert_no_marker()
    dock.text.open_notes.trigger()
    dock.text.notes.box.setPlainText("glands")
    window.wait_until(lambda: models.recommendations.answer.text)
    assert shown(page.results.list) == rest
    page.search_view.trigger()
    assert shown(page.regions.list) == rest
    dock.text.open_filter.trigger()
    dock.replay.open()
    window.wait_until(lambda: dock.replay.window and dock.text.filter_dialog.isVisible())
    assert_no_marker()
    chart = repr(vars(dock.replay.window.player.chart))
    assert (NORMAL in chart, "Zebra" in chart) == (True, False)

    # With no search, every case is still to be read.
    models.reading.set_reader("trainee", blinded=False)
    dock.cases.worklist.set_search("")
    models.reading.set_reader("trainee", blinded=True)
    window.wait_until(lambda: models.reading.reading and models.reading.reading.views)
    models.reading.finish(Conclusion((NORMAL,), Purpose.TEACHING), lambda error: None)
    window.wait_until(lambda: models.recommendations.answer and not models.loop.is_busy)
    assert (page.results.list.matches, page.results.diagnoses) == ((), [])
    assert "There is no case to compare with yet" in page.no_matches.message.text()
    assert_no_marker()


def test_note_that_names_a_slide_is_withheld():
    notes = blinded_notes(["melanoma.svs is not H&E; only H&E is compared."])
    assert "melanoma" not in " ".join(notes)
