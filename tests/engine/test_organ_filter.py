"""A case's organ is its table's, or else its report's, in the engine and in the library alike."""

import pytest

from napari_shir import Engine, Library, SearchOptions, ShirError
from napari_shir.library import CaseSource, import_cases
from napari_shir.library.erasure.removal import remove_case
from napari_shir.library.organs import OrganList
from reporting import prostate_report, write_table

ROWS = [
    ("table", "A", "Lung", "Colon, biopsy: Adenocarcinoma."),
    ("report", "A", "", "Right upper lobe: Adenocarcinoma."),
    ("spelling", "B", "Esophagus", "Adenocarcinoma."),
    ("own name", "B", "Placenta", "Adenocarcinoma, NOS."),
    ("unknown", "B", "", "An adenocarcinoma."),
    ("prostate", "B", "", prostate_report(0, 4, 3)),
]


@pytest.fixture
def library(tmp_path):
    table = write_table(tmp_path / "cases.csv", ("case_id", "label", "Organ", "report"), ROWS)
    import_cases(tmp_path / "library", CaseSource(table))
    return Library(tmp_path / "library")


def narrowed(engine, organs):
    result = engine.recommend(text="adenocarcinoma", options=SearchOptions(where={"organ": organs}))
    return {match.case_id for match in result.matches}


def test_the_filter_and_the_list_agree_and_follow_corrections_and_removals(library):
    engine, organs = Engine(library), OrganList(library)
    assert narrowed(engine, "LUNG") == {"table", "report"}
    assert narrowed(engine, "oesophagus; placenta") == {"spelling", "own name"}
    assert (narrowed(engine, "colon"), narrowed(engine, "not stated")) == (set(), {"unknown"})
    listed = organs.read()
    assert listed.counts == {"lung": 2, "oesophagus": 1, "placenta": 1, "prostate": 1}
    assert (listed.unknown, organs.read({"table"}).counts["lung"]) == (1, 1)

    library.reports.correct("unknown", {"organ": "lung"})
    library.reports.correct("report", {"organ": "not stated"})
    remove_case(library, "table")
    assert narrowed(engine, "lung") == {"unknown"}
    listed = organs.read()
    assert (listed.by_case["unknown"], listed.counts["lung"], listed.unknown) == (("lung",), 1, 1)
    assert OrganList(library).read() == listed


def test_without_a_column_a_misspelt_organ_is_refused(tmp_path):
    table = write_table(
        tmp_path / "t.csv", ("case_id", "label", "report"), [("1", "A", ROWS[1][3])]
    )
    import_cases(tmp_path / "library", CaseSource(table))
    engine = Engine(Library(tmp_path / "library"))
    assert narrowed(engine, "lung") == {"1"}
    with pytest.raises(ShirError, match=r"'lugn' is not a value of Organ.*lung"):
        narrowed(engine, "lugn")


def test_findings_have_the_line_and_only_the_organs_own_categories(library):
    def keys(case_id):
        return {found.category.key for found in library.reports.findings(case_id).categories}

    assert library.reports.findings("prostate").summary == (
        "Adenocarcinoma of the prostate · Gleason 4+3=7 · pT3a · perineural invasion"
    )
    assert keys("prostate") - keys("report") >= {"gleason_score", "seminal_vesicle_involvement"}
    assert keys("report") - keys("prostate") == {"grade"}
    line = library.reports.diagnosis("table")
    assert ROWS[0][3][line.start : line.end] == line.words == "Adenocarcinoma"
    assert library.reports.findings("table").organs == ("lung",)
