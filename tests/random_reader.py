"""A reader who does anything that the window offers, and what must hold after each action."""

import random

import numpy as np
from qtpy.QtCore import QEvent, QPoint, QPointF, Qt
from qtpy.QtGui import QEnterEvent
from qtpy.QtWidgets import QAbstractButton, QApplication, QComboBox, QMenu

from napari_shir.library.cases.case_list import key_of
from napari_shir.library.erasure.removal import remove_case
from napari_shir.paths.coverage import shows_whole_slide
from napari_shir.slides import Rect
from napari_shir.viewer.canvas.overlays import CONTOURS, HEATMAP, NUMBERS, OUTLINE, TRAIL
from napari_shir.viewer.panels.cases.page import CasesPage
from napari_shir.viewer.panels.cases.worklist import Worklist
from napari_shir.viewer.panels.compare.match_panel import MatchPanel
from napari_shir.viewer.panels.compare.overview import SlideMap
from napari_shir.viewer.panels.finish import FinishDialog
from napari_shir.viewer.panels.gallery.panel import Gallery
from napari_shir.viewer.panels.library_bar import LibraryBar
from napari_shir.viewer.panels.matches.cards import MatchCard
from napari_shir.viewer.panels.matches.page import MatchesPage
from napari_shir.viewer.panels.notes.footer import Footer
from napari_shir.viewer.panels.notes.panel import NotesPanel
from napari_shir.viewer.panels.notes.report_view import ReportView
from napari_shir.viewer.panels.outlines.panel import OutlinePanel
from napari_shir.viewer.panels.path import PathPage
from napari_shir.viewer.panels.reader import ReaderDialog
from napari_shir.viewer.panels.record_bar import RecordBar
from napari_shir.viewer.panels.teaching.archive_window import ArchiveWindow
from napari_shir.viewer.panels.tools.bar import SlideTools
from napari_shir.viewer.panels.tools.correction_dialog import CorrectionDialog
from napari_shir.viewer.panels.tools.linked_panel import LinkedSlidePanel
from napari_shir.viewer.panels.tools.linked_slide import LinkedSlide
from napari_shir.viewer.panels.tools.measuring import Measuring
from napari_shir.viewer.panels.tools.tray import SlideTray
from napari_shir.viewer.search.query import Scope
from napari_shir.viewer.widgets.ui import Clickable
from stamping import stamp
from windows import LEFT

KEYS = [Qt.Key.Key_H, Qt.Key.Key_PageDown, Qt.Key.Key_G, Qt.Key.Key_Escape] * 2 + [
    getattr(Qt.Key, f"Key_{name}") for name in (*"135FTNPMSD", "PageUp", "Left", "Down")
]
WEIGHTS = {
    "press_key": 12,
    "look": 8,
    "click": 14,
    "choose_from_menu": 4,
    "choose_from_list": 2,
    "open_case": 2,
    "open_file": 2,
    "draw": 3,
    "write_notes": 2,
    "finish": 2,
    "change_reader": 1,
    "change_layers": 3,
    "open_library": 1,
    "change_display": 1,
    "change_case": 1,
    "visit": 3,
    "refine": 3,
    "compare": 3,
    "measure": 2,
    "open_other_stain": 2,
    "correct_scale": 1,
    "keep_set": 1,
    "browse_archive": 1,
}


