"""The notes' box, the filter and the organ and the Report tab, mostly without napari's window."""

import pytest
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QWidget

from cohorts import CARCINOMA, NORMAL
from napari_shir import Library
from napari_shir.viewer.panels.notes.filter_dialog import FilterDialog
from napari_shir.viewer.panels.notes.footer import Footer
from napari_shir.viewer.panels.notes.organs import OrganChoice
from napari_shir.viewer.panels.notes.panel import NotesPanel
from napari_shir.viewer.panels.notes.report_page import ReportPage
from napari_shir.viewer.panels.notes.reports import Reports
from napari_shir.viewer.panels.notes.summaries import ReportSummaries
from reporting import FILLER

LEFT, CONTROL = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.ControlModifier
REPORT = "🔬 <b>Prostate</b> &amp; nodes.\nNo perineural invasion."
LUNG = "LUNG, LOBECTOMY: ADENOCARCINOMA, GRADE II. No perineural invasion. pT2"


class KeyLogger(QWidget):
    """Stands for napari's dock, which hands the viewer every key that reaches it."""

    def __init__(self):
        super().__init__()
        self.keys = []

    def keyPressEvent(self, event):
        self.keys.append(event.key())

    keyReleaseEvent = keyPressEvent


@pytest.fixture
def desk(qtbot, display, open_desk, untrained_library, recommender, cohort):
    """On the slide of the case N0."""
    qtbot.addWidget(dock := KeyLogger())
    desk = open_desk(untrained_library, recommender).use_dock(dock)
    for part in (NotesPanel, Footer, ReportPage):
        desk.get(part)
    desk.open(cohort.table.parent / "N0.tiff")
    yield desk
    desk.close()


def open_own_report(desk):
    desk.get(ReportPage).present()
    desk.settle()
    return desk.get(ReportPage).view


def write_reports(desk, texts):
    for case_id, text in texts.items():
        desk.library.reports.set_text(case_id, text)
    desk.models.library.refresh()
    desk.settle()


def marked(view):
    return [mark.cursor.selectedText() for mark in view.box.extraSelections()]


def test_typing_reaches_neither_napari_nor_the_next_patient(qtbot, desk, cohort):
    box, query = desk.get(NotesPanel).box, desk.models.query
    assert desk.get(NotesPanel).isHidden()
    desk.get(Footer).open_notes.trigger()
    assert query.is_box_open
    qtbot.keyClicks(box, "h 2")
    qtbot.keyClick(box, Qt.Key.Key_G, CONTROL)
    assert (query.text, desk.host.dock.keys) == ("h 2", [])
    desk.open(cohort.unseen)
    box.undo()
    assert (box.toPlainText(), query.text) == ("", "")


def test_the_slider_shows_only_with_both_sides(desk):
    notes = desk.get(NotesPanel)
    notes.present()
    desk.settle()
    assert (notes.isHidden(), notes.balance.isHidden()) == (False, True)
    notes.box.setPlainText("glands")
    desk.rest_on(300, 250)
    notes.slider.setValue(70)
    desk.settle()
    assert not notes.balance.isHidden()
    assert desk.answer.options.text_weight == 0.7
    notes.auto.click()
    desk.settle()
    assert desk.answer.options.text_weight is None


def test_a_filter_stays_in_sight_until_it_is_cleared(qtbot, desk):
    desk.get(Footer).filter.click()
    desk.settle()
    notes, values = desk.get(NotesPanel), desk.get(FilterDialog).values
    for item in (values.item(0), values.item(1)):
        qtbot.mouseClick(values.viewport(), LEFT, pos=values.visualItemRect(item).center())
    desk.settle()
    assert not notes.isHidden()
    assert all(name in notes.filter.message.text() for name in (CARCINOMA, NORMAL))
    notes.clear_filter.click()
    desk.settle()
    assert (notes.isHidden(), values.selectedItems()) == (True, [])


