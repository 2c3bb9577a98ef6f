"""A blinded reading, in a real window."""

import shutil

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QAbstractItemView, QComboBox, QDialog, QLabel, QWidget
from shapely import box

from cohorts import CARCINOMA, NORMAL
from napari_shir.api import TellingPlace, TellingPlaces
from napari_shir.library import CaseSource, Library, import_cases
from napari_shir.library.cases.sets import CaseSets, set_term
from napari_shir.library.paths import Conclusion
from napari_shir.paths import Confidence, Origin, Outline, Purpose, View
from napari_shir.paths.journal import ShowingKind
from napari_shir.viewer.panels import banners, layout
from napari_shir.viewer.panels.cases.windows import CaseWindow
from napari_shir.viewer.panels.cases.worklist import Worklist
from napari_shir.viewer.panels.compare.replay_window import ReplayWindow
from napari_shir.viewer.panels.finish import FinishDialog
from napari_shir.viewer.panels.host import Panel, Window
from napari_shir.viewer.panels.library_bar import LibraryBar
from napari_shir.viewer.panels.matches.page import MatchesPage
from napari_shir.viewer.panels.notes.footer import Footer
from napari_shir.viewer.panels.notes.panel import NotesPanel
from napari_shir.viewer.panels.notes.reports import Reports
from napari_shir.viewer.panels.own_reading import OwnReading
from napari_shir.viewer.panels.reader import ReaderDialog
from napari_shir.viewer.panels.record_bar import RecordBar
from napari_shir.viewer.panels.teaching.archive_window import ArchiveWindow
from napari_shir.viewer.state.library import CurrentLibrary
from napari_shir.viewer.state.reading import CurrentReading
from napari_shir.viewer.widgets.ui import column

TEXT_PROPERTIES = ("text", "plainText", "placeholderText", "windowTitle", "toolTip", "statusTip")
ROLES = (Qt.ItemDataRole.DisplayRole, Qt.ItemDataRole.ToolTipRole)


def words_of(widget):
    words = [widget.property(name) for name in TEXT_PROPERTIES] + [getattr(widget, "full_text", "")]
    words += [action.text() for action in widget.actions()]
    if isinstance(widget, QComboBox) and widget.itemText(0) == "No label":
        words.append(widget.currentText())  # the library's labels to choose from are no secret
    elif isinstance(widget, QComboBox | QAbstractItemView):  # a closed list is only a click away
        model = widget.model()
        for row in range(model.rowCount()):
            cells = (model.index(row, column) for column in range(8))
            words += [cell.data(role) for cell in cells if cell.isValid() for role in ROLES]
    return words


def words_on_screen(window):
    """Of napari's window and all that hangs from it, on each of the dock's tabs."""
    viewer, tabs, words = window.viewer, window.dock.tabs, []
    for tab in filter(tabs.isTabVisible, range(tabs.count())):
        tabs.setCurrentIndex(tab)
        window.settle()
        main = window.dock.window()
        for widget in filter(QWidget.isVisible, (main, *main.findChildren(QWidget))):
            words += words_of(widget)
    tabs.setCurrentIndex(0)
    for layer in viewer.layers:
        words += [layer.name, layer.source.path, repr(getattr(layer, "features", ""))]
    return "\n".join(str(word) for word in (*words, viewer.status, viewer.tooltip.text) if word)


def open_all_that_is_allowed(window):
    """The windows of the Library menu, the gallery, and a match. Returns the words seen."""
    titles = {title for group in layout.MENU[1:] for title in group} - {"Reader and blinding…"}
    window.settle()
    for action in window.get(LibraryBar).menu.actions():
        if action.text() in titles and action.isEnabled():
            action.trigger()
    words = ""
    for key in (Qt.Key.Key_G, Qt.Key.Key_N):
        window.qtbot.keyClick(window.canvas, key)
        words += words_on_screen(window)
    return words


class CarelessPanel(Panel):
    """Its author has never heard of blinding, and prints all that the models hold."""

    def __init__(self, reading: CurrentReading):
        super().__init__()
        self._reading, self.label = reading, QLabel()
        self.setLayout(column(self.label))

    def draw(self):
        self.label.setText(repr(self._reading.reading and self._reading.reading.case))
        self.show()


class CarelessTab(CarelessPanel):
    pass


