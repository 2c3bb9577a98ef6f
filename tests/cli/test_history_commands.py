import pytest


@pytest.fixture
def load(run, tmp_path):
    def call(rows, *options):
        (table := tmp_path / "cases.csv").write_text(f"case_id,patient_id,label,report\n{rows}")
        return run("import", tmp_path / "library", table, *options)

    return call


def test_overwrites_are_listed_by_a_dry_run_and_an_import_and_can_be_undone(run, load, tmp_path):
    library, line = tmp_path / "library", "case 1, label: Polyp → Carcinoma"
    load("1,P,Polyp,Text.")
    before = run("cases", library, "--json").json
    assert f"Would overwrite 1 value:\n  {line}" in load("1,P,Carcinoma,Text.", "--dry-run").out
    (change,) = load("1,P,Carcinoma,Text.", "--dry-run", "--json").json["changes"]
    assert (change["field"], change["old"], change["new"]) == ("label", ["Polyp"], ["Carcinoma"])
    assert run("cases", library, "--json").json == before
    assert f"Overwrote 1 value:\n  {line}" in load("1,P,Carcinoma,Text.").out
    assert "Imported cases.csv (changed 1 value)" in run("history", library).out
    assert line in run("history", library, 2).out
    assert "case 1, label: Carcinoma → Polyp" in run("undo", library).out
    assert run("cases", library, "--json").json == before
    assert [entry["undone"] for entry in run("history", library, "--json").json] == [True, False]


def test_a_readers_report_is_kept_and_said_to_be(run, load, tmp_path):
    load("1,P,Polyp,Draft.")
    (report := tmp_path / "report.txt").write_text("Final.")
    run("report", tmp_path / "library", "1", "--attach", report)
    assert "case 1, report: kept Final., not Draft." in load("1,P,Polyp,Draft.").out
    assert "report: Final. → Draft." in load("1,P,Polyp,Draft.", "--replace-corrections").out


def test_another_patient_is_refused_unless_it_is_a_correction(load):
    load("1,P,Polyp,Text.")
    for options in ((), ("--dry-run",)):
        refused = load("1,Q,Polyp,Text.", *options)
        assert (refused.code, "--correct-patients" in refused.err) == (1, True)
    assert "patient: P → Q" in load("1,Q,Polyp,Text.", "--correct-patients").out


@pytest.mark.parametrize(("arguments", "cause"), [((9**30,), "no change"), ((), "nothing to undo")])
def test_what_cannot_be_undone_says_why(run, load, tmp_path, arguments, cause):
    load("1,P,Polyp,Text.")
    assert run("undo", tmp_path / "library", "--json").json["restored"][0]["case_id"] == "1"
    refused = run("undo", tmp_path / "library", *arguments)
    assert (refused.code, cause in refused.err) == (1, True)
