"""The worklist and the windows, on the cohort's cases C0 to C5 and N0 to N5."""

import pytest
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QComboBox, QLabel, QLineEdit, QMessageBox, QWidget

from cohorts import CARCINOMA, NORMAL
from napari_shir.api.types import Activity
from napari_shir.library.cases.sets import CaseSets
from napari_shir.library.erasure.removal import remove_case
from napari_shir.library.paths import Conclusion
from napari_shir.viewer.panels.cases.bar import CaseBar
from napari_shir.viewer.panels.cases.page import CasesPage
from napari_shir.viewer.panels.cases.set_controls import SetNameDialog
from napari_shir.viewer.panels.cases.windows import CaseWindow, HistoryWindow, LabelsWindow
from napari_shir.viewer.panels.cases.worklist import Worklist
from napari_shir.viewer.panels.compare.replay_window import ReplayWindow
from napari_shir.viewer.panels.library_bar import LibraryBar
from napari_shir.viewer.panels.matches.page import MatchesPage
from napari_shir.viewer.panels.notes.reports import Reports
from napari_shir.viewer.panels.tools.tray import SlideTray

TITLE, LABELS, STATE = range(3)


class Reader:
    """The worklist's panels at a desk, with no napari window."""

    def __init__(self, desk, dock):
        self.desk, self.models, self.library = desk, desk.models, desk.library
        self.dock, self.settle = dock, desk.use_dock(dock).settle
        self.worklist, self.page, self.bar = map(desk.get, (Worklist, CasesPage, CaseBar))
        self.tray = desk.get(SlideTray)
        self.settle()

    def cell(self, row, column):
        model = self.page.table.model()
        return model.data(model.index(row, column))

    def step(self, by=1):
        self.worklist.step(by)
        self.settle()
        return self.worklist.current

    def search(self, text):
        self.page.search.setText(text)
        self.settle()

    def finish(self, conclusion):
        self.desk.rest_on(200, 200, zoom=4)
        self.models.reading.finish(conclusion, lambda error: None)
        self.settle()

    def open(self, kind, *arguments):
        self.desk.host.open(kind, *arguments)
        self.settle()
        return self.desk.get(kind)

    def answer(self, verb):
        [box] = [box for box in self.dock.findChildren(QMessageBox) if box.isVisible()]
        question = box.text()
        next(x for x in box.buttons() if x.text().replace("&", "") == verb).click()
        self.settle()
        return question

    def choose(self, *titles):
        """From the Sets menu, and then from its submenu."""
        self.page.sets.opener.click()
        (menu := self.page.sets.menu).hide()
        for title in titles:
            (action,) = [x for x in menu.actions() if x.text() == title and x.isEnabled()]
            menu = action.menu()
        action.trigger()
        self.settle()

    def name_set(self, name):
        """Returns what is wrong with the name."""
        [dialog] = [x for x in self.dock.findChildren(SetNameDialog) if x.isVisible()]
        dialog.name.setText(name)
        dialog.submit()
        self.settle()
        return dialog.problem.message.text() if dialog.isVisible() else None

    def everything_shown(self):
        model, texts = self.page.table.model(), []
        for role in (Qt.ItemDataRole.DisplayRole, Qt.ItemDataRole.ToolTipRole):
            cells = ((r, c) for r in range(model.rowCount()) for c in range(model.columnCount()))
            texts += [model.data(model.index(*cell), role) for cell in cells]
        for part in (p for x in (self.page, self.bar, self.tray) for p in x.findChildren(QWidget)):
            texts.append(part.toolTip())
            if isinstance(part, QLabel | QLineEdit):
                texts += [part.text(), getattr(part, "full_text", "")]
            if isinstance(part, QComboBox):
                texts += map(part.itemText, range(part.count()))
        return "\n".join(texts)


@pytest.fixture
def reader(dock, open_desk, untrained_library, recommender):
    return Reader(open_desk(untrained_library, recommender), dock)