class CarelessWindow(Window):
    def __init__(self, library: CurrentLibrary):
        super().__init__()
        self.setLayout(column(QLabel(repr(library.library.cases()[0].labels))))


def test_no_marker_is_in_any_widget_layer_or_tooltip_even_of_a_new_panel(
    open_window, recommender, cohort, tmp_path, monkeypatch
):
    markers = ("Zfile", "Zfolder", "Zcase", "Zpatient", "Zlabel", "Zreport", "Zcolumn", "Zoutline")
    markers += ("Zset",)
    (folder := tmp_path / "Zfolder").mkdir()
    rows = ["case_id,patient_id,slide,label,report,site"]
    for n in range(2):
        shutil.copy(cohort.table.with_name(f"C{n}.tiff"), folder / f"Zfile{n}.tiff")
        rows.append(f"Zcase{n},Zpatient{n},Zfile{n}.tiff,Zlabel{n},Zreport,Zcolumn")
    (folder / "cases.csv").write_text("\n".join(rows))
    import_cases(tmp_path / "study", CaseSource(folder / "cases.csv"))
    library = Library(tmp_path / "study")
    library.outlines.change(1, [Outline(box(10, 10, 90, 90), None, "Zoutline")])
    CaseSets(library.catalogue).create("Zset", ["Zcase0", "Zcase1"])
    recommender.telling_places = lambda case_ids, label: TellingPlaces(
        places=[TellingPlace(case_id=x, label=label, view=None, basis=None) for x in case_ids]
    )
    match = {"case_id": "Zcase1", "labels": ("Zlabel1",), "view": View(2, 0, 0, 99, 99)}
    recommender.matches = [recommender.matches[0].model_copy(update=match)]
    status = recommender.status().model_copy(update={"problems": ["Zfile1.tiff is damaged."]})
    recommender.status = lambda: status
    for kind in (CarelessPanel, CarelessTab, CarelessWindow):
        monkeypatch.setattr(banners, kind.__name__, kind, raising=False)
    monkeypatch.setattr(layout, "BOTTOM", (*layout.BOTTOM, "banners:CarelessPanel"))
    monkeypatch.setitem(layout.TABS, "New", "banners:CarelessTab")
    monkeypatch.setitem(layout.MENU[1], "New…", "banners:CarelessWindow")

    window = open_window(library, recommender)
    window.viewer.open(folder / "Zfile0.tiff", plugin="napari-shir")
    window.wait_until(lambda: window.answer)
    window.models.open_match.open(recommender.matches[0])
    window.get(Reports).open("Zcase0")
    window.host.open(CaseWindow, "Zcase0")
    window.host.open(ReplayWindow)
    next(x for x in window.get(LibraryBar).menu.actions() if x.text() == "Train…").trigger()
    window.get(Worklist).set_search(set_term("Zset"))
    window.host.open(ArchiveWindow)
    for title in layout.MENU[1]:
        window.choose(title)
    window.get(Footer).open_filter.trigger()
    words = words_on_screen(window)
    assert [x for x in markers if x not in words] == []
    assert (
        window.get(CarelessPanel).isVisible() and "Zcase0" in window.get(CarelessTab).label.text()
    )

    window.models.reading.set_reader("trainee", blinded=True)
    window.wait_until(lambda: window.reading and window.models.slide.layer.source.path is None)
    for kind in (CarelessWindow, CaseWindow, ReplayWindow, ArchiveWindow):
        assert window.host.open(kind) is None
    window.get(CarelessWindow).show()
    window.models.slide.open(folder / "Zfile-missing.tiff")
    words = words_on_screen(window)
    assert [x for x in markers if x in words] == []
    assert not any(dialog.isVisible() for dialog in window.dock.findChildren(QDialog))
    words = open_all_that_is_allowed(window)
    assert [x for x in markers if x in words] == []

    window.models.reading.set_reader("trainee", blinded=False)
    window.wait_until(window.get(CarelessPanel).isVisible)


