"""The headers of a laboratory's own export."""

import pytest

from napari_shir.errors import TableError
from napari_shir.library.importing.headers import choose_columns
from napari_shir.library.importing.sheet import Sheet

EXPORT = "Accession No.,MRN,Scan file,Final diagnosis\nS1,M1,a.png,Polyp\nS1,M1,b.png,Polyp"
NAMES = {
    "case_id": "Accession|ACCESSION NO.|Accession #|accession_number|Acc. No|Lab number|Lab Nº|"
    "Case #|Specimen ID|Surgical Pathology Number|Histology no|Path #|Case ID:",
    "patient_id": "MRN|M.R.N.|Patient MRN|Medical Record Number|Hospital No.|NHS number|Pt ID|"
    "Patient #|Subject ID",
    "slide": "Slide file name|Image path|File path|WSI|Scan|Slide barcode|Slide #|File name*",
    "label": "Final diagnosis|FINAL DX|Dx|Diagnosis(es)|Histological diagnosis|Path. diagnosis",
    None: "Accession date|Accessioned by|Specimen|Specimen type|Lab|Patient name|Hospital|"
    "Hospital ID|Clinical diagnosis|Frozen section diagnosis|Diagnosis code|Report #|Scan date",
}


def chosen(*header):
    return choose_columns(Sheet(list(header), [(2, ["x"] * len(header))]), {})


@pytest.mark.parametrize("field", NAMES)
def test_a_header_is_known_in_any_case_and_punctuation_and_its_look_alikes_are_not(field):
    names, expected = NAMES[field].split("|"), {field: 0} if field else {}
    assert {name: chosen(name).positions for name in names} == dict.fromkeys(names, expected)


def test_an_export_under_a_title_imports_and_says_how_it_was_read(lab):
    summary = lab.load_table(f"Signed out in May,,,\nPrinted by,AB,on,Monday\n{EXPORT}")
    assert (lab.labels(), lab.patients()) == ({"S1": ("Polyp",)}, {"S1": "M1"})
    assert "“Accession No.” is read as the case." in dict(summary.sections()).popitem()[1]
    assert (lab.load_table(EXPORT).added, lab.library.case("S1").columns) == (0, {})


@pytest.mark.parametrize(
    ("header", "field"),
    [
        (("Final diagnosis", "Diagnosis"), "label"),
        (("Accession", "case_id"), "case_id"),
        (("Specimen ID", "Accession #"), "case_id"),
        (("Slide #", "Image file"), "slide"),
    ],
)
def test_the_usual_or_more_exact_header_wins_and_the_other_is_named(header, field):
    choice = chosen(*header)
    assert choice.positions == {field: 1}
    assert choice.notes[0].endswith(f"rather than “{header[0]}”.")


def test_two_columns_with_an_equal_claim_are_named_and_the_user_chooses(lab):
    table = "Accession,Lab number,slide\nS1,7,a.png"
    with pytest.raises(TableError, match=r"case_id: Accession and Lab number\. Choose one"):
        lab.load_table(table)
    lab.load_table(table, columns={"case_id": "Lab number"})
    assert lab.load_table(table).added == 0
    assert lab.library.case("7").columns == {"Accession": "S1"}


def test_a_table_whose_accessions_the_library_keeps_as_a_column_is_read_as_before(lab):
    table = EXPORT.replace("Scan file", "slide")
    lab.load_table(table, columns=dict.fromkeys(("case_id", "patient_id", "label"), "none"))
    before = lab.library.cases()
    assert [case.columns["Accession No."] for case in before] == ["S1", "S1"]
    summary = lab.load_table(table)
    assert (lab.library.cases(), summary.changes) == (before, ())
    assert "already keeps it as an ordinary column" in summary.column_notes[0]


def test_an_empty_column_and_a_diagnosis_in_running_text_are_not_taken(lab):
    summary = lab.load_table(f"Accession,slide,Final diagnosis\n,a.png,{'Colon; polyp. ' * 20}")
    assert lab.labels() == {"a": ()}
    assert "running text" in summary.column_notes[0]