def sql(reader, statement):
    with reader.library.catalogue.write() as db:
        db.execute(statement)
    reader.models.library.refresh()
    reader.settle()


def test_the_list_as_searched_is_the_worklist(reader):
    reader.search("normal site=a")
    assert [reader.step() for _ in range(4)] == ["N0", "N2", "N4", "N4"]
    assert "no next case" in reader.models.visible.notice.text
    assert reader.bar.place.text() == "3 of 3"
    assert reader.step(-1) == reader.models.reading.reading.slide.case_id == "N2"
    assert reader.models.preferences.current.search == "normal site=a"


def test_quick_steps_all_count(reader):
    for _ in range(3):
        reader.worklist.step(1)
        reader.desk.rest(0)
    assert reader.step() == "C3"


def test_a_case_goes_from_unread_to_opened_to_done_for_this_reader_only(reader):
    reader.step()
    assert reader.cell(0, STATE) == "unread"
    reader.desk.rest_on(100, 100, zoom=4)
    assert reader.cell(0, STATE) == "opened"
    reader.finish(Conclusion((NORMAL,)))
    assert reader.step() == "C1"
    assert reader.cell(0, STATE) == "done"
    reader.models.reading.set_reader("trainee", False)
    reader.settle()
    assert reader.cell(0, STATE) == "unread"


def test_next_neither_skips_nor_loops_when_the_case_leaves_the_list(reader):
    reader.search("carcinoma")
    reader.step(2)
    reader.finish(Conclusion((NORMAL,), set_case_diagnosis=True))
    assert reader.bar.place.text() == "not in the list"
    assert reader.step() == "C2"
    remove_case(reader.library, "C2")
    reader.models.library.refresh()
    reader.settle()
    assert reader.step() == "C3"


def test_next_passes_a_slide_that_cannot_be_opened(reader):
    sql(reader, "UPDATE slides SET location = 'gone.tiff' WHERE case_id = 'C1'")
    assert [reader.step(), reader.step()] == ["C0", "C0"]
    assert reader.models.visible.notice.error
    assert reader.step() == "C2"


def test_a_case_with_only_a_report_opens_it_in_place_of_the_slide(reader):
    sql(reader, "INSERT INTO cases (id, patient_id, report) VALUES ('C0b', 'Q', 'Benign.')")
    asked = []
    reader.desk.get(Reports).opened.connect(lambda report: asked.append(report.case.case_id))
    reader.desk.get(MatchesPage).presented.connect(lambda: asked.append("the matches"))
    assert [reader.step(), reader.step()] == ["C0", "C0b"]
    assert (asked, reader.models.slide.layer) == (["the matches", "C0b"], None)
    assert reader.step() == "C1"


def test_choosing_another_slide_of_the_case_continues_its_path(reader):
    sql(reader, "UPDATE slides SET case_id = 'C0' WHERE case_id = 'C1'")
    reader.step()
    reader.desk.rest_on(100, 100, zoom=4)
    second = reader.tray.slides[1]
    assert "Slide 2 · C1.tiff" in second.toolTip()
    second.clicked.emit()
    reader.settle()
    reader.desk.rest_on(100, 100, zoom=4)
    assert tuple(view.slide_id for view in reader.desk.views) == reader.library.case("C0").slide_ids
    assert "slide 2/2" in reader.bar.slide.text()


def test_blinding_hides_every_name_and_keeps_the_search_in_force(reader):
    sql(reader, "UPDATE slides SET case_id = 'N0' WHERE case_id = 'C1'")
    reader.search("normal")
    reader.step()
    window = reader.open(CaseWindow, "N0")
    secrets = ("N0", "N3", ".tiff", "ormal")
    assert all(secret in reader.everything_shown() for secret in secrets)

    reader.models.reading.set_reader("trainee", True)
    assert not window.isVisible()
    reader.desk.loop.run()  # the panels are drawn, but the blinded list has yet to be loaded
    assert reader.worklist.total is None
    assert not any(secret in reader.everything_shown() for secret in secrets)
    reader.settle()
    reader.finish(Conclusion((NORMAL,)))
    shown = reader.everything_shown()
    assert not any(secret in shown for secret in secrets)
    assert "Case 6" in shown and "Case 7" not in shown and "Slide 2" in shown
    assert not reader.open(LabelsWindow).isVisible()
    assert not reader.open(CaseWindow, "N0").isVisible()

    reader.models.reading.set_reader("trainee", False)
    reader.settle()
    assert reader.page.search.text() == "normal"