def test_nothing_is_disclosed_until_the_diagnosis_is_saved(
    open_window, untrained_library, recommender, cohort
):
    library = untrained_library
    library.reports.set_text("C3", "Invasive tumour")
    window = open_window(library, recommender)
    dock, models = window.dock, window.models
    window.get(Worklist).set_search("C3")
    form = window.host.open(ReaderDialog)
    form.name.value, form.blinded.value = "trainee", True
    form.accept()
    window.drop(cohort.table.parent / "C3.tiff")
    window.wait_for_views(1)

    blind = words_on_screen(window)
    assert [x for x in (CARCINOMA, NORMAL, "C3", ".tiff", "Invasive") if x in blind] == []
    assert len(window.viewer.layers) == 1
    assert recommender.asked == []

    window.click(window.get(RecordBar).finish)
    dialog = dock.findChild(FinishDialog)
    assert not dialog.to_archive.isVisible()
    dialog.submit()
    assert dialog.problem.isVisible()
    dialog.diagnosis.typed.setText(NORMAL)
    dialog.confidence.buttons[Confidence.CERTAIN].click()
    dialog.submit()
    window.wait_until(window.get(MatchesPage).results.list.cards[0].isVisible)
    cards, own = window.get(MatchesPage).results.list.matches, window.get(OwnReading)
    assert own.said.full_text == f"You said: {NORMAL}"
    assert own.detail.full_text.endswith(f": {CARCINOMA}")
    assert "C3.tiff" in words_on_screen(window)

    window.viewer.open(cohort.table.parent / "N0.tiff", plugin="napari-shir")
    window.wait_until(
        lambda: models.reading.reading and models.reading.reading.slide.case_id == "N0"
    )
    window.wait_until(lambda: models.slide.layer.source.path is None and models.reading.reading)
    blind = words_on_screen(window)
    assert [x for x in (CARCINOMA, NORMAL, "N0", ".tiff") if x in blind] == []
    path = next(path for path in library.paths.all() if path.origin is Origin.RECORDED)
    assert (path.reader, path.blinded, path.purpose) == ("trainee", True, Purpose.TEACHING)
    (showing,) = library.journal.of(path.id).showings
    assert (showing.kind, showing.view_count) == (ShowingKind.MATCHES, 1)
    assert [m.case_id for m in showing.matches] == [m.case_id for m in cards]
    assert set(cards) == set(recommender.matches)
    assert showing.at > path.finished_at
    assert library.case("C3").labels == (CARCINOMA,)


def test_a_reading_that_was_unblinded_for_a_moment_is_not_a_blinded_one(desk):
    desk.models.reading.set_reader("trainee", blinded=True)
    desk.settle()
    desk.rest_on(300, 250)
    assert desk.library.paths.all()[-1].blinded
    for blinded in (False, True):
        desk.models.reading.set_reader("trainee", blinded)
        desk.settle()
    assert not desk.library.paths.all()[-1].blinded
    assert desk.answer is None


def test_a_fault_does_not_name_the_file(desk, tmp_path):
    desk.models.reading.set_reader("trainee", blinded=True)
    (tmp_path / "carcinoma.svs").write_text("not a slide")
    desk.open(tmp_path / "carcinoma.svs")
    assert desk.notice.error
    assert "carcinoma" not in desk.notice.text


def test_matches_leave_out_the_cases_that_a_study_has_yet_to_ask(
    open_window, untrained_library, recommender
):
    window = open_window(untrained_library, recommender)
    models, cards = window.models, window.get(MatchesPage).results.list
    worklist = window.get(Worklist)
    worklist.set_search(CARCINOMA)
    models.reading.set_reader("trainee", blinded=True)
    window.wait_until(lambda: worklist.rows)
    worklist.open(worklist.row_of("C4"))
    window.wait_for_views(1)
    models.reading.finish(Conclusion((NORMAL,)), lambda error: None)
    window.wait_until(lambda: cards.cards[0].isVisible() and not models.loop.is_busy)
    assert [match.case_id for match in cards.matches] == ["C4", "N0", "N1"]  # not C5
    models.reading.set_reader("trainee", blinded=False)
    window.wait_until(lambda: len(cards.matches) == 4)


