"""The plugin's one widget. It joins the sections to the controller, and drives the controller."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from napari.settings import get_plugin_settings
from qtpy.QtCore import QEvent, QSize
from qtpy.QtGui import QCloseEvent, QShowEvent
from qtpy.QtWidgets import (
    QApplication,
    QFileDialog,
    QMainWindow,
    QOpenGLWidget,
    QSizePolicy,
    QStackedWidget,
    QTabBar,
    QWidget,
)

from napari_shir.slides import SLIDE_SUFFIXES
from napari_shir.viewer.blinding import without_file_names
from napari_shir.viewer.cases.section import CasesSection
from napari_shir.viewer.chores import left_jobs
from napari_shir.viewer.closing import CloseGuard, OpenWork
from napari_shir.viewer.compare.beside import BesideSection
from napari_shir.viewer.compare.overview import OverviewSection
from napari_shir.viewer.compare.replay import ReplaySection
from napari_shir.viewer.controller import Controller
from napari_shir.viewer.drops import SlideDrops
from napari_shir.viewer.exchange.section import ExchangeSection
from napari_shir.viewer.first_run.section import FirstRunSection
from napari_shir.viewer.isolation import isolated
from napari_shir.viewer.job_progress import JobProgress
from napari_shir.viewer.keys import POWER_KEYS, Keys
from napari_shir.viewer.matches_page import MatchesPage
from napari_shir.viewer.memory import Memory, memory_file
from napari_shir.viewer.outlines.section import OutlineSection
from napari_shir.viewer.path_page import PathPage
from napari_shir.viewer.pen import Pen
from napari_shir.viewer.presence import Lookout
from napari_shir.viewer.pulse import Pulse
from napari_shir.viewer.text_section import TextSection
from napari_shir.viewer.training.section import TrainingSection
from napari_shir.viewer.upkeep.section import UpkeepSection
from napari_shir.viewer.widgets.basics import STYLE, Banner, button, column, label, row
from napari_shir.viewer.widgets.finish_dialog import FinishDialog
from napari_shir.viewer.widgets.forms import connect_all
from napari_shir.viewer.widgets.library_bar import LibraryBar
from napari_shir.viewer.widgets.overlay_panel import OVERLAY_KEY
from napari_shir.viewer.widgets.reader_dialog import ReaderDialog
from napari_shir.viewer.widgets.record_bar import RecordBar, ScalePrompt
from napari_shir.wording import DISCLAIMER

PLUGIN = "napari-shir"
_WIDTH_PX = 360


class Section(Protocol):
    def show_state(self) -> None:
        """Called on every tick, so it must cost next to nothing."""

    def close_windows(self) -> None: ...


class ShirDock(QWidget):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__()
        self.viewer = napari_viewer
        self.controller = controller = Controller(napari_viewer, Memory(memory_file()))
        self._settings = get_plugin_settings(PLUGIN)
        self.library_bar, self.record_bar = LibraryBar(), RecordBar()
        self.scale_prompt = ScalePrompt()
        self._dismiss, self.cancel = button("OK"), button("Cancel")
        self.notice, self.problem = Banner(self._dismiss), Banner()
        self.drawing = Banner(self.cancel)
        self._dismiss_news = button("OK")
        self.unsaved, self.delivered = Banner(tone="caution"), Banner(self._dismiss_news)
        self.close_guard = CloseGuard(self, self._open_work)
        self._sections: list[Section] = [
            text := TextSection(controller, self),
            cases := CasesSection(controller, self),
            outlines := OutlineSection(controller, self),
            beside := BesideSection(controller, self),
            overview := OverviewSection(controller, self),
            replay := ReplaySection(controller, self),
            first_run := FirstRunSection(controller, self),
            training := TrainingSection(controller, self),
            exchange := ExchangeSection(controller, self),
            upkeep := UpkeepSection(controller, self),
        ]
        self.text, self.cases, self.outlines, self.beside = text, cases, outlines, beside
        self.overview, self.replay, self.first_run = overview, replay, first_run
        self.training, self.exchange, self.upkeep = training, exchange, upkeep
        self.matches = MatchesPage(controller, cases.worklist)
        self.path = PathPage(controller, outlines.panel)
        self.tabs, self._pages, self._workbench = QTabBar(), QStackedWidget(), QWidget()
        self._drops, self._lookout, self._progress = (
            SlideDrops(self),
            Lookout(self),
            JobProgress(self),
        )
        self._canvas: QOpenGLWidget | None = None
        self._pen: Pen | None = None
        self._has_ticked = False
        self._pulse = Pulse(self, self._tick, self._listen)
        self._lay_out()
        self._connect()
        self._keys = self._bind_keys()
        self._show_state()

    @property
    def clock_s(self) -> float:
        return self._pulse.clock_s

    def sizeHint(self) -> QSize:
        return QSize(_WIDTH_PX, 900)

    def shut_down(self) -> None:
        """Save what is pending, and let go of the server."""
        if self._pulse.is_running:
            self._pulse.stop()
            self.viewer.scene.camera.events.disconnect(self._stir)
            self._keys.release()
            self._progress.close()
            self.viewer.layers.events.removing.disconnect(self._enter_canvas_context)
            self._drops.deleteLater()
            self.close_guard.stop()
            for section in self._sections:
                section.close_windows()
            self.controller.tools.cancel_drawing()
            if self._pen:
                with suppress(RuntimeError):  # the window is being closed
                    self._pen.show_state()
                self._pen.deleteLater()
                self._pen = None
            self.controller.close()

    def show_page(self, page: QWidget) -> None:
        self.tabs.setCurrentIndex(self._pages.indexOf(page))

    def finish_reading(self) -> FinishDialog | None:
        controller = self.controller
        if (reading := controller.reading) is None or controller.workspace is None:
            return None
        notes = controller.workspace.inquiry.text
        dialog = FinishDialog(
            reading, self, notes, controller.is_blind, self.outlines.path_labels()
        )

        def follow_reading() -> None:
            if controller.reading is not reading:  # a slide that was still opening has arrived
                dialog.done(FinishDialog.DialogCode.Rejected)

        controller.reading_changed.connect(follow_reading)
        dialog.finished.connect(lambda: controller.reading_changed.disconnect(follow_reading))
        dialog.submitted.connect(lambda conclusion: controller.finish(conclusion, dialog.end))
        dialog.finished.connect(lambda: controller.set_concluding(False))
        dialog.accepted.connect(lambda: self.show_page(self.matches))
        controller.set_concluding(True)
        dialog.open()
        return dialog

    def edit_reader(self) -> ReaderDialog:
        controller = self.controller
        dialog = ReaderDialog(controller.memory.last, self)
        dialog.accepted.connect(
            lambda: controller.set_reader(dialog.name.value, dialog.blinded.value)
        )
        dialog.open()
        return dialog

    def showEvent(self, event: QShowEvent) -> None:
        window = self.window()
        self._drops.watch(window)
        if isinstance(window, QMainWindow):
            self._canvas = window.centralWidget().findChild(QOpenGLWidget)
        if self._pen is None and self._canvas is not None and self._pulse.is_running:
            self._pen = Pen(self.controller, self._canvas, self)
            self.overview.attach(self._canvas)
            self.close_guard.watch(window, self._canvas)

    def closeEvent(self, event: QCloseEvent) -> None:
        self.shut_down()

    def changeEvent(self, event: QEvent) -> None:
        # napari closes a dock by taking its widget out.
        if event.type() == QEvent.Type.ParentChange and self.parent() is None:
            self.shut_down()

    def _lay_out(self) -> None:
        self.setStyleSheet(STYLE)
        self.setMinimumWidth(_WIDTH_PX - 20)
        # Or napari puts a spacer below it, which takes more room with each dock that is opened.
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)
        self.tabs.setDrawBase(False)
        pages = {"Matches": self.matches, "Path": self.path, "Cases": self.cases.page}
        for title, page in pages.items():
            self.tabs.addTab(title)
            self._pages.addWidget(page)
        bench = column(self.cases.bar, self.record_bar, self.scale_prompt, self.tabs, spacing=3)
        bench.addSpacing(2)
        bench.addWidget(self._pages, 1)
        self._workbench.setLayout(bench)
        layout = column(self.library_bar, self.problem, self.unsaved, self.delivered, spacing=3)
        layout.setContentsMargins(8, 2, 8, 2)
        layout.addWidget(self.first_run.welcome, 1)
        layout.addWidget(self._workbench, 1)
        # These come and go below the cards, which therefore never move.
        for part in (self.training.nudge, self.notice, self.drawing, self.text):
            layout.addWidget(part)
        layout.addLayout(row(label(DISCLAIMER, "quiet"), self.text.opener))
        self.setLayout(layout)

    def _connect(self) -> None:
        controller, library_bar, record_bar = self.controller, self.library_bar, self.record_bar
        actions: list[tuple[Any, Callable[[], object]]] = [
            (library_bar.open_slide.triggered, self._choose_slide),
            (library_bar.open_slide_folder.triggered, self._choose_slide_folder),
            (library_bar.open_library.triggered, partial(self._choose_library, create=False)),
            (library_bar.new_library.triggered, partial(self._choose_library, create=True)),
            (library_bar.open_sample.triggered, self.first_run.open_sample),
            (library_bar.import_cases.triggered, self.first_run.import_cases),
            (library_bar.import_paths.triggered, self.exchange.import_paths),
            (library_bar.export_paths.triggered, self.exchange.export_paths),
            (library_bar.edit_labels.triggered, self.cases.edit_labels),
            (library_bar.history.triggered, self.cases.show_history),
            (library_bar.check.triggered, self.upkeep.check),
            (library_bar.back_up.triggered, self.upkeep.back_up),
            (library_bar.edit_reader.triggered, self.edit_reader),
            (library_bar.train.clicked, self.training.open),
            (library_bar.cancel.clicked, controller.on_workspace(lambda w: w.chores.cancel())),
            (library_bar.index.clicked, controller.on_workspace(lambda w: w.chores.index())),
            (library_bar.index.clicked, controller.dismiss_notice),  # that it was cancelled
            (record_bar.record.clicked, self._record_or_pause),
            (record_bar.undo.clicked, controller.undo),
            (record_bar.finish.clicked, self.finish_reading),
            (record_bar.look_next.clicked, controller.tools.look_next),
            (self.path.replay.clicked, self.replay.open),
            (self.cases.case_opened, partial(self.show_page, self.matches)),
            (self._dismiss.clicked, controller.dismiss_notice),
            (self._dismiss_news.clicked, controller.saver.dismiss_news),
            (self.cancel.clicked, controller.tools.cancel_drawing),
        ]
        connect_all(actions)
        for part in (self.matches, self.cases, self.beside):
            part.report_asked.connect(self.text.open_report)
        self.cases.replay_asked.connect(self.replay.open)
        self.tabs.currentChanged.connect(self._pages.setCurrentIndex)
        self.scale_prompt.answered.connect(controller.set_scale)
        self._drops.dropped.connect(controller.open_slide)
        self.viewer.layers.events.removing.connect(self._enter_canvas_context)
        self.viewer.scene.camera.events.connect(self._stir)
        # When the window closes, this widget gets no event of its own.
        self.destroyed.connect(lambda: controller.close())
        QApplication.instance().aboutToQuit.connect(self.shut_down)

    def _bind_keys(self) -> Keys:
        controller, painter = self.controller, self.controller.painter

        def zoom_to(power: float) -> None:
            if controller.is_on_slide:
                controller.stage.zoom_to(power)

        return Keys(
            self.viewer,
            {
                OVERLAY_KEY: lambda: painter.show(not painter.is_shown),
                "PageDown": partial(self.cases.step, 1),
                "PageUp": partial(self.cases.step, -1),
                **{key: partial(zoom_to, power) for key, power in POWER_KEYS.items()},
            },
        )

    def _enter_canvas_context(self) -> None:
        """napari frees a removed layer in whichever OpenGL context is current.

        After the dock has been painted that is the window's own, and the next frame can crash.
        """
        if self._canvas is not None:
            with suppress(RuntimeError):  # the window is being closed
                self._canvas.makeCurrent()

    def _stir(self) -> None:
        self._pulse.stir()

    def _tick(self) -> None:
        controller, replay = self.controller, self.replay.window
        if not self._has_ticked:  # by now, whoever opened the dock has named any library
            self._has_ticked = True
            controller.resume()
        controller.recorder.rule.dwell_s = self._settings.recording.dwell_s
        is_elsewhere = self.beside.has_pointer
        presence = self._lookout.presence(self._canvas, controller.on_screen, is_elsewhere)
        with isolated():
            controller.tick(self.clock_s, presence)
        self._keys.follow(controller.stage.layer)
        self._show_state()
        if controller.busy or (replay and replay.isVisible()):
            self._stir()
        if controller.workspace and controller.workspace.adviser.awaits_answer:
            self._pulse.listen()

    def _listen(self) -> bool:
        """An answer is shown as it comes, and does not wait for the next tick."""
        if workspace := self.controller.workspace:
            workspace.adviser.tick(self.clock_s)
        return bool(workspace and workspace.adviser.awaits_answer)

    def _show_state(self) -> None:
        controller = self.controller
        workspace, notice, drawing = (
            controller.workspace,
            controller.notice,
            controller.tools.drawing,
        )
        for section in self._sections:
            with isolated():
                section.show_state()
        self.first_run.welcome.setVisible(self.first_run.wants_room)
        self._workbench.setVisible(not self.first_run.wants_room)
        self.library_bar.show_state(controller)
        self.record_bar.show_state(controller)
        self.scale_prompt.ask(controller.needs_scale)
        self.matches.show_state(is_cramped=self.text.notes.is_open)
        self.path.show_state()
        self.drawing.say(drawing.instruction if drawing else None)
        if self._pen:
            self._pen.show_state()
        self.notice.say(notice.text if notice else None, bool(notice and notice.is_error))
        problem = workspace.adviser.problem if workspace and not controller.is_blind else None
        if problem and controller.blinding:
            problem = without_file_names(problem)
        self.problem.say(problem, is_error=True)
        self.unsaved.say(controller.unsaved_status)
        self.delivered.say(controller.saver.news)
        job = workspace.chores.job if workspace else None
        self._progress.show(job or next(iter(left_jobs()), None))

    def _open_work(self) -> OpenWork:
        controller, importer = self.controller, self.first_run.import_window
        tasks = self.exchange.running()
        if importer and importer.form.is_importing:
            tasks.append("The import of cases")
        losses = [f"{task} has not finished, and closing cancels it." for task in tasks]
        if problem := controller.secure():
            losses.append(f"Some of your work is saved nowhere, and closing loses it. {problem}")
        own = controller.workspace.chores.users_job if controller.workspace else None
        jobs = (own, self.upkeep.caretaker.job, *left_jobs())
        return OpenWork(losses, [job for job in jobs if job and job.is_running])

    def _record_or_pause(self) -> None:
        controller = self.controller
        if controller.reading and controller.reading.is_finished:
            controller.read_again()
        else:
            controller.set_recording(controller.recorder.is_paused)

    def _choose_slide(self) -> None:
        patterns = " ".join(f"*{suffix}" for suffix in SLIDE_SUFFIXES)
        path, _ = QFileDialog.getOpenFileName(
            self, "Open slide", "", f"Slides ({patterns});;All (*)"
        )
        if path:
            self.controller.open_slide(Path(path))

    def _choose_slide_folder(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "Open a slide's folder"):
            self.controller.open_slide(Path(folder))

    def _choose_library(self, create: bool) -> None:
        title = "Choose a folder for the new library" if create else "Open library"
        if folder := QFileDialog.getExistingDirectory(self, title):
            self.controller.open_library(Path(folder), create)