def test_each_blinded_reader_has_a_steady_order_of_their_own(reader):
    def order(name):
        reader.models.reading.set_reader(name, True)
        reader.settle()
        return [case.key for case in reader.worklist.rows]

    first = order("reader-1")
    assert sorted(first) != first != order("reader-2")
    assert order("reader-1") == first
    assert [reader.step(), reader.step()] == first[:2]
    assert reader.worklist.heading == "Case 2"


def test_a_case_takes_several_labels_in_its_window(reader):
    window = reader.open(CaseWindow, "C0")
    window.picker.typed.setText("Ulcer")
    window.save_labels.click()
    reader.settle()
    assert reader.library.case("C0").labels == (CARCINOMA, "Ulcer")
    assert reader.cell(0, LABELS) == f"{CARCINOMA}; Ulcer"


def test_the_open_case_is_removed_only_after_a_confirmation(reader):
    reader.step()
    reader.desk.rest_on(100, 100, zoom=4)
    window = reader.open(CaseWindow, "C0")
    window.remove_case.click()
    assert "1 slide, 2 routes and 0 outlines" in reader.answer("Cancel")
    assert len(reader.library.cases()) == 12
    window.remove_case.click()
    reader.answer("Remove case")
    assert len(reader.library.slides()) == len(reader.worklist.rows) == 11
    assert not window.isVisible()
    assert reader.models.reading.reading is reader.models.visible.notice is None


def test_a_slide_of_no_case_and_its_path_are_replayed_and_removed(reader, cohort, monkeypatch):
    reader.desk.open(cohort.unseen)
    reader.finish(Conclusion((NORMAL,)))
    slide, replayed = reader.models.reading.reading.slide, []
    [path] = reader.library.paths.of_slide(slide)
    monkeypatch.setattr(reader.desk.get(ReplayWindow), "present", replayed.append)
    reader.search("no case")
    reader.page.details.click()
    reader.settle()
    window = reader.desk.get(CaseWindow)
    window.paths.choose(path.id)
    window.replay.click()
    window.remove_path.click()
    reader.answer("Remove route")
    assert (replayed, reader.library.paths.of_slide(slide)) == ([path.id], [])
    window.remove_slide.click()
    reader.answer("Remove slide")
    assert reader.library.find_slide(slide.fingerprint) is None


def test_a_slide_that_is_only_opened_joins_the_list_and_the_reader_keeps_their_place(
    reader, cohort
):
    reader.step()
    reader.desk.open(cohort.unseen)
    reader.settle()
    assert reader.cell(reader.worklist.place, TITLE) == "unseen.tiff"
    assert reader.step() == "C1"


def test_a_slide_of_no_case_keeps_its_state_and_is_not_counted_as_a_case(reader, cohort):
    reader.library.set_case_labels("N0", [])
    reader.desk.open(cohort.unseen)
    reader.desk.rest_on(100, 100)
    assert (reader.cell(12, LABELS), reader.cell(12, STATE)) == ("no case", "opened")
    reader.finish(Conclusion((NORMAL,)))
    reader.step()
    reader.models.library.refresh()
    header = reader.desk.get(LibraryBar).state
    reader.settle()
    assert reader.cell(12, STATE) == "done"
    assert (reader.worklist.case_count, header.full_text) == (12, "12 cases · trained")
    assert reader.page.count.full_text == "12 cases, 1 other slide"
    assert "With no diagnosis: 1." in header.toolTip() and "CPU" in header.toolTip()


