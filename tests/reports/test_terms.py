import pytest

from napari_shir.errors import TableError
from napari_shir.reports import read_report
from napari_shir.reports.analysis import clause_terms
from reporting import scanned_pdf, text_pdf


@pytest.mark.parametrize(
    "clause",
    ["No necrosis", "negative for necrosis", "Necrosis: not identified", "Necrosis - absent"],
)
def test_denied_word_is_another_term(clause):
    assert "-necrosis" in clause_terms(clause)
    assert "necrosis" not in clause_terms(clause)


def test_denial_ends_at_but():
    assert "mucin" in clause_terms("no necrosis but mucin")


def test_case_hyphens_plurals_and_spacing_make_no_new_term():
    assert clause_terms("Signet-ring TUMOURS, 3 + 4") == clause_terms("signet ring tumor 3+4")


def test_pdf_gives_its_text_layer(tmp_path):
    (tmp_path / "a.pdf").write_bytes(text_pdf("Gleason score 4+3=7"))
    assert read_report(tmp_path / "a.pdf") == "Gleason score 4+3=7"


def test_scanned_pdf_says_so(tmp_path):
    (tmp_path / "a.pdf").write_bytes(scanned_pdf())
    with pytest.raises(TableError, match="scanned PDF, with no text layer"):
        read_report(tmp_path / "a.pdf")
