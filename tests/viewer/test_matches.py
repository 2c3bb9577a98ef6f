"""The matches, the overlay's choice, and the dock's questions, without napari's window."""

import pytest
from PIL import Image
from qtpy.QtCore import QEvent, QPointF, Qt
from qtpy.QtGui import QEnterEvent, QTextDocument
from qtpy.QtWidgets import QApplication, QLabel, QShortcut

from cohorts import CARCINOMA, NORMAL
from napari_shir.api import Match
from napari_shir.library.paths import Conclusion, NewCase
from napari_shir.paths import View
from napari_shir.viewer.panels.cases.worklist import Worklist
from napari_shir.viewer.panels.finish import FinishDialog
from napari_shir.viewer.panels.matches.cards import CardList
from napari_shir.viewer.panels.matches.lists import ResultList
from napari_shir.viewer.panels.tools.scale_prompt import ScalePrompt
from napari_shir.viewer.widgets.ui import Banner

pytestmark = pytest.mark.usefixtures("display")

LEFT = Qt.MouseButton.LeftButton
MARKUP = "<b>pT1</b> &amp; <img src=x>"
VIEWS = tuple(View(1, 100 * n, 0, 100, 100) for n in range(4))


@pytest.fixture
def result(recommender):
    return recommender.recommend(VIEWS)


@pytest.fixture
def panel(qtbot, result):
    qtbot.addWidget(panel := ResultList(lambda view: None, lambda case_id: f"Report of {case_id}"))
    panel.show_result(result, is_by_look=True)
    return panel


def case_ids(panel):
    return [card.case_id.full_text for card in panel.list.cards if not card.isHidden()]


def test_users_text_stays_plain_text(qtbot, panel, result):
    match = result.matches[0].model_copy(update={"case_id": MARKUP, "labels": (MARKUP,)})
    diagnosis = result.differential[0].model_copy(update={"label": MARKUP})
    marked = result.model_copy(update={"matches": [match], "differential": [diagnosis]})
    panel.show_result(marked)
    qtbot.addWidget(banner := Banner())
    banner.say(MARKUP)
    labels = [*panel.findChildren(QLabel), banner.message]
    assert {label.textFormat() for label in labels} == {Qt.TextFormat.PlainText}
    for widget in (panel.list.cards[0].labels, panel.list.cards[0].case_id, panel.rows[0]):
        tip = QTextDocument()
        tip.setHtml(widget.toolTip())
        assert MARKUP in tip.toPlainText()


def test_a_long_diagnosis_does_not_widen_the_dock(panel, result):
    before = panel.minimumSizeHint().width()
    diagnosis = result.differential[0].model_copy(update={"label": "Adenocarcinoma " * 40})
    panel.show_result(result.model_copy(update={"differential": [diagnosis]}))
    assert panel.minimumSizeHint().width() <= before


def test_a_card_says_how_alike_its_pair_looks_and_never_its_score(panel, result):
    cards = panel.list.cards[:4]
    words = [card.resemblance.text() for card in cards]
    assert words == ["Very alike", "Alike", "Alike", "Barely alike"]
    assert "80%" in cards[0].resemblance.toolTip()
    texts = [label.text() + label.toolTip() for label in cards[0].findChildren(QLabel)]
    assert result.matches[0].score == 0.9
    assert not any("0.9" in text or "90" in text for text in texts)


def test_cards_hold_still_under_the_mouse(qtbot, panel, result):
    before, chosen = case_ids(panel), []
    panel.list.match_chosen.connect(chosen.append)
    QApplication.sendEvent(panel, QEnterEvent(QPointF(), QPointF(), QPointF()))
    panel.show_result(result.model_copy(update={"matches": result.matches[::-1]}), is_by_look=True)
    qtbot.mouseClick(panel.list.cards[0], LEFT)
    assert (case_ids(panel), chosen) == (before, [result.matches[0]])
    assert not panel.waiting.isHidden()
    QApplication.sendEvent(panel, QEvent(QEvent.Type.Leave))
    assert case_ids(panel) == before[::-1]
    assert panel.waiting.isHidden()


def test_a_click_on_a_diagnosis_shows_its_matches_and_another_shows_all(qtbot, panel):
    qtbot.mouseClick(panel.rows[1], LEFT)
    assert case_ids(panel) == ["N0", "N1"]
    qtbot.mouseClick(panel.rows[1], LEFT)
    assert case_ids(panel) == ["C4", "C5", "N0", "N1"]


def test_an_untrained_differential_shows_counts_and_not_percentages(panel, recommender):
    assert panel.rows[0].amount.text() == "80%"
    recommender.trained = False
    panel.show_result(recommender.recommend(VIEWS))
    assert panel.rows[0].amount.text() == "2 of 4"
    assert "most alike" in panel.basis.text()


def test_shares_that_are_not_calibrated_say_so(panel, result):
    assert panel.basis.text() == "trust only the order"
    panel.show_result(result.model_copy(update={"calibrated": True}))
    assert panel.basis.text() == ""


