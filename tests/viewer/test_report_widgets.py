"""The notes' box, the filter, report cards and the report's window, without napari's window."""

from types import SimpleNamespace

import pytest
from napari_shir.viewer.text_section import TextSection
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QLabel, QWidget

from cohorts import CARCINOMA, NORMAL
from napari_shir.api import Match
from napari_shir.viewer.panels.finish import FinishDialog
from napari_shir.viewer.panels.matches.cards import CardList

pytestmark = pytest.mark.usefixtures("display")

LEFT, CONTROL = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.ControlModifier
MARKUP = "<b>pT1</b> &amp; <img src=x>"
REPORT = "🔬 <b>Prostate</b> &amp; nodes.\nNo perineural invasion."


class Host(QWidget):
    """Stands for napari's dock, which hands the viewer every key that reaches it."""

    def __init__(self):
        super().__init__()
        self.keys = []

    def keyPressEvent(self, event):
        self.keys.append(event.key())

    keyReleaseEvent = keyPressEvent


@pytest.fixture
def section(qtbot, open_desk, untrained_library, recommender, cohort):
    desk = open_desk(untrained_library, recommender)
    qtbot.addWidget(host := Host())
    section = TextSection(desk.models, host)
    desk.models.library.use(untrained_library, recommender)
    desk.open(cohort.table.parent / "N0.tiff")
    section.desk, section.host = desk, host
    yield section
    section.close_windows()


def settle(section):
    section.desk.settle()
    section.show_state()


def test_typing_reaches_neither_napari_nor_the_next_patient(qtbot, section, cohort):
    settle(section)
    assert section.isHidden()
    section.open_notes.trigger()
    box, inquiry = section.notes.box, section.desk.models.query
    qtbot.keyClicks(box, "h 2")
    qtbot.keyClick(box, Qt.Key.Key_G, CONTROL)
    assert (inquiry.text, section.host.keys) == ("h 2", [])
    section.desk.open(cohort.unseen)
    box.undo()
    assert (box.toPlainText(), inquiry.text) == ("", "")


def test_the_slider_shows_only_with_both_sides(section):
    section.notes.box.setPlainText("glands")
    settle(section)
    assert (section.notes.isHidden(), section.notes.balance.isHidden()) == (False, True)
    section.desk.rest_on(300, 250)
    section.notes.slider.setValue(70)
    settle(section)
    assert not section.notes.balance.isHidden()
    assert section.desk.answer.options.text_weight == 0.7
    section.notes.auto.click()
    settle(section)
    assert section.desk.answer.options.text_weight is None


def test_a_filter_stays_in_sight_until_it_is_cleared(qtbot, section):
    section.open_filter.trigger()
    settle(section)
    values = section.filter_dialog.values
    for item in (values.item(0), values.item(1)):
        qtbot.mouseClick(values.viewport(), LEFT, pos=values.visualItemRect(item).center())
    settle(section)
    assert not section.isHidden()
    assert all(name in section.filter.message.text() for name in (CARCINOMA, NORMAL))
    section.clear_filter.click()
    settle(section)
    assert (section.isHidden(), values.selectedItems()) == (True, [])


def test_a_pasted_report_shows_its_words_and_takes_corrections(qtbot, section):
    section.open_own_report.trigger()
    settle(section)
    window = section.reports.windows["N0"]
    window.save.click()
    settle(section)
    assert "empty" in window.problem.message.text()
    window.box.insertPlainText(REPORT)
    window.save.click()
    settle(section)
    assert (window.box.toPlainText(), window.box.isReadOnly()) == (REPORT, True)
    marks = window.box.extraSelections()
    assert [mark.cursor.selectedText() for mark in marks] == ["No perineural invasion"]
    rows = {row.title.full_text: row for row in window.rows}
    nerves = rows["Perineural invasion"]
    assert (nerves.value.currentText(), rows["pT"].value.currentText()) == ("absent", "not stated")

    qtbot.keyClick(nerves.value, Qt.Key.Key_Down)
    settle(section)
    assert (nerves.found.value, nerves.source.full_text) == ("present", "Corrected; was absent.")
    nerves.withdraw.click()
    settle(section)
    assert (nerves.value.currentText(), nerves.withdraw.isHidden()) == ("absent", True)


def test_the_card_of_a_case_with_no_slide_opens_its_report(qtbot):
    qtbot.addWidget(cards := CardList())
    match = Match(case_id="R1", score=1, labels=(), view=None, sides=("report",), passage=MARKUP)
    cards.show_matches([match], SimpleNamespace())
    card = cards.cards[0]
    assert (card.picture.stand_in, card.passage.full_text) == ("No slide", MARKUP)
    assert card.resemblance.full_text.endswith("report")
    assert {x.textFormat() for x in card.findChildren(QLabel)} == {Qt.TextFormat.PlainText}
    with qtbot.waitSignal(cards.report_chosen) as signal:
        qtbot.mouseClick(card, LEFT)
    assert signal.args == ["R1"]


def test_finishing_keeps_the_notes_only_when_asked(qtbot, desk):
    qtbot.addWidget(dialog := FinishDialog(desk.reading, None, "Crowded glands."))
    reports = []
    dialog.submitted.connect(lambda conclusion: reports.append(conclusion.report))
    dialog.diagnosis.typed.setText(CARCINOMA)
    assert not dialog.keep_notes.isEnabled()
    for box in (dialog.to_archive, dialog.keep_notes):
        box.setChecked(True)
        dialog.submit()
    assert reports == ["", "Crowded glands."]


def test_a_draft_report_closes_with_its_slide_and_comes_back_with_its_case(section, cohort):
    section.open_own_report.trigger()
    settle(section)
    section.reports.windows["N0"].box.insertPlainText(REPORT)
    section.desk.open(cohort.unseen)
    assert section.reports.windows == {}
    section.desk.open(cohort.table.parent / "N0.tiff")
    section.open_own_report.trigger()
    settle(section)
    window = section.reports.windows["N0"]
    assert (window.box.toPlainText(), window.has_draft) == (REPORT, True)
    window.save.click()
    settle(section)
    assert section.desk.library.reports.text("N0") == REPORT
    section.close_windows()
    section.open_own_report.trigger()
    settle(section)
    assert not section.reports.windows["N0"].has_draft
