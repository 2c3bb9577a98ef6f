"""A query that is one patient's report leaves that patient out. A canned text is nobody's."""

import pytest

from napari_shir import Engine, Library
from napari_shir.library import CaseSource, import_cases
from reporting import FILLER, write_table

CANNED, OTHER = f"{FILLER}Normal colonic mucosa.", f"{FILLER}Carcinoma in colonic mucosa."
HEADER = ("case_id", "patient_id", "label", "report")


def engine_of(tmp_path, rows):
    rows = [*rows, *((f"C{n}", "", "Carcinoma", f"{OTHER} Block {n}.") for n in range(3))]
    import_cases(tmp_path / "library", CaseSource(write_table(tmp_path / "t.csv", HEADER, rows)))
    return Engine(Library(tmp_path / "library"))


def normals(result):
    return {match.case_id for match in result.matches if match.labels == ("Normal",)}


@pytest.mark.parametrize("trained", [False, True])
def test_canned_report_finds_the_patients_who_have_it(tmp_path, trained):
    engine = engine_of(tmp_path, [(f"N{n}", "", "Normal", CANNED) for n in range(20)])
    if trained:
        engine.train()
    result = engine.recommend(text=CANNED, top=99)
    assert len(normals(result)) == 20
    assert (result.differential[0].label, result.differential[0].count) == ("Normal", 10)


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([("A", "P", "Normal", CANNED), ("B", "Q", "Normal", CANNED)], {"A", "B"}),
        ([("A", "P", "Normal", CANNED), ("B", "Q", "", CANNED)], {"A"}),
        ([("A", "P", "Normal", CANNED), ("B", "p", "Normal", CANNED.upper())], set()),
        ([("A", "P", "Normal", CANNED), ("B", "P", "Normal", "Normal mucosa.")], set()),
    ],
)
def test_text_is_the_querys_own_only_if_one_patient_has_it(tmp_path, rows, expected):
    assert normals(engine_of(tmp_path, rows).recommend(text=CANNED, top=99)) == expected


def test_known_patient_is_left_out_though_their_report_is_canned(tmp_path):
    engine = engine_of(tmp_path, [(f"N{n}", f"P{n}", "Normal", CANNED) for n in range(3)])
    rows = [("new", "P0", "", CANNED), ("N1", "", "", CANNED)]
    asked = engine.recommend_cases(CaseSource(write_table(tmp_path / "q.csv", HEADER, rows)))
    assert [normals(result) for _, result in asked] == [{"N1", "N2"}, {"N0", "N2"}]
