"""From an empty dock to an export, by the widgets alone, with the real server and training."""

from qtpy.QtCore import Qt

from cohorts import CARCINOMA, shir
from napari_shir.library import Library
from napari_shir.paths import Mark
from napari_shir.viewer.panels.cases.page import CasesPage
from napari_shir.viewer.panels.exchange.export_window import ExportWindow
from napari_shir.viewer.panels.finish import FinishDialog
from napari_shir.viewer.panels.first_run.import_window import CaseImportWindow
from napari_shir.viewer.panels.first_run.welcome import Welcome
from napari_shir.viewer.panels.library_bar import LibraryBar
from napari_shir.viewer.panels.matches.page import MatchesPage
from napari_shir.viewer.panels.path import PathPage
from napari_shir.viewer.panels.record_bar import RecordBar
from napari_shir.viewer.panels.training.window import TrainingWindow
from readings import places, readings
from windows import LEFT


def described(library):
    """The one reading, in terms that hold in any library."""
    (path,) = readings(library)
    labels = library.case(path.case_id).labels
    return path.diagnosis, labels, [path.marks.get(v) for v in path.views], places(library, path)


def click_row(window, view, row):
    centre = view.visualRect(view.model().index(row, 0)).center()
    window.qtbot.mouseClick(view.viewport(), LEFT, pos=centre)


def import_table(window, table, root):
    window.click(window.get(Welcome).import_cases)
    form = window.get(CaseImportWindow)
    form.library.line.setText(str(root))
    form.source.line.setText(str(table))
    window.qtbot.keyClick(form.source.line, Qt.Key.Key_Return)
    window.click(form.start)
    window.wait_until(window.dock.tabs.isVisible)


def read_case(window, case_id, diagnosis):
    dock, qtbot, cases = window.dock, window.qtbot, window.get(CasesPage)
    dock.tabs.setCurrentIndex(2)
    qtbot.keyClicks(cases.search, case_id)
    window.wait_until(lambda: cases.table.model().rowCount() == 1)
    window.click(cases.open)
    window.wait_until(lambda: (r := window.reading) and r.slide.case_id == case_id)
    window.wait_for_views(1)
    qtbot.keyClick(window.canvas, Qt.Key.Key_5)
    window.wait_for_views(2)
    card = window.get(MatchesPage).results.list.cards[0]
    window.click(card.like)
    dock.tabs.setCurrentIndex(1)
    window.click(window.get(PathPage).star)
    window.click(window.get(RecordBar).finish)
    dialog = dock.findChild(FinishDialog)
    click_row(window, dialog.diagnosis.list, window.reading.labels.index(diagnosis))
    qtbot.keyClick(dialog.diagnosis.typed, Qt.Key.Key_Return)
    window.wait_until(lambda: "finished" in window.get(RecordBar).hint.full_text)


def test_a_day_without_a_terminal_gives_an_export_that_trains_elsewhere(
    open_window, cohort, tmp_path
):
    window = open_window(size_px=(1366, 768))
    import_table(window, cohort.table, tmp_path / "archive")
    read_case(window, "C3", CARCINOMA)

    window.choose("Train…")
    page = window.get(TrainingWindow).train
    page.form.recipe.native.setCurrentText("Quick")
    window.click(page.start)
    window.wait_until(lambda: "in use" in page.outcome.message.text())
    window.click(window.get(TrainingWindow).close_button)
    window.wait_until(lambda: window.get(LibraryBar).state.full_text.endswith("· trained"))

    window.choose("Export routes…")
    form = window.get(ExportWindow)
    window.qtbot.keyClicks(form.target.line_edit.native, str(export := tmp_path / "paths.json"))
    window.click(form.go)
    window.wait_until(export.exists)
    assert "C3" not in export.read_text().split('"')

    shir("paths", "import", tmp_path / "new", export, "--slides", cohort.table.parent)
    reading = described(Library(tmp_path / "archive"))
    assert described(Library(tmp_path / "new")) == reading
    assert reading[:3] == ((CARCINOMA,), (CARCINOMA,), [None, Mark(starred=True)])
    assert "12 cases" in shir("train", tmp_path / "new", "--recipe", "quick").stdout