def test_the_foot_shows_the_notes_and_grows_to_the_editor(qtbot, desk):
    footer, notes = desk.get(Footer), desk.get(NotesPanel)
    assert (footer.notes_line.full_text, footer.opener.isHidden()) == ("Search by notes…", True)
    assert footer.sizeHint().height() <= 50
    footer.notes.clicked.emit()
    qtbot.keyClicks(notes.box, "glands")
    qtbot.keyClick(notes.box, Qt.Key.Key_Escape)
    desk.settle()
    assert (notes.isHidden(), footer.notes_line.full_text) == (True, "Notes: glands")
    desk.models.reading.set_reader(desk.reading.reader, blinded=True)
    desk.settle()
    assert "glands" not in footer.notes_line.full_text
    assert (footer.isHidden(), footer.notes.isEnabled()) == (False, False)


def test_one_click_narrows_to_an_organ_and_says_what_is_left_out(desk, recommender):
    footer, notes, query = desk.get(Footer), desk.get(NotesPanel), desk.models.query
    leader = recommender.matches[0].case_id
    write_reports(desk, {leader: "Lung: Adenocarcinoma.", "C0": "Skin: Naevus."})
    desk.rest_on(300, 250)
    assert (footer.organ.text(), footer.organ.isChecked()) == ("Keep to lung", False)
    write_reports(desk, {"N0": "Skin: Scar."})
    footer.organ.click()
    desk.settle()
    assert desk.answer.options.where == {"organ": "skin"}
    assert notes.unknown.message.text() == "9 cases of unknown organ left out"
    notes.switch_unknown.click()
    footer.opener.click()
    entries = {entry.text(): entry for entry in footer.menu.actions()}
    assert [*entries][:3] == ["All organs", "Lung (1)", "Skin (2)"]
    entries["Lung (1)"].trigger()
    footer.menu.close()
    desk.settle()
    assert (query.where, footer.organ.text()) == ({"organ": ("lung", "not stated")}, "Lung only")
    footer.organ.click()
    desk.settle()
    assert (query.where, notes.isHidden()) == ({}, True)
    desk.models.reading.set_reader(desk.reading.reader, blinded=True)
    desk.settle()
    assert (footer.organ.text(), footer.menu.actions()) == ("", [])
    assert desk.get(OrganChoice).archive.counts == {}


def test_a_summary_follows_edits_blinding_and_the_library(desk, tmp_path):
    summaries = desk.get(ReportSummaries)

    def summary():
        summaries.get("C0")
        desk.settle()
        return summaries.get("C0")

    assert summary() == ""
    write_reports(desk, {"C0": LUNG})
    assert summary() == "Adenocarcinoma · grade 2 · pT2 · no perineural invasion"
    desk.get(Reports).correct("C0", "grade", "3")
    desk.settle()
    assert summary().startswith("Adenocarcinoma · grade 3")
    desk.models.reading.set_reader(desk.reading.reader, blinded=True)
    assert summary() == ""
    desk.models.reading.set_reader(desk.reading.reader, blinded=False)
    desk.models.library.use(Library(tmp_path / "other"), desk.recommender)
    assert (summaries.get("C0"), summary()) == ("", "")


def test_a_pasted_report_shows_its_words_and_takes_corrections(qtbot, desk):
    view = open_own_report(desk)
    view.save.click()
    desk.settle()
    assert "empty" in view.problem.message.text()
    view.box.insertPlainText(REPORT)
    view.save.click()
    desk.settle()
    assert (view.box.toPlainText(), view.box.isReadOnly()) == (REPORT, True)
    assert marked(view) == ["No perineural invasion"]
    rows = view.categories.rows
    nerves = rows["perineural_invasion"]
    assert (nerves.value.currentText(), rows["pT"].value.currentText()) == ("absent", "not stated")
    assert (nerves.isHidden(), rows["pT"].isHidden()) == (False, True)
    view.categories.unstated.click()
    assert not rows["gleason_score"].isHidden()

    qtbot.keyClick(nerves.value, Qt.Key.Key_Down)
    desk.settle()
    assert (nerves.found.value, nerves.source.full_text) == ("present", "Corrected; was absent.")
    nerves.withdraw.click()
    desk.settle()
    assert (nerves.value.currentText(), nerves.withdraw.isVisibleTo(view)) == ("absent", False)