def test_a_diagnosis_gives_away_no_case_that_is_still_to_be_read(
    open_window, untrained_library, cohort
):
    library, unread = untrained_library, ["C0", "C1", "C3", "N1", "N3", "N5"]  # C0 is C1's patient
    for case in library.cases():
        is_unread = case.case_id in unread
        library.reports.set_text(case.case_id, f"Crowded glands. {'Zebra' * is_unread}")
        if is_unread:
            library.set_case_labels(case.case_id, ["Zebra"])
    window = open_window(library)
    models, page = window.models, window.get(MatchesPage)

    def assert_no_marker(words=""):
        words += words_on_screen(window)
        assert [x for x in ("Zebra", *unread) if x in words] == []

    def shown(cards):
        window.wait_until(lambda: cards.matches and not models.loop.is_busy)
        return {match.case_id for match in cards.matches}

    # Before blinding: a hidden layer that names its file, a pin, and a log of what was shown.
    for name in ("N3", "C5"):
        window.viewer.open(cohort.table.with_name(f"{name}.tiff"), plugin="napari-shir")
    window.wait_until(lambda: models.reading.reading and page.results.list.matches)
    pinned = next(m for m in page.results.list.matches if m.case_id in unread)
    models.reading.judge(pinned, pinned=True)
    window.get(Worklist).set_search("site=B")
    models.reading.set_reader(models.preferences.current.reader, blinded=True)
    window.wait_until(lambda: models.slide.layer.source.path is None and not models.loop.is_busy)
    models.reading.finish(Conclusion((NORMAL,), Purpose.TEACHING), lambda error: None)

    rest = {"C2", "C4", "N0", "N2", "N4"}
    assert shown(page.results.list) == rest
    assert {d.label: d.count for d in page.results.diagnoses} == {CARCINOMA: 2, NORMAL: 3}
    assert_no_marker()
    window.get(Footer).open_notes.trigger()
    window.get(NotesPanel).box.setPlainText("glands")
    window.wait_until(lambda: models.recommendations.answer.text)
    assert shown(page.results.list) == rest
    models.regions.search(window.views[0])
    assert shown(page.regions.list) == rest
    window.get(Footer).open_filter.trigger()
    window.host.open(ReplayWindow)
    window.wait_until(lambda: window.get(ReplayWindow).isVisible() and not models.loop.is_busy)
    assert_no_marker()
    chart = repr(vars(window.get(ReplayWindow).player.chart))
    assert (NORMAL in chart, "Zebra" in chart) == (True, False)
    assert_no_marker(open_all_that_is_allowed(window))

    # With no search, every case is still to be read.
    models.reading.set_reader("trainee", blinded=False)
    window.get(Worklist).set_search("")
    models.reading.set_reader("trainee", blinded=True)
    window.wait_until(lambda: window.reading and window.reading.reader == "trainee")
    models.reading.finish(Conclusion((NORMAL,), Purpose.TEACHING), lambda error: None)
    window.wait_until(lambda: models.recommendations.answer and not models.loop.is_busy)
    assert (page.results.list.matches, page.results.diagnoses) == ((), [])
    assert page.no_matches.message.text() == (
        "There is no case to compare with yet.\nLeft out: 11 cases that you have still to read."
    )
    assert_no_marker()


def test_matches_and_regions_say_how_many_unread_cases_are_left_out(desk):
    models, sets = desk.models, CaseSets(desk.library.catalogue)
    sets.create("Week 3", ["C5", "N0"])
    models.preferences.update(search=set_term("Week 3"))
    models.reading.set_reader("trainee", blinded=True)
    desk.settle()
    desk.rest_on(300, 250)
    desk.finish(Conclusion((NORMAL,)))
    models.regions.search(desk.views[0])
    desk.settle()
    for result in (models.visible.answer.result, models.visible.region.result):
        assert [match.case_id for match in result.matches] in (["C4", "N1"], ["N1", "C4"])
        assert result.notes == ["Left out: 2 cases that you have still to read."]
    sets.remove("Week 3", ["C5", "N0"])
    models.library.refresh()
    desk.settle()
    assert models.visible.answer.result.notes == []


def test_a_note_that_names_a_slide_is_withheld(desk):
    recommend, note = desk.recommender.recommend, "melanoma.svs is not H&E; only H&E is compared."
    desk.recommender.recommend = lambda *asked, **more: recommend(*asked, **more).model_copy(
        update={"notes": [note]}
    )
    desk.models.reading.set_reader("trainee", blinded=True)
    desk.settle()
    desk.rest_on(300, 250)
    desk.finish(Conclusion((NORMAL,)))
    assert desk.answer.result.notes == [note]
    assert "melanoma" not in " ".join(desk.models.visible.answer.result.notes)
