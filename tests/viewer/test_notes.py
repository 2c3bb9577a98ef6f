"""Notes, their weight, the filter, and reports, without a window."""

from dataclasses import replace

import pytest

from cohorts import CARCINOMA, NORMAL
from napari_shir.library import CaseSource, Library, import_cases
from napari_shir.library.paths import Conclusion, NewCase
from napari_shir.options import SearchOptions
from napari_shir.viewer.panels.notes.filter_dialog import filter_choices
from napari_shir.viewer.panels.notes.reports import Reports
from napari_shir.viewer.search.query import TYPING_PAUSE_S
from reporting import prostate_report, scanned_pdf, write_prostate_table


def write(desk, text):
    desk.models.query.write(text)
    desk.rest(TYPING_PAUSE_S + 0.01)
    desk.settle()


def searches(recommender):
    """What was asked, whatever the size of each step."""
    return [(n, text, replace(own, most_tiles=None)) for n, text, own in recommender.asked]


@pytest.fixture
def bare_desk(open_desk, untrained_library, recommender):
    return open_desk(untrained_library, recommender)


@pytest.fixture
def other_slide(cohort):
    return cohort.table.parent / "N0.tiff"


def test_notes_search_once_after_a_pause_even_with_no_slide(bare_desk, recommender):
    for text in ("sig", "signet ", "signet ring\n"):
        bare_desk.models.query.write(text)
        bare_desk.rest(TYPING_PAUSE_S * 0.9)
        bare_desk.settle()
    assert recommender.asked == []
    bare_desk.rest(TYPING_PAUSE_S)
    bare_desk.settle()
    assert searches(recommender) == [(0, "signet ring", SearchOptions())]
    write(bare_desk, " ")
    assert (bare_desk.answer, len(bare_desk.viewer.layers)) == (None, 0)


def test_notes_join_the_path_with_the_weight_and_the_filter(desk, recommender):
    query, slide_id = desk.models.query, desk.reading.slide.id
    write(desk, "glands")
    assert searches(recommender)[-1] == (1, "glands", SearchOptions(slide_id=slide_id))
    desk.rest_on(300, 250)
    query.weigh(0.8)
    query.narrow("Label", [CARCINOMA, NORMAL])
    query.narrow("pT", ["T2"])
    query.narrow("pT", [])
    desk.settle()
    where = {"Label": f"{CARCINOMA};{NORMAL}"}
    options = SearchOptions(text_weight=0.8, where=where, slide_id=slide_id)
    assert searches(recommender)[-1] == (1, "glands", options)


def test_notes_stay_with_their_patient(desk, recommender, cohort, other_slide):
    write(desk, "first patient")
    desk.models.open_match.open(desk.answer.result.matches[0])
    desk.settle()
    assert desk.models.query.text == "first patient"
    own_id = desk.reading.slide.id
    desk.open(other_slide)
    assert (desk.models.query.text, desk.answer.text) == ("", "")
    assert not desk.models.query.offers_loose_notes
    desk.rest_on(300, 250)
    assert {options.slide_id for _, text, options in recommender.asked if text} == {own_id}
    desk.open(cohort.unseen)
    desk.models.library.use(desk.library, recommender)
    desk.settle()
    assert desk.answer.text == "first patient"


def test_notes_written_with_no_slide_join_one_only_when_asked(bare_desk, cohort):
    write(bare_desk, "loose")
    bare_desk.open(cohort.unseen)
    query = bare_desk.models.query
    assert (query.text, query.offers_loose_notes) == ("", True)
    query.answer_offer(True)
    assert (query.text, query.offers_loose_notes) == ("loose", False)


def test_a_file_adds_to_the_notes_and_a_scan_is_refused(desk, tmp_path):
    (tmp_path / "letter.txt").write_text("Raised PSA.")
    (tmp_path / "scan.pdf").write_bytes(scanned_pdf())
    write(desk, "Aged 70.")
    for name in ("letter.txt", "scan.pdf"):
        desk.models.query.load(tmp_path / name)
    desk.settle()
    assert desk.answer.text == "Aged 70.\n\nRaised PSA."
    assert "scanned PDF" in desk.notice.text


def test_notes_follow_a_slide_into_its_new_case(desk):
    desk.rest_on(300, 250)
    write(desk, "Crowded glands.")
    conclusion = Conclusion((CARCINOMA,), new_case=NewCase("new"), report=desk.models.query.text)
    desk.models.reading.finish(conclusion, lambda error: None)
    desk.settle()
    assert desk.models.query.page.case_id == "new"
    assert desk.models.query.text == desk.library.reports.text("new") == "Crowded glands."


def test_a_saved_report_and_its_corrections_renew_the_matches(bare_desk, other_slide):
    desk, reports, saved = bare_desk, bare_desk.get(Reports), []
    reports.saved.connect(saved.append)
    desk.open(other_slide)
    write(desk, "glands")
    reports.set_text("N0", prostate_report(0, 3, 4))
    reports.correct("N0", "pT", "not stated")
    reports.correct("N0", "pT", None)
    desk.recommender.asked.clear()
    desk.settle()
    stages = [c.value for report in saved for c in report.categories if c.category.key == "pT"]
    assert stages == ["T3a", None, "T3a"]
    assert desk.reading.case.has_report
    assert desk.recommender.asked


def test_the_filter_offers_labels_categories_and_columns(tmp_path):
    import_cases(tmp_path / "reports", CaseSource(write_prostate_table(tmp_path / "cases.csv")))
    choices = filter_choices(Library(tmp_path / "reports"))
    assert choices["Label"] == ["Gleason 6", "Gleason 7", "Gleason 9"]
    assert choices["Site"] == ["A", "B", "not stated"]
    assert choices["Perineural invasion"] == ["absent", "present", "not stated"]
