"""Opens replay on a slide's or a case's paths, and closes it when a reader must not see them."""

from functools import partial

from qtpy.QtCore import QObject
from qtpy.QtWidgets import QWidget

from napari_shir.library import Library
from napari_shir.paths import BrowsingPath
from napari_shir.viewer.compare.replay_window import ReplayWindow
from napari_shir.viewer.controller import Controller

_WHILE_BLIND = "Replay is closed in blinded mode until your diagnosis is saved."
_OTHER_CASE = "In blinded mode, only the case that you have just finished can be replayed."
_NO_PATH = "This slide has no path to replay yet."


class ReplaySection(QObject):
    def __init__(self, controller: Controller, dock: QWidget) -> None:
        super().__init__(dock)
        self._controller, self._dock = controller, dock
        self._lane = controller.lanes.open("paths")
        self.window: ReplayWindow | None = None  # made when first opened
        self._slide_id: int | None = None  # whose paths are shown, with those of its case
        self._opened_under = self._terms()
        self._clock_s = 0.0
        controller.archive_changed.connect(self._catch_up)

    def show_state(self) -> None:
        if (terms := self._terms()) != self._opened_under:
            self._opened_under = terms
            self._close()
        earlier_s, self._clock_s = self._clock_s, self._dock.clock_s
        if self.window:
            self.window.player.advance(self._clock_s - earlier_s)

    def close_windows(self) -> None:
        self._controller.archive_changed.disconnect(self._catch_up)
        self._close()

    def open(self, path_id: int | None = None) -> None:
        """On this path, or else on those of the slide that is being read."""
        controller, reading = self._controller, self._controller.reading
        if controller.is_blind:
            controller.tell(_WHILE_BLIND)
        elif (workspace := controller.workspace) and (reading or path_id is not None):
            self.show_state()
            library, own_slide_id = workspace.library, reading.slide.id if reading else 0
            if reading:
                reading.save_journal()
            follows_reading = path_id is None or controller.memory.last.blinded

            def work() -> tuple[int, list[BrowsingPath]]:
                slide_id = own_slide_id
                if path_id is not None and not follows_reading:
                    slide_id = library.paths.get(path_id).views[0].slide_id
                return slide_id, _paths_on(library, slide_id)

            self._lane.submit(work, lambda found: self._show(path_id, *found), only_if_newest=True)

    def _terms(self) -> object:
        """What the window was opened under. In blinded mode that includes the reading."""
        controller = self._controller
        if controller.memory.last.blinded:
            return controller.workspace, controller.reading, controller.is_blind
        return controller.workspace

    def _close(self) -> None:
        self._lane.drop_newest()
        if self.window and self.window.isVisible():
            self.window.reject()

    def _show(self, path_id: int | None, slide_id: int, paths: list[BrowsingPath]) -> None:
        controller, workspace = self._controller, self._controller.workspace
        if workspace is None or self._terms() != self._opened_under:
            return
        if path_id is not None and path_id not in [path.id for path in paths]:
            controller.tell(_OTHER_CASE)
        elif not paths:
            controller.tell(_NO_PATH)
        else:
            own = [path for path in paths if path.reader == controller.memory.last.reader]
            window = self.window = self.window or ReplayWindow(controller.lanes, self._dock)
            self._slide_id, is_blinded = slide_id, controller.memory.last.blinded
            window.show_paths(workspace, paths, path_id or (own or paths)[-1].id, is_blinded)
            window.show()
            window.raise_()
            window.activateWindow()

    def _catch_up(self) -> None:
        """A path that has been removed is not left on the screen."""
        window, workspace = self.window, self._controller.workspace
        if window and window.isVisible() and workspace and self._slide_id and not self._lane.busy:
            work = partial(_paths_on, workspace.library, self._slide_id)
            self._lane.submit(work, self._take_changes, only_if_newest=True)

    def _take_changes(self, paths: list[BrowsingPath]) -> None:
        window, workspace = self.window, self._controller.workspace
        if window and window.isVisible() and workspace and paths != window.paths:
            if (chosen := window.first.currentData()) in [path.id for path in paths]:
                window.show_paths(workspace, paths, chosen, self._controller.memory.last.blinded)
            else:
                self._close()


def _paths_on(library: Library, slide_id: int) -> list[BrowsingPath]:
    return library.paths.of_slide(library.slide(slide_id)) if library.has_slide(slide_id) else []
