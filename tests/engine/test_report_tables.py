"""An engine that follows changes, or starts from saved reports, must answer as a new one does."""

import shutil

import pytest

from napari_shir import Engine, Library, SearchOptions
from napari_shir.engine import report_tables, snapshot
from napari_shir.library import CaseSource, import_cases
from napari_shir.library.cases.archive import archive_version
from napari_shir.library.erasure.removal import remove_case
from reporting import prostate_report, write_prostate_table, write_table

QUERIES = [
    (prostate_report(100, 4, 5), SearchOptions()),
    (prostate_report(100, 4, 5), SearchOptions("categories")),
    ("signet ring cells", SearchOptions()),
    ("leiomyosarcmoa of the prostate", SearchOptions()),
    ("prostate", SearchOptions(where={"pT": "T4"})),
]
RARE = "Diagnosis: prostate, leiomyosarcoma with signet ring cells."


@pytest.fixture
def library(tmp_path, monkeypatch):
    monkeypatch.setattr(report_tables, "LEAST_REPORTS", 10)
    monkeypatch.setattr(report_tables, "_MOST_CHANGED", 0.4)
    monkeypatch.setattr(snapshot, "_REPORTS_WITHOUT_INDEX", 10)
    import_cases(tmp_path / "library", CaseSource(write_prostate_table(tmp_path / "cases.csv")))
    return Library(tmp_path / "library")


@pytest.fixture
def counts_read(monkeypatch):
    """Lists how many reports each table was made from."""
    counts, load = [], report_tables.load_reports

    def counting(library, cases, *rest):
        counts.append(len(cases))
        return load(library, cases, *rest)

    monkeypatch.setattr(report_tables, "load_reports", counting)
    return counts


def answers(engine, queries=QUERIES):
    results = [engine.recommend(text=text, options=options, top=99) for text, options in queries]
    found = {(n, x.case_id): x for n, result in enumerate(results) for x in result.matches}
    words = {key: x.passage for key, x in found.items()}, [result.notes for result in results]
    return {key: x.score for key, x in found.items()}, words


def assert_as_new(library, *engines):
    """Compares with an engine over a copy that has no saved tables."""
    copy = library.root.with_name("copy")
    shutil.copytree(library.root, copy, ignore=shutil.ignore_patterns("tables"))
    copied = [*QUERIES, (library.reports.text("G7"), SearchOptions())]
    scores, words = answers(Engine(Library(copy)), copied)
    shutil.rmtree(copy)
    for engine in engines:
        assert answers(engine, copied) == (pytest.approx(scores, abs=1e-5), words)


def test_no_change_is_hidden(library, tmp_path):
    running = Engine(library)
    answers(running)
    new = write_table(tmp_path / "new.csv", ("case_id", "label", "report"), [("A", "Rare", RARE)])
    for change in (
        lambda: library.reports.set_text("G7", prostate_report(200, 5, 5)),
        lambda: import_cases(library.root, CaseSource(new)),
        lambda: library.reports.correct("G3", {"pT": "T4"}),
        lambda: library.set_case_labels("G0", []),
        lambda: remove_case(library, "A"),
        lambda: library.reports.set_text("G4", RARE),
        lambda: library.reports.set_text("G4", prostate_report(4, 3, 3)),
    ):
        change()
        assert_as_new(library, running, Engine(library))


def test_only_changed_reports_are_read_until_there_are_many(library, counts_read):
    def read_by(engine):
        counts_read.clear()
        engine.recommend(text="prostate")
        return counts_read

    running = Engine(library)
    assert read_by(running) == [24]
    assert read_by(Engine(library)) == []
    library.reports.set_text("G3", RARE)
    assert read_by(running) == [1]
    assert read_by(Engine(library)) == [1]
    for number in range(10):
        library.set_case_labels(f"G{number}", ["Another"])
    assert read_by(running) == [24]
    assert read_by(Engine(library)) == []


def test_a_restored_catalogue_does_not_get_the_reports_of_a_later_one(library, tmp_path):
    catalogue = library.root / "library.sqlite"
    shutil.copy(catalogue, backup := tmp_path / "backup")
    library.reports.set_text("G3", RARE)
    answers(Engine(library))
    last_change = archive_version(library).last_change
    shutil.copy(backup, catalogue)
    library.reports.set_text("G3", prostate_report(200, 5, 5))
    assert archive_version(library).last_change == last_change
    assert_as_new(library, Engine(library))


def test_new_rules_and_damage_have_the_reports_read_again(library):
    answers(Engine(library))
    [file] = (library.cache_folder / "tables").iterdir()
    file.write_bytes(file.read_bytes().replace(b'"T3a"', b'"T4a"'))
    assert_as_new(library, Engine(library))

    (library.root / "rules").mkdir()
    rule = '[categories.fixed]\ntitle = "Fixed"\nvalues = ["yes"]\nin_paper_ranking = true\n'
    (library.root / "rules" / "own.toml").write_text(rule, "utf-8")
    assert_as_new(library, Engine(library))


def test_a_removal_deletes_the_saved_words(library):
    library.reports.set_text("G3", RARE)
    (engine := Engine(library)).recommend(text="prostate")

    def is_saved():
        files = (file for file in library.cache_folder.rglob("*") if file.is_file())
        return any(b"leiomyosarcoma" in file.read_bytes() for file in files)

    assert is_saved()
    remove_case(library, "G3")
    engine.recommend(text="prostate")
    assert not is_saved()


def test_nothing_is_written_of_a_case_that_is_removed_during_the_read(library, monkeypatch):
    load = report_tables.load_reports

    def load_then_remove(*arguments):
        reports = load(*arguments)
        remove_case(library, "G3")
        return reports

    monkeypatch.setattr(report_tables, "load_reports", load_then_remove)
    assert Engine(library).recommend(text="prostate").matches
    assert not (library.cache_folder / "tables").exists()


def test_a_filter_needs_the_index_only_for_many_reports(library, counts_read):
    served = Engine(library)._current()
    numbers = served.numbering.numbers_of(f"G{n}" for n in range(24))
    assert (served.snapshot.categories(numbers[:2], "pT"), counts_read) == (["T3a", "T2"], [])
    assert (served.snapshot.categories(numbers, "pT"), counts_read) == (["T3a", "T2"] * 12, [24])
