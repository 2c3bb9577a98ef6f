"""Named sets of cases, on the cohort's cases C0 to C5 and N0 to N5."""

import pytest

from napari_shir.errors import LibraryError
from napari_shir.library import CaseSource, Library, import_cases
from napari_shir.library.backup import back_up
from napari_shir.library.cases.case_list import list_cases, withheld_by
from napari_shir.library.cases.sets import CaseSets, set_term
from napari_shir.library.erasure.removal import remove_case
from napari_shir.options import Blinding


@pytest.fixture
def sets(untrained_library):
    return CaseSets(untrained_library.catalogue)


@pytest.mark.parametrize("name", ["Week 3", 'The "hard" ones', "ÉTÉ site=B", 'set:"a'])
def test_a_set_of_any_name_is_found_by_its_term_and_narrowed_by_words(
    untrained_library, sets, name
):
    sets.create(name, ["N1", "C2", "N2"])
    cases, term = list_cases(untrained_library), set_term(name)
    assert {case.key for case in cases.search(term.lower())} == {"N1", "C2", "N2"}
    assert {case.key for case in cases.search(f"normal {term} site=A")} == {"N2"}
    assert not cases.search("set:other")


def test_a_change_that_is_refused_says_why_and_changes_nothing(sets):
    sets.create("Week 3", ["N1"])
    sets.create("Other")
    for change, reason in (
        (lambda: sets.create(" "), "needs a name"),
        (lambda: sets.create("a" * 61), "at most 60"),
        (lambda: sets.create("week  3"), "already a set called Week 3"),
        (lambda: sets.rename("Other", "WEEK 3"), "already a set called Week 3"),
        (lambda: sets.create("New", ["N2", "X9"]), "no case X9"),
        (lambda: sets.add("Gone", ["N2"]), "no set called Gone"),
    ):
        with pytest.raises(LibraryError, match=reason):
            change()
    assert sets.all() == {"Other": set(), "Week 3": {"N1"}}


def test_sets_outlast_an_import_and_are_in_a_backup(untrained_library, sets, cohort, tmp_path):
    sets.create("Week 3", ["N1", "C2"])
    import_cases(untrained_library.root, CaseSource(cohort.table))
    back_up(untrained_library, tmp_path / "copy")
    assert CaseSets(Library(tmp_path / "copy").catalogue).all() == {"Week 3": {"N1", "C2"}}


def test_a_removed_case_leaves_its_sets_and_takes_one_that_was_only_its_own(
    untrained_library, sets
):
    sets.create("Week 3", ["N1", "C2"])
    sets.create("Mrs Zebra", ["C2"])
    sets.create("Empty")
    remove_case(untrained_library, "C2")
    assert sets.all() == {"Empty": set(), "Week 3": {"N1"}}
    assert b"zebra" not in (untrained_library.root / "library.sqlite").read_bytes().lower()


def test_blinding_withholds_a_set_and_every_case_once_the_set_has_gone(untrained_library, sets):
    sets.create("Week 3", ["N1", "C0"])
    blinding = Blinding("trainee", set_term("Week 3"))
    assert withheld_by(untrained_library, blinding) == {"N1", "C0", "C1"}  # C1 is C0's patient
    sets.delete("Week 3")
    sets.create("Week 4", ["N1"])
    assert len(withheld_by(untrained_library, blinding)) == 12
