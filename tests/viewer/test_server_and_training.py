"""The processes that a viewer starts: the real model server, and training."""

from contextlib import suppress

import pytest
from psutil import NoSuchProcess, Process

from cohorts import CARCINOMA
from napari_shir.api import ManagedServer, managed
from napari_shir.api.discovery import ServerDiscovery
from napari_shir.errors import ServerError
from napari_shir.library import Library
from napari_shir.library.paths import Conclusion, NewCase
from napari_shir.paths import Origin


def children(command, library):
    found = []
    for child in Process().children():
        with suppress(NoSuchProcess):  # it has just ended, or is a zombie
            if {command, str(library.root)} <= set(child.cmdline()):
                found.append(child)
    return found


def test_a_server_is_shared_comes_back_after_a_crash_and_ends_with_its_last_viewer(
    open_desk, untrained_library, cohort
):
    first, second = open_desk(untrained_library), open_desk(untrained_library)
    second.open(cohort.table.parent / "C0.tiff")
    first.open(cohort.unseen)
    first.rest_on(300, 250)
    second.rest_on(224, 224)
    first.wait_until(lambda: len(children("serve", untrained_library)) == 1)
    (crashed,) = children("serve", untrained_library)

    crashed.kill()
    second.wait_until(lambda: second.models.recommendations.status is None, step_s=0.1)
    first.rest_on(600, 650)
    assert len(first.answer.views) == 2
    paths = [p for p in untrained_library.paths.all() if p.origin is Origin.RECORDED]
    assert [len(path.views) for path in paths] == [2, 1]

    first.close()
    second.rest_on(100, 100, zoom=4)
    assert len(second.answer.views) == 2
    assert not {"C0", "C1"} & {m.case_id for m in second.answer.result.matches}

    second.close()
    second.wait_until(lambda: not children("serve", untrained_library))
    assert not ServerDiscovery(untrained_library.root).has_server()


def test_a_server_that_cannot_start_is_given_up_with_its_last_words(tmp_path, monkeypatch):
    command = managed.shir_command("serve", tmp_path / "missing")
    monkeypatch.setattr(managed, "shir_command", lambda *arguments: command)
    server = ManagedServer(tmp_path)
    with pytest.raises(ServerError, match=r"cannot start.*is not a library"):
        server.status()
    server.close()


def test_after_training_the_new_model_answers_and_knows_the_new_case(
    open_desk, untrained_library, cohort
):
    desk = open_desk(untrained_library)
    desk.open(cohort.unseen)
    desk.rest_on(448, 448)
    assert not desk.answer.result.trained
    desk.models.reading.finish(
        Conclusion((CARCINOMA,), new_case=NewCase("new")), lambda error: None
    )
    desk.settle()
    desk.open(cohort.table.parent / "C5.tiff")
    desk.rest_on(224, 224)

    jobs, reports = desk.models.jobs, []
    jobs.trained.connect(lambda report: reports.append(report))
    jobs.train("--recipe", "quick")
    desk.wait_until(lambda: not jobs.current)
    assert [(report.cases, report.activated) for report in reports] == [(13, True)]
    desk.wait_until(lambda: (a := desk.answer) and a.result.trained, step_s=0.1)
    assert len(desk.answer.views) == 1


def test_cancelled_training_ends_its_process_and_leaves_no_model(desk):
    desk.models.jobs.train()
    desk.wait_until(lambda: children("train", desk.library))
    desk.models.jobs.cancel()
    desk.wait_until(lambda: desk.models.jobs.current is None)
    assert desk.notice.text == "Training was cancelled."
    assert children("train", desk.library) == []
    assert desk.library.state().active_model is None


def test_training_that_fails_says_why(open_desk, recommender, tmp_path):
    desk = open_desk(Library(tmp_path / "empty"), recommender)
    desk.models.jobs.train()
    desk.wait_until(lambda: desk.notice)
    assert desk.notice.error
    assert "diagnos" in desk.notice.text
