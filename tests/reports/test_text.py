import pytest

from napari_shir.errors import TableError
from napari_shir.reports import read_report, text

REPORT = "Adénocarcinome, 3 µm.\nMargins – free."


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("ending", ["", " ", "\r\n"])
def test_a_report_reads_the_same_however_an_editor_saved_it(tmp_path, encoding, ending):
    (tmp_path / "a.txt").write_bytes((REPORT.replace("\n", "\r\n") + ending).encode(encoding))
    assert read_report(tmp_path / "a.txt") == REPORT


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.PDF", b"%PDF-1.7", "cannot be read as a PDF"),
        ("a.docx", b"PK\3\4\24\0\0\0\0\0\0\0", "not text"),
        ("a.txt", b"x" * 2000, "is over"),
    ],
)
def test_a_report_that_cannot_be_read_says_why(tmp_path, monkeypatch, name, content, cause):
    monkeypatch.setattr(text, "MAX_REPORT_BYTES", 1000)
    (tmp_path / name).write_bytes(content)
    with pytest.raises(TableError, match=cause):
        read_report(tmp_path / name)


def test_a_missing_report_is_named(tmp_path):
    with pytest.raises(TableError, match=r"a\.txt does not exist"):
        read_report(tmp_path / "a.txt")


@pytest.mark.parametrize("words", ["斥厄蕾腹斥", "Muë", "13 µm"])
def test_a_few_foreign_letters_in_utf_8_are_not_taken_for_a_code_page(tmp_path, words):
    rows = [f"images/181555{number}-01.jpg,Polyp" for number in range(6)]
    text = "\n".join(["slide,label", f"images/1815553-01.jpg,{words}", *rows])
    (tmp_path / "a.txt").write_text(text, "utf-8")
    assert read_report(tmp_path / "a.txt") == text