class RandomReader:
    def __init__(self, window, recommenders, files, seed):
        """`recommenders` has one for each library that may be opened."""
        self.window, self.dock, self.models = window, window.dock, window.models
        self.recommenders, self.files, self.random = recommenders, files, random.Random(seed)
        self.done = []
        self._typed_for = {}  # each typed diagnosis' reader and stamps
        self._measured_on = {}  # each measurement's stamps
        self._opened_on = {}  # each shown report's stamp

    def act(self):
        (name,) = self.random.choices(list(WEIGHTS), list(WEIGHTS.values()))
        if QApplication.activeModalWidget():
            name = "click"
        self.done.append(name)
        getattr(self, name)()
        if settles := self.random.random() < 0.4:
            self.settle()
        else:
            self.tick()
        self.check(settles)

    def settle(self):
        self.tick()
        self.window.settle()

    def tick(self):
        """Let the recorder take a sample, and the dock catch up with what is due."""
        self.window.rest(0.03)
        self.models.loop.run()
        QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)

    def pick(self, options):
        return self.random.choice(options) if options else None

    def usable(self, kinds):
        modal = QApplication.activeModalWidget()
        parts = (MatchPanel, Gallery, SlideMap, SlideTools, SlideTray, LinkedSlidePanel)
        owners = [modal] if modal else [self.dock, *map(self.window.get, parts)]
        found = [x for owner in owners if owner for x in owner.findChildren(kinds)]
        return [x for x in found if x.isVisible() and x.isEnabled()]

    def press_key(self):
        self.done.append(key := self.pick(KEYS))
        self.window.qtbot.keyClick(self.window.canvas, key)

    def look(self):
        if self.models.slide.is_usable and self.models.slide.layer in self.window.viewer.layers:
            x, y = self.random.randrange(300), self.random.randrange(300)
            self.models.camera.go_to(Rect(x, y, side := self.pick([60, 150, 400]), side))
            for _ in range(self.pick([1, 8, 8])):
                self.tick()

    def click(self):
        self.dock.tabs.setCurrentIndex(self.pick([0, 0, 0, 0, 1, 1, 2, 3]))
        if control := self.pick(self.usable((QAbstractButton, Clickable))):
            if isinstance(control, Clickable):
                self.done.append(type(control).__name__)
                self.window.qtbot.mouseClick(control, LEFT)
            else:
                self.done.append(control.text())
                control.click()
        if popup := QApplication.activePopupWidget():
            self._trigger(popup) if isinstance(popup, QMenu) else self._use_popup(popup)

    def choose_from_menu(self):
        self._trigger(self.pick([m for m in self.dock.findChildren(QMenu) if self._can_open(m)]))

    def choose_from_list(self):
        if (choice := self.pick(self.usable(QComboBox))) and choice.count():
            choice.setCurrentIndex(position := self.random.randrange(choice.count()))
            self.done.append(choice.currentText())
            choice.activated.emit(position)

    def open_case(self):
        worklist = self.window.get(Worklist)
        if self.random.random() < 0.3:
            self.window.get(CasesPage).search.setText(
                self.pick(["", "site=A", "carcinoma", "nothing"])
            )
        elif worklist.rows:
            worklist.open(self.random.randrange(len(worklist.rows)))

    def open_file(self):
        if self.random.random() < 0.5:
            self.window.drop(self.pick(self.files))
        else:
            self.window.viewer.open(self.pick(self.files), plugin="napari-shir")

    def draw(self):
        starts = [self.window.get(PathPage).draw_view, self.window.get(OutlinePanel).draw_outline]
        if self.models.visible.is_blind or self.random.random() < 0.6:
            self.pick(starts).click()
        else:
            self.window.get(MatchesPage).scope.draw_region.trigger()
        if self.random.random() < 0.8:
            self._drag()

    def measure(self):
        tools = self.window.get(SlideTools)
        self.pick([tools.ruler, tools.area]).click()
        self._drag()

    def refine(self):
        self.dock.tabs.setCurrentIndex(0)
        page = self.window.get(MatchesPage)
        controls = [x for card in self.usable(MatchCard)[:2] for x in (card.like, card.unlike)]
        controls += [page.undo_mark, *page.scope.choices.values()]
        if control := self.pick([x for x in controls if x.isVisible()]):
            self.done.append(control.text())
            control.click()

    def compare(self):
        self.dock.tabs.setCurrentIndex(0)
        for card in self.usable(MatchCard)[: self.pick([1, 2, 5])]:
            QApplication.sendEvent(card, QEnterEvent(QPointF(), QPointF(), QPointF()))
            self.window.qtbot.mouseClick(card, LEFT, Qt.KeyboardModifier.ShiftModifier)
            self.tick()
        self.window.qtbot.keyRelease(self.window.canvas, Qt.Key.Key_Shift)

    def open_other_stain(self):
        if slide := self.pick([x for x in self.window.get(SlideTray).slides if x.isVisible()]):
            slide.beside.click() if self.random.random() < 0.6 else slide.clicked.emit()

    def correct_scale(self):
        self.window.get(SlideTools).correct.click()
        if isinstance(dialog := QApplication.activeModalWidget(), CorrectionDialog):
            dialog.scale.setText(self.pick(["0.5", "1", "1,1", "forty"]))
            dialog.submit()

    def keep_set(self):
        library = self.models.library.library
        cases = [case.case_id for case in library.cases()]
        library.sets.create(name := f"Week {len(self.done)}", self.random.sample(cases, 3))
        self.models.library.refresh()
        self.window.get(Worklist).set_search(f'set:"{name}"')

    def browse_archive(self):
        if window := self.window.host.open(ArchiveWindow):
            self.settle()
            self.window.qtbot.mouseClick(window.grid.viewport(), LEFT, pos=QPoint(60, 60))
            window.dismiss()

    def write_notes(self):
        box = self.window.get(NotesPanel).box
        if (
            self.window.get(Footer).notes.isEnabled()
            and not box.isReadOnly()
            and self.models.reading.reading
        ):
            self.window.get(Footer).open_notes.trigger()
            box.insertPlainText(f"{self._stamp()}\n")

    def finish(self):
        self.window.get(RecordBar).finish.click()
        if isinstance(dialog := QApplication.activeModalWidget(), FinishDialog):
            reading = self.models.reading.reading
            dialog.diagnosis.typed.setText(typed := f"Diagnosis {len(self.done)}")
            self._typed_for[typed] = (reading.reader, self._stamps())
            self.pick(list(dialog.confidence.buttons.values())).click()
            if self.random.random() < 0.7:
                dialog.submit(goes_on=self.random.random() < 0.3)

    def change_reader(self):
        form = self.window.host.open(ReaderDialog)
        form.name.value = self.pick(["reader-1", "reader-1", "reader-2"])
        form.blinded.value = self.random.random() < 0.4
        form.accept()

    def change_layers(self):
        viewer = self.window.viewer
        self.done.append(change := self.pick(["hide", "hide", "remove", "select", "move", "clear"]))
        if (layer := self.pick(list(viewer.layers))) is None:
            return
        self.done.append(layer.name)
        if change == "hide":
            layer.visible = not layer.visible
        elif change == "remove":
            viewer.layers.remove(layer)
        elif change == "select":
            viewer.layers.selection.active = layer
        elif change == "move":
            viewer.layers.move(viewer.layers.index(layer), 0)
        else:
            viewer.layers.clear()

    def open_library(self):
        self.models.library.use(*self.pick(list(self.recommenders.items())))

    def change_display(self):
        viewer = self.window.viewer
        self.done.append(display := self.pick(["flat", "flat", "flat", "3D", "grid"]))
        viewer.dims.ndisplay = 3 if display == "3D" else 2
        viewer.canvas.grid.enabled = display == "grid"

    def change_case(self):
        """As a colleague would, to the case on the screen or to one of its matches."""
        library, reading = self.models.library.library, self.models.reading.reading
        cases = [case.case_id for case in library.cases()]
        near = [reading.slide.case_id] if reading else []
        near += [match.case_id for match in self.window.get(MatchesPage).results.list.matches[:1]]
        if case_id := self.pick([x for x in near if x in cases]):
            if self.random.random() < 0.5:
                remove_case(library, case_id)
            else:
                library.set_case_labels(case_id, ["Polyp"])
            self.models.library.refresh()

    def visit(self):
        self.dock.tabs.setCurrentIndex(0)
        if card := self.pick(self.usable(MatchCard)):
            self.window.qtbot.mouseClick(self.pick([card, card, card.report, card.pin]), LEFT)

    def check(self, is_settled):
        """The slide, the path and every answer on the screen belong together."""
        models, dock = self.models, self.dock
        reading, advice, own = models.reading.reading, models.recommendations.answer, self._stamps()
        slides = [x for x in self.window.viewer.layers if "shir_slide" in x.metadata and x.visible]
        assert slides in ([], [models.slide.layer])
        if reading:
            assert reading.slide.path.name == models.slide.path.name
            assert {self._stamp(view.slide_id) for view in reading.views} <= own
            assert self.window.get(Worklist).current == key_of(reading.slide)
            given = reading.conclusion.diagnosis if reading.conclusion else ()
            for reader, stamps in filter(None, map(self._typed_for.get, given)):
                assert reader == reading.reader and stamps & own
            assert {self._stamp(view.slide_id) for view in models.query.views} <= own
        if advice and is_settled:
            assert advice.views == models.query.views
            assert advice.marks.verdicts == models.refinement.marks
            if reading and reading.views and models.query.scope is Scope.PATH:
                assert list(advice.views) == reading.views
        self._check_tools(own)

        page, words = self.window.get(MatchesPage), []
        for cards in (page.results.list.cards, page.regions.list.cards):
            shown = [card.match for card in cards if card.isVisibleTo(page)]
            words += [m.passage for m in shown if not (reading and m.case_id in reading.pins)]
        words += [row.diagnosis.label for row in page.results.rows if row.isVisibleTo(page)]
        opened = [*models.open_match.matches] if self.window.get(MatchPanel).isVisible() else []
        opened += [x.match for x in self.window.get(Gallery).board.rows if x.isVisible()]
        words += [m.passage for m in opened if m and not (reading and m.case_id in reading.pins)]
        words += (
            self.window.get(NotesPanel).box.toPlainText().splitlines()
            if self.window.get(NotesPanel).isVisible()
            else []
        )
        assert {word.partition(">")[0] + ">" for word in words if word} <= own
        reports = [x for x in dock.findChildren(ReportView) if x.isVisible()]
        assert not (models.visible.is_blind and (words or reports))
        for window in reports:
            assert self._opened_on.setdefault(window, self._stamp()) in own
        self._check_layers(is_settled)

    def _check_tools(self, own):
        """At most one panel is beside the slide, and nothing of the last slide is still in use."""
        window, slide = self.window, self.models.slide.record
        beside = [x for x in (MatchPanel, Gallery, LinkedSlidePanel) if window.get(x).isVisible()]
        assert len(beside) <= 1
        assert len(self.models.open_match.matches) <= 4
        if other := window.get(LinkedSlide).other:
            assert other.case_id == slide.case_id
        if pointed := self.models.open_match.pointed:
            assert pointed.slide_id == slide.id
        if window.get(Measuring).text:
            assert self._measured_on.setdefault(window.get(Measuring).text, own) & own

    def _drag(self):
        canvas, qtbot = self.window.canvas, self.window.qtbot
        shares = (0.8, 1.0, self.random.uniform(1.1, 1.3))
        corners = [canvas.rect().center() * share for share in shares]
        corners[1].setX(corners[0].x())
        qtbot.mousePress(canvas, LEFT, pos=corners[0])
        for corner in corners[1:]:
            qtbot.mouseMove(canvas, corner)
            self.tick()
        qtbot.mouseRelease(canvas, LEFT, pos=corners[-1])

    def _use_popup(self, popup):
        controls = [x for x in popup.findChildren(QAbstractButton) if x.isVisible()]
        if control := self.pick(controls):
            self.done.append(control.text())
            control.click()
        popup.close()

    def _check_layers(self, is_settled):
        models, layers = self.models, {x.name: x for x in self.window.viewer.layers}
        reading = None if models.visible.is_blind else models.reading.reading
        here = [v for v in reading.views if v.slide_id == reading.slide.id] if reading else []
        painted = {
            name: np.asarray(layers[name].data)
            for name in (HEATMAP, CONTOURS, TRAIL, NUMBERS, OUTLINE)
            if name in layers and layers[name].visible
        }
        if models.evidence.map:
            assert models.evidence.map.levels[0] == reading.slide.id
        assert reading or models.overlays.heatmap is None
        if reading is None:
            if models.drawing.sketch:
                painted.pop(OUTLINE, None)
            assert not [name for name, data in painted.items() if data.any()]
        elif is_settled and NUMBERS in painted:
            boxed = [v for v in here if not shows_whole_slide(v.rect, reading.slide.bounds)]
            assert painted[NUMBERS].tolist() == [[view.y, view.x] for view in boxed]

    def _stamp(self, slide_id=None):
        library, reading = self.models.library.library, self.models.reading.reading
        if slide_id and not (reading and slide_id == reading.slide.id):
            return stamp(library, library.slide(slide_id))
        return stamp(library, reading.slide if reading else None)

    def _stamps(self):
        """An answer may have been asked for before the slide joined a case."""
        library, reading = self.models.library.library, self.models.reading.reading
        lone = [f"<{library.root.name} {reading.slide.id}>"] if reading else []
        return {self._stamp(), *lone}

    def _can_open(self, menu):
        openers = {
            self.window.get(LibraryBar).menu: self.window.get(LibraryBar).opener,
            self.window.get(Footer).menu: self.window.get(Footer).opener,
            self.window.get(MatchesPage).scope.menu: self.window.get(MatchesPage).scope.more,
            self.window.get(OutlinePanel).menu: self.window.get(OutlinePanel).more,
        }
        return menu in openers and openers[menu].isEnabled() and not openers[menu].isHidden()

    def _trigger(self, menu):
        menu.hide()
        actions = [
            x for x in menu.actions() if x.isEnabled() and x.text() and "sample" not in x.text()
        ]  # that one trains
        if action := self.pick(actions):
            self.done.append(action.text())
            action.trigger()