def test_another_patients_report_opens_at_its_diagnosis_and_goes_with_the_slide(
    qtbot, desk, cohort
):
    write_reports(desk, {"C0": f"{FILLER * 20}{LUNG}\n{FILLER * 20}"})
    page, lefts = desk.get(ReportPage), []
    page.left.connect(lambda: lefts.append(page.view))
    page.resize(324, 420)
    desk.host.dock.show()
    desk.get(Reports).open("C0")
    desk.settle()
    view = page.view
    assert (page.whose.full_text, view.edit.isHidden()) == ("Another patient's report", True)
    assert marked(view)[-1] == "ADENOCARCINOMA, GRADE II"
    assert not [key for key in view.categories.rows if key.startswith(("gleason", "seminal"))]
    diagnosis = view.box.extraSelections()[-1].cursor
    qtbot.waitUntil(lambda: 0 < view.box.cursorRect(diagnosis).top() < view.box.height() / 2)
    desk.models.keys.escape()
    assert (len(lefts), page.view, desk.models.keys.can_escape) == (1, None, False)
    assert open_own_report(desk).case_id == "N0"
    assert page.whose.full_text == "This case's report"

    desk.get(Reports).open("C0")
    desk.settle()
    desk.open(cohort.unseen)
    assert (len(lefts), page.view, page.case.full_text) == (2, None, "")


def test_a_draft_report_closes_with_its_slide_and_comes_back_with_its_case(desk, cohort):
    page = desk.get(ReportPage)
    open_own_report(desk).box.insertPlainText(REPORT)
    desk.open(cohort.unseen)
    assert (page.view, "draft is kept" in desk.notice.text) == (None, True)
    desk.open(cohort.table.parent / "N0.tiff")
    assert (page.view.box.toPlainText(), page.view.has_draft) == (REPORT, True)
    desk.get(Reports).open("C0")
    desk.settle()
    page.leave()
    view = open_own_report(desk)
    write_reports(desk, {"N0": "A colleague's report."})
    assert view.box.toPlainText() == REPORT
    view.save.click()
    page.leave()
    desk.get(Reports).open("C0")
    desk.settle()
    assert desk.library.reports.text("N0") == REPORT
    page.leave()
    assert not open_own_report(desk).has_draft


def test_blinding_closes_a_report_and_keeps_its_draft(desk):
    open_own_report(desk).box.insertPlainText(REPORT)
    page, reader = desk.get(ReportPage), desk.reading.reader
    desk.models.reading.set_reader(reader, blinded=True)
    desk.get(Reports).open("N0")
    desk.settle()
    assert (page.view, page.isHidden(), page.case.full_text, desk.notice) == (None, True, "", None)
    assert not desk.host.allows(page)
    desk.models.reading.set_reader(reader, blinded=False)
    desk.settle()
    assert open_own_report(desk).box.toPlainText() == REPORT


def test_a_draft_report_outlasts_the_dock(desk, dock, open_desk, recommender, cohort):
    open_own_report(desk).box.insertPlainText(REPORT)
    desk.close()
    later = open_desk(desk.library, recommender).use_dock(dock)
    later.open(cohort.table.parent / "N0.tiff")
    assert open_own_report(later).box.toPlainText() == REPORT
    later.close()


def test_the_report_tab_returns_to_the_tab_before_and_is_hidden_from_a_blinded_reader(
    scripted_window,
):
    window, tabs = scripted_window, scripted_window.dock.tabs
    titles = [tabs.tabText(position) for position in range(tabs.count())]
    assert tabs.sizeHint().width() <= 324
    tabs.setCurrentIndex(titles.index("Cases"))
    window.get(Reports).open("C0")
    window.wait_until(lambda: titles[tabs.currentIndex()] == "Report")
    window.click(window.get(ReportPage).back)
    assert titles[tabs.currentIndex()] == "Cases"
    window.get(Reports).open("C0")
    window.wait_until(lambda: window.get(ReportPage).isVisible())
    window.models.reading.set_reader("trainee", blinded=True)
    window.wait_until(lambda: not tabs.isTabVisible(titles.index("Report")))
    assert (window.get(ReportPage).isVisible(), window.get(ReportPage).view) == (False, None)