def test_the_library_bar_keeps_its_height_while_the_model_is_busy(reader):
    bar, recommendations = reader.desk.get(LibraryBar), reader.models.recommendations
    reader.settle()
    height = bar.sizeHint().height()
    busy = {"activity": Activity(stage="Encoding", done=1, total=4)}
    recommendations.status = recommendations.status.model_copy(update=busy)
    reader.desk.loop.run()
    assert (bar.state.full_text, bar.sizeHint().height()) == ("Encoding: 25%", height)
    assert height < 2 * bar.opener.sizeHint().height()


def test_a_set_is_made_chosen_changed_renamed_and_deleted(reader):
    sets, choice = CaseSets(reader.library.catalogue), reader.page.sets.choice
    reader.search("normal site=a")
    reader.choose("Add all listed cases to", "New set…")
    assert reader.name_set(" ") == "A set needs a name."
    assert reader.name_set("Week 3") is None
    reader.search("C5")
    reader.choose("Add selected cases to", "Week 3")
    choice.setCurrentIndex(choice.findText("Week 3 (4)"))
    choice.activated.emit(choice.currentIndex())
    reader.settle()
    assert [reader.step() for _ in range(4)] == ["C5", "N0", "N2", "N4"]
    reader.choose("Remove from this set")
    reader.choose("Rename this set…")
    reader.name_set("Q & A")
    assert sets.all() == {"Q & A": {"C5", "N0", "N2"}}
    assert (choice.currentText(), reader.page.count.full_text) == ("Q & A (3)", "3 of 12 cases")
    for verb, left in (("Cancel", 1), ("Delete set", 0)):
        reader.choose("Delete this set…")
        assert "Q & A" in reader.answer(verb)
        assert len(sets.all()) == left
    assert (reader.page.search.text(), len(reader.worklist.rows)) == ("", 12)


def test_a_blinded_reader_never_sees_the_name_of_their_set_but_hears_that_it_has_gone(reader):
    sets = CaseSets(reader.library.catalogue)
    sets.create("Zebra cases", ["N0", "C2"])
    reader.models.library.refresh()
    reader.search('set:"zebra cases"')
    assert "Zebra" in reader.everything_shown()
    reader.models.reading.set_reader("trainee", True)
    reader.settle()
    assert reader.page.count.full_text == "2 of 12 cases, blinded"
    assert "zebra" not in reader.everything_shown().lower()
    sets.delete("Zebra cases")
    reader.models.library.refresh()
    reader.settle()
    assert "renamed or deleted" in reader.page.problem.message.text()
    assert "zebra" not in reader.everything_shown().lower()


def test_labels_are_added_ranked_and_merged_only_after_a_confirmation(reader):
    window, labels = reader.open(LabelsWindow), reader.library.label_list
    window.new_name.setText("Benign")
    window.add.click()
    reader.settle()
    window.severity.activated.emit(1)
    window.table.choose(NORMAL)
    window.remove.click()
    reader.settle()
    assert labels.severities() == {"Benign": 1}
    assert "still in use" in window.message.message.text()
    window.name.setText("benign")
    window.rename.click()
    assert "6 cases" in reader.answer("Merge")
    assert labels.names() == ["Benign", CARCINOMA]
    assert reader.cell(11, LABELS) == "Benign"
    assert window.table.horizontalHeader().length() == window.table.viewport().width()


def test_a_merge_is_undone_from_the_history(dock, open_desk, untrained_library, recommender):
    untrained_library.label_list.rename(NORMAL, CARCINOMA)
    reader = Reader(open_desk(untrained_library, recommender), dock)
    window = reader.open(HistoryWindow)
    assert window.entries.rows[0][2] == f"Merged {NORMAL} into {CARCINOMA} (6 cases)"
    assert window.changes.rows[0] == ("N0", "label", NORMAL, CARCINOMA)
    window.undo.click()
    reader.answer("Undo")
    assert untrained_library.case("N0").labels == (NORMAL,)
    assert window.entries.rows[0][2].startswith("(undone)") and not window.undo.isEnabled()
    assert window.message.message.text().startswith("Undid change")
