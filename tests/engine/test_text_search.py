import os
import subprocess
import sys

import pytest

from napari_shir import Engine, Library, SearchOptions, ShirError
from napari_shir.engine import EvaluateOptions
from napari_shir.library import CaseSource, import_cases
from napari_shir.library.erasure.removal import remove_case
from reporting import prostate_report, write_prostate_table, write_table


@pytest.fixture
def library(tmp_path):
    import_cases(tmp_path / "library", CaseSource(write_prostate_table(tmp_path / "cases.csv")))
    return Library(tmp_path / "library")


@pytest.fixture(params=["untrained", "trained"])
def engine(request, library):
    if request.param == "trained":
        assert Engine(library).train().activated
    return Engine(library)


def numbers(result):
    return [int(match.case_id[1:]) for match in result.matches]


def test_whole_report_finds_its_grade_however_that_is_spelled(engine):
    result = engine.recommend(text=prostate_report(100, 5, 4), top=8)
    assert {match.labels for match in result.matches} == {("Gleason 9",)}
    assert result.differential[0].label == "Gleason 9"
    assert all("leason" in m.passage and m.sides == ("report",) for m in result.matches)


def test_a_few_words_find_the_report_that_affirms_them(engine):
    result = engine.recommend(text="signet ring cells, poorly cohesive")
    best = result.matches[0]
    assert (best.case_id, best.view) == ("G0", None)
    assert best.passage.startswith("Poorly cohesive signet ring cells")
    assert result.differential[0].share is None
    assert engine.recommend(text="no signet ring cells").matches[0].case_id == "G1"


def test_searching_reports_needs_no_encoder(library):
    Engine(library).train()
    assert Engine(library).recommend(text="Gleason 6").matches
    assert not list(library.cache_folder.glob("*.safetensors"))


def test_copy_of_an_archived_report_does_not_find_its_own_case(library):
    rewrapped = " ".join(library.reports.text("G5").upper().split())
    assert set(range(24)) - set(numbers(Engine(library).recommend(text=rewrapped, top=99))) == {5}


def test_copy_of_an_undiagnosed_report_finds_no_case_of_its_patient(library, tmp_path):
    engine, text = Engine(library), prostate_report(100, 4, 5)

    def left_out_as_a_case_of(patient):
        header = ("case_id", "patient_id", "report")
        table = write_table(tmp_path / "new.csv", header, [("new", patient, text)])
        import_cases(library.root, CaseSource(table))
        found = numbers(engine.recommend(text=text, top=99))
        remove_case(library, "new")
        return set(range(24)) - set(found)

    assert left_out_as_a_case_of("G5") == {5}
    assert left_out_as_a_case_of("G8") == {8}


def test_own_category_of_one_value_can_join_the_papers_ranking(library):
    (library.root / "rules").mkdir()
    rule = '[categories.fixed]\ntitle = "Fixed"\nvalues = ["yes"]\nin_paper_ranking = true\n'
    (library.root / "rules" / "own.toml").write_text(rule, "utf-8")
    options = SearchOptions("categories")
    assert Engine(library).recommend(text=prostate_report(100, 4, 5), options=options).matches


def test_unknown_words_give_a_note_not_a_ranking(library):
    result = Engine(library).recommend(text="zebra")
    assert (result.matches, result.notes) == ([], ["No report has any of these words."])


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ({"pT": "t3"}, range(0, 24, 2)),
        ({"Perineural invasion": "no", "site": "b"}, range(13, 24, 2)),
        ({"label": "gleason 6; Gleason 7", "SITE": "A"}, [0, 1, 3, 4, 6, 7, 9, 10]),
        ({"pN": "not stated"}, range(24)),
        ({"pN": "N0"}, []),
    ],
)
def test_filters_apply_before_the_cut(library, where, expected):
    top = max(1, len(expected))
    result = Engine(library).recommend(
        text="Gleason 9", top=top, options=SearchOptions(where=where)
    )
    assert sorted(numbers(result)) == list(expected)


def test_unknown_filter_lists_the_choices(library):
    with pytest.raises(ShirError, match=r"nothing called ward.*pT.*Site"):
        Engine(library).recommend(text="Gleason 9", options=SearchOptions(where={"ward": "x"}))


def test_correction_reaches_the_search_and_can_be_withdrawn(library):
    engine, only_t4 = Engine(library), SearchOptions(where={"pT": "T4"})
    library.reports.correct("G3", {"pt": "pT4", "gleason_score": "not stated"})
    found = {c.category.key: c for c in library.reports.categories("G3")}
    assert (found["pT"].value, found["pT"].finding.value, found["pT"].is_corrected) == (
        "T4",
        "T2",
        True,
    )
    assert found["gleason_score"].value is None
    assert numbers(engine.recommend(text="prostate", options=only_t4)) == [3]
    library.reports.correct("G3", {"pT": None})
    assert engine.recommend(text="prostate", options=only_t4).matches == []


def test_bad_correction_changes_nothing(library):
    with pytest.raises(ShirError, match="T9"):
        library.reports.correct("G3", {"pN": "N1", "pT": "T9"})
    assert not library.reports.corrections()


def test_category_ranking_ignores_the_grade(library):
    options = SearchOptions("categories")
    result = Engine(library).recommend(text=prostate_report(100, 5, 4), top=12, options=options)
    assert sorted(numbers(result)) == list(range(0, 24, 2))


def test_doc2vec_gives_the_same_answer_in_every_call_and_process():
    code = (
        "from napari_shir.search.text.doc2vec import Doc2VecIndex\n"
        "texts = [' '.join(f'w{n * k % 300}' for n in range(400)) for k in range(1, 9)]\n"
        "index = Doc2VecIndex(texts)\n"
        "for _ in range(2): print(index.cosine(' '.join(f'w{n}' for n in range(99))).tolist())"
    )
    lines = [
        line
        for seed in "12"
        for line in subprocess.check_output(
            [sys.executable, "-c", code],
            env=os.environ | {"PYTHONHASHSEED": seed},
            text=True,
            timeout=120,
        ).splitlines()
    ]
    assert (len(lines), len(set(lines))) == (4, 1)
    assert len(set(lines[0].split())) == 8


def test_evaluation_gives_the_figure_as_it_is_and_masked(library):
    result = Engine(library).evaluate()
    assert result.compares == "reports"
    assert {"doc2vec", "categories", "cosine", "probe", "chance"} < result.methods.keys()
    assert result.methods["default"]["MAP"] == 1
    assert result.methods["default-masked"]["MAP"] < 0.7


def test_relevance_can_be_a_category(library):
    result = Engine(library).evaluate(EvaluateOptions(relevance="pT"))
    assert [part.queries for part in result.classes.values()] == [12, 12]
    assert result.methods["categories"]["MAP"] == 1
