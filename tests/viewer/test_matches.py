"""The dock's sections, without napari's window."""

from types import SimpleNamespace

import pytest
from qtpy.QtCore import QEvent, QPointF, Qt
from qtpy.QtGui import QEnterEvent, QTextDocument
from qtpy.QtWidgets import QApplication, QLabel

from cohorts import CARCINOMA, NORMAL
from napari_shir.errors import LibraryError
from napari_shir.library.paths import Conclusion, NewCase
from napari_shir.paths import View
from napari_shir.viewer.panels.finish import FinishDialog
from napari_shir.viewer.panels.matches.overlay import OverlayPanel
from napari_shir.viewer.panels.matches.results import ResultsPanel
from napari_shir.viewer.panels.record_bar import ScalePrompt
from napari_shir.viewer.search.recommendations import Answer
from napari_shir.viewer.widgets.basics import Banner

pytestmark = pytest.mark.usefixtures("display")

LEFT = Qt.MouseButton.LeftButton
MARKUP = "<b>pT1</b> &amp; <img src=x>"
NO_PICTURES = SimpleNamespace(get=lambda view: None)
VIEWS = tuple(View(1, 100 * n, 0, 100, 100) for n in range(4))


@pytest.fixture
def result(recommender):
    return recommender.recommend(VIEWS)


@pytest.fixture
def panel(qtbot, result):
    qtbot.addWidget(panel := ResultsPanel())
    panel.show_result(result, NO_PICTURES)
    return panel


def case_ids(panel):
    return [card.case_id.full_text for card in panel.list.cards if not card.isHidden()]


def test_users_text_stays_plain_text(qtbot, panel, result):
    match = result.matches[0].model_copy(update={"case_id": MARKUP, "labels": (MARKUP,)})
    diagnosis = result.differential[0].model_copy(update={"label": MARKUP})
    marked = result.model_copy(update={"matches": [match], "differential": [diagnosis]})
    panel.show_result(marked, NO_PICTURES)
    qtbot.addWidget(banner := Banner())
    banner.say(MARKUP)
    labels = [*panel.findChildren(QLabel), banner.message]
    assert {label.textFormat() for label in labels} == {Qt.TextFormat.PlainText}
    for widget in (panel.list.cards[0], panel.rows[0]):
        tip = QTextDocument()
        tip.setHtml(widget.toolTip())
        assert MARKUP in tip.toPlainText()


def test_a_long_diagnosis_does_not_widen_the_dock(panel, result):
    before = panel.minimumSizeHint().width()
    diagnosis = result.differential[0].model_copy(update={"label": "Adenocarcinoma " * 40})
    panel.show_result(result.model_copy(update={"differential": [diagnosis]}), NO_PICTURES)
    assert panel.minimumSizeHint().width() <= before


def test_a_card_says_how_alike_its_pair_looks_and_never_its_score(panel, result):
    cards = panel.list.cards[:4]
    words = [card.resemblance.full_text for card in cards]
    assert words == ["Very alike", "Alike", "Alike", "Barely alike"]
    assert "80%" in cards[0].toolTip()
    texts = [cards[0].toolTip(), *(label.text() for label in cards[0].findChildren(QLabel))]
    assert result.matches[0].score == 0.9
    assert not any("0.9" in text or "90" in text for text in texts)


def test_cards_hold_still_under_the_mouse(qtbot, panel, result):
    before, chosen = case_ids(panel), []
    panel.list.match_chosen.connect(chosen.append)
    QApplication.sendEvent(panel, QEnterEvent(QPointF(), QPointF(), QPointF()))
    panel.show_result(result.model_copy(update={"matches": result.matches[::-1]}), NO_PICTURES)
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
    panel.show_result(recommender.recommend(VIEWS), NO_PICTURES)
    assert panel.rows[0].amount.text() == "2 of 4"
    assert "untrained" in panel.basis.text()


def test_shares_that_are_not_calibrated_say_so(panel, result):
    assert panel.basis.text() == "not calibrated"
    panel.show_result(result.model_copy(update={"calibrated": True}), NO_PICTURES)
    assert panel.basis.text() == ""


def test_unlike_tissue_has_a_notice_for_its_differential_and_keeps_its_cards(panel, recommender):
    assert panel.unfamiliar.isHidden() and not panel.by_look.isHidden()
    recommender.unfamiliar = True
    panel.show_result(recommender.recommend(VIEWS), NO_PICTURES)
    assert not panel.unfamiliar.isHidden()
    assert "unlike the archive" in panel.unfamiliar.message.text()
    assert all(row.isHidden() for row in panel.rows)
    assert panel.matches_heading.full_text == "Least distant cases"
    assert panel.by_look.isHidden()
    assert len(case_ids(panel)) == 4
    recommender.matches = []
    panel.show_result(recommender.recommend(VIEWS), NO_PICTURES)
    assert panel.unfamiliar.isHidden()


def test_the_overlays_offered_are_the_models_labels_or_why_there_are_none(qtbot):
    qtbot.addWidget(panel := OverlayPanel())
    guide = SimpleNamespace(labels=(), label=None, whole_slide=False)
    panel.show_state(guide, trained=False)
    assert "needs a trained model" in panel.choice.itemText(1)
    assert not panel.choice.model().item(1).isEnabled()

    guide.labels = (MARKUP, NORMAL)
    panel.show_state(guide, trained=True)
    with qtbot.waitSignal(panel.label_chosen) as signal:
        qtbot.keyClick(panel.choice, Qt.Key.Key_Down)
    assert (signal.args, panel.choice.count()) == ([MARKUP], 3)


def test_thumbnails_are_the_three_most_attended_views(qtbot, result):
    qtbot.addWidget(panel := OverlayPanel())
    panel.show_advice(Answer(VIEWS, result), NO_PICTURES)
    captions = [thumbnail.caption.full_text for thumbnail in panel.thumbnails]
    assert captions == ["View 4 · 40%", "View 3 · 30%", "View 2 · 20%"]
    with qtbot.waitSignal(panel.view_chosen) as signal:
        qtbot.mouseClick(panel.thumbnails[1], LEFT)
    assert signal.args == [VIEWS[2]]


def test_the_scale_prompt_takes_only_a_microscopes_scale(qtbot):
    qtbot.addWidget(prompt := ScalePrompt())
    answers = []
    prompt.answered.connect(answers.append)
    prompt.ask(True)
    for text, complaint in (("forty", "not a number"), ("400", "not a microscope"), ("0,25", "")):
        prompt.field.setText(text)
        qtbot.keyClick(prompt.field, Qt.Key.Key_Return)
        assert complaint in prompt.message.text()
    assert answers == [0.25]


def test_a_new_case_needs_a_diagnosis_and_a_refusal_keeps_what_was_typed(qtbot, desk):
    qtbot.addWidget(dialog := FinishDialog(desk.reading, None))
    conclusions = []
    dialog.submitted.connect(conclusions.append)
    dialog.open()
    dialog.to_archive.setChecked(True)
    dialog.submit()
    assert (dialog.diagnosis.labels, conclusions) == ((), [])

    choices = dialog.diagnosis.list
    qtbot.mouseClick(choices.viewport(), LEFT, pos=choices.visualItemRect(choices.item(0)).center())
    dialog.diagnosis.typed.setText(NORMAL)
    dialog.submit()
    assert conclusions == [Conclusion((CARCINOMA, NORMAL), new_case=NewCase("unseen"))]
    dialog.end(LibraryError("Choose another id."))
    assert dialog.isVisible()
    assert dialog.problem.message.text() == "Choose another id."