def test_unlike_tissue_has_a_notice_for_its_differential_and_keeps_its_cards(panel, recommender):
    assert panel.unfamiliar.isHidden() and not panel.by_look.isHidden()
    recommender.unfamiliar = True
    panel.show_result(recommender.recommend(VIEWS))
    assert not panel.unfamiliar.isHidden()
    assert "unlike the archive" in panel.unfamiliar.message.text()
    assert all(row.isHidden() for row in panel.rows)
    assert panel.matches_heading.full_text == "Least distant cases"
    assert panel.by_look.isHidden()
    assert len(case_ids(panel)) == 4
    recommender.matches = []
    panel.show_result(recommender.recommend(VIEWS))
    assert panel.unfamiliar.isHidden()


def test_the_card_of_a_case_with_no_slide_opens_its_report(qtbot):
    qtbot.addWidget(cards := CardList(lambda view: None, str))
    match = Match(case_id="R1", score=1, labels=(), view=None, sides=("report",), passage=MARKUP)
    cards.show_matches([match])
    card = cards.cards[0]
    assert (card.picture.stand_in, card.passage.full_text) == ("No slide", MARKUP)
    assert card.resemblance.text().endswith("report")
    assert {x.textFormat() for x in card.findChildren(QLabel)} == {Qt.TextFormat.PlainText}
    with qtbot.waitSignal(cards.report_chosen) as signal:
        qtbot.mouseClick(card, LEFT)
    assert signal.args == ["R1"]


def test_the_cards_show_each_contender_before_more_of_the_leader(panel, result):
    panel.show_result(result)
    assert case_ids(panel) == ["C4", "N0", "C5", "N1"]


def test_a_card_has_its_reports_summary_and_any_words_that_matched_the_notes(panel, result):
    first, second = (x.model_copy(update={"has_report": True}) for x in result.matches[:2])
    panel.list.show_matches([first, second.model_copy(update={"passage": "Crowded glands"})])
    texts = [(card.summary.full_text, card.passage.full_text) for card in panel.list.cards[:2]]
    assert texts == [("Report of C4", ""), ("Report of C5", "Crowded glands")]


def test_the_scale_prompt_takes_only_a_microscopes_scale(qtbot, desk, dock, tmp_path):
    prompt = desk.use_dock(dock).get(ScalePrompt)
    Image.new("RGB", (900, 900), "purple").save(tmp_path / "field.png")
    desk.open(tmp_path / "field.png")
    for text, complaint in (("forty", "not a number"), ("400", "not a microscope"), ("0,25", "")):
        assert not prompt.isHidden()
        prompt.field.setText(text)
        qtbot.keyClick(prompt.field, Qt.Key.Key_Return)
        desk.settle()
        assert complaint in prompt.banner.message.text()
    assert (desk.reading.slide.mpp, prompt.isHidden()) == (0.25, True)


def test_a_new_case_needs_a_diagnosis_and_a_refusal_keeps_what_was_typed(qtbot, desk, dock):
    desk.rest_on(300, 250)
    dialog = desk.use_dock(dock).host.open(FinishDialog)
    dialog.to_archive.setChecked(True)
    dialog.submit()
    assert dialog.problem.message.text() == "Give a diagnosis first."

    choices = dialog.diagnosis.list
    qtbot.mouseClick(choices.viewport(), LEFT, pos=choices.visualItemRect(choices.item(0)).center())
    dialog.diagnosis.typed.setText(NORMAL)
    assert dialog.case_id.text() == "unseen"
    dialog.case_id.setText("N0")
    dialog.submit()
    desk.settle()
    assert dialog.isVisible() and "already has a case N0" in dialog.problem.message.text()
    dialog.case_id.setText("new")
    dialog.submit()
    desk.settle()
    assert desk.reading.conclusion == Conclusion((CARCINOMA, NORMAL), new_case=NewCase("new"))


@pytest.mark.parametrize("keeps_notes", [False, True])
def test_finishing_keeps_the_notes_only_when_asked(desk, dock, keeps_notes):
    desk.rest_on(300, 250)
    desk.models.query.write("Crowded glands.")
    dialog = desk.use_dock(dock).host.open(FinishDialog)
    dialog.diagnosis.typed.setText(CARCINOMA)
    assert not dialog.keep_notes.isEnabled()
    dialog.to_archive.setChecked(True)
    dialog.keep_notes.setChecked(keeps_notes)
    dialog.submit()
    desk.settle()
    assert desk.library.reports.text("unseen") == ("Crowded glands." if keeps_notes else None)


def test_a_label_typed_in_full_closes_its_completions_and_the_last_case_saves(qtbot, desk, dock):
    worklist = desk.use_dock(dock).get(Worklist)
    desk.settle()
    worklist.open(len(worklist.rows) - 1)
    desk.settle()
    dialog = desk.host.open(FinishDialog)
    typed = dialog.diagnosis.typed
    qtbot.keyClicks(typed, NORMAL[:-1])
    assert typed.completer().popup().isVisible()
    qtbot.keyClicks(typed, NORMAL[-1])
    qtbot.waitUntil(typed.completer().popup().isHidden)
    keys = {x.key().toString(): x for x in dialog.findChildren(QShortcut)}
    keys["Ctrl+Return"].activated.emit()
    desk.settle()
    assert (desk.reading.conclusion.diagnosis, desk.notice) == ((NORMAL,), None)
