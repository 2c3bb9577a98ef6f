"""The training window and its nudge. Real runs are in test_server_and_training.py."""

import json
import sys
from datetime import UTC, datetime

import pytest

from cohorts import CARCINOMA, NORMAL
from napari_shir.api.training import MethodScores, MethodTable, TrainReport
from napari_shir.library.cases.label_counts import LabelCount, LabelCounts
from napari_shir.library.models.store import ModelSummary, StoredModel, keep_model
from napari_shir.library.paths import Conclusion
from napari_shir.paths import View
from napari_shir.viewer import job
from napari_shir.viewer.panels.training.coach import Stock, nudge
from napari_shir.viewer.panels.training.section import TrainingSection

REPORT = TrainReport(
    activated=False,
    reason="It ranks worse.",
    model="new",
    recipe="quick",
    labels=(CARCINOMA, NORMAL),
    cases=12,
    scale=1,
    standings=MethodTable(rows=[MethodScores(method="New model", cases=4, metrics={"MAP": 0.5})]),
)
POINT = {"stage": "Validating", "done": 1, "total": 2, "values": {"loss": float("nan")}}
# Stands in for `shir train`: one point of a curve, and the report once a file appears.
RUN = """import pathlib, sys, time
print(sys.argv[1], file=sys.stderr, flush=True)
while not pathlib.Path(sys.argv[2]).exists():
    time.sleep(0.01)
print(sys.argv[3])
"""


def summary(cases, readings=0):
    facts = {"cases": cases, "library_cases": cases, "library_readings": readings}
    return ModelSummary(
        created=datetime.now(UTC), validated_on=0, validation={}, held_back=None, **facts
    )


def stock(cases, readings=0, trained=None):
    labels = [LabelCount(name, cases // 2, cases // 2, 0, 0, 0) for name in "ab"]
    name = "model" if trained else "untrained"
    model = StoredModel(name=name, kind="slides", in_use=True, summary=trained)
    return Stock(LabelCounts(labels, cases, readings), [model])


@pytest.fixture
def section(qtbot, display, open_desk, untrained_library, recommender):
    from qtpy.QtWidgets import QWidget

    qtbot.addWidget(dock := QWidget())
    desk = open_desk(untrained_library, recommender)
    section = TrainingSection(desk.models, dock)

    def wait_until(condition):
        desk.wait_until(lambda: section.show_state() or condition(), step_s=0.1)

    section.desk, section.wait_until = desk, wait_until
    wait_until(lambda: section.coach.stock)
    yield section
    section.close_windows()


@pytest.fixture
def commands(monkeypatch, tmp_path):
    """The arguments of each job. It ends when `tmp_path / "end"` exists."""
    given = []

    def command(*arguments):
        given.append(arguments)
        script = (RUN, json.dumps(POINT), str(tmp_path / "end"), REPORT.model_dump_json())
        return [sys.executable, "-c", *script]

    monkeypatch.setattr(job, "shir_command", command)
    return given


@pytest.mark.parametrize(
    ("present", "words"),
    [
        (stock(18), None),
        (stock(20), "Enough cases to train now."),
        (stock(40, 14, summary(40, 5)), None),
        (stock(40, 15, summary(40, 5)), "10 new readings to learn."),
        (stock(1090, 0, summary(1000)), None),
        (stock(1100, 3, summary(1000)), "100 new cases to learn."),
    ],
)
def test_nudge_comes_with_enough_that_is_new(present, words):
    assert nudge(present) == words


def test_dismissed_nudge_returns_with_as_much_again():
    dismissed = stock(40, 10).census
    assert nudge(stock(40, 19, summary(40)), dismissed) is None
    assert nudge(stock(40, 20, summary(40)), dismissed) == "20 new readings to learn."


def test_nudge_follows_the_archive_and_hides_with_the_window_when_blinded(section):
    library, models = section.desk.library, section.desk.models
    keep_model(library, "old", lambda folder: (folder / "old").mkdir(), summary(12))
    for slide in library.slides()[:10]:
        path_id = library.paths.record(None, [View(slide.id, 0, 0, 99, 99)], "reader-1")
        library.paths.finish(path_id, Conclusion())
    models.library.refresh()
    section.wait_until(lambda: not section.nudge.isHidden())
    assert section.nudge.message.text() == "10 new readings to learn."
    section.accept.click()
    models.reading.set_reader("trainee", blinded=True)
    section.show_state()
    assert section.nudge.isHidden()
    assert not section.window.isVisible()
    models.reading.set_reader("trainee", blinded=False)
    section.wait_until(lambda: not section.nudge.isHidden())
    section.dismiss.click()
    models.library.refresh()
    section.wait_until(lambda: not models.loop.is_busy)
    assert section.nudge.isHidden()


def test_run_goes_on_when_the_window_is_closed_and_the_dock_tells_its_end(
    section, commands, tmp_path
):
    page = section.open().train
    assert page.counts.rows[0] == (CARCINOMA, "6", "0", "6", "0", "few")
    page.form.recipe.value, page.form.encoder.value = "quick", "other"
    section.show_state()
    assert not page.start.isEnabled()
    page.form.other.value = "-mine"
    section.show_state()
    page.start.click()
    assert commands[0][2:4] == ("--recipe=quick", "--encoder=-mine")
    section.wait_until(lambda: page.curves.stages)
    page.curves.grab()  # a loss that is no number is left out
    section.window.dismiss.click()
    section.show_state()
    (tmp_path / "end").touch()
    section.wait_until(lambda: section.coach.report)
    assert "held back" in section.desk.notice.text
    section.open()
    assert "It ranks worse." in page.outcome.message.text()
    assert page.standings.rows == [("New model", "4", "–", "0.50")]


def test_cancel_stops_the_run(section, commands):
    window = section.open()
    window.train.start.click()
    window.cancel.click()
    section.wait_until(lambda: window.train.start.isEnabled())
    assert window.train.outcome.message.text() == "Training was cancelled."


def test_a_model_that_is_not_in_use_can_be_chosen_or_deleted(section, commands, tmp_path):
    library = section.desk.library
    keep_model(library, "old", lambda folder: (folder / "old").mkdir(), summary(12))
    page = section.open().models
    section.wait_until(lambda: len(page.table.rows) == 2)
    page.table.selectRow(1)
    section.show_state()
    assert (page.use.isEnabled(), page.delete.isEnabled()) == (False, False)
    page.table.selectRow(0)
    section.show_state()
    page.use.click()
    assert commands[0][:3] == ("models", library.root, "--use=old")
    (tmp_path / "end").touch()
    section.wait_until(page.delete.isEnabled)
    box = page.ask_to_delete()
    next(button for button in box.buttons() if button.text() == "Delete").click()
    section.wait_until(lambda: len(page.table.rows) == 1)
    section.wait_until(lambda: not any(library.models_folder.iterdir()))  # the row goes first
