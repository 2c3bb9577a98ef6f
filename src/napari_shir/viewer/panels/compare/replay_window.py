"""The window in which a path is replayed, or laid over another."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from qtpy.QtWidgets import QComboBox, QDialog, QSizePolicy, QStackedWidget, QWidget

from napari_shir.errors import ShirError
from napari_shir.paths import BrowsingPath
from napari_shir.viewer.blinding import without_file_names
from napari_shir.viewer.compare.history import Answer, History, describe
from napari_shir.viewer.compare.player import Player
from napari_shir.viewer.compare.two_paths import Pairing, TwoPaths
from napari_shir.viewer.lanes import Lanes
from napari_shir.viewer.widgets.basics import STYLE, Banner, column, label, row
from napari_shir.viewer.widgets.forms import drop_default_buttons
from napari_shir.viewer.workspace import Workspace

_SIZE_PX = (1080, 640)


class ReplayWindow(QDialog):
    """It only reads the library, and never touches napari's camera."""

    def __init__(self, lanes: Lanes, parent: QWidget) -> None:
        super().__init__(parent)
        self.paths: Sequence[BrowsingPath] = ()
        self._workspace: Workspace | None = None
        self._is_blinded = False
        # Apart, so that a model that is still loading holds up no other path.
        self._reads, self._requests = lanes.open("replay"), lanes.open("replay-requests")
        pixels = lanes.open("replay-pixels"), lanes.open("overlap-pixels")
        self.player, self.two_paths = Player(pixels[0]), TwoPaths(pixels[1])
        self.first, self.second, self.problem = QComboBox(), QComboBox(), Banner()
        self._pages = QStackedWidget()
        choices = row(label("Path"), self.first, label("Compare with"), self.second, stretch=1)
        choices.setStretch(3, 1)
        layout = column(spacing=6)
        layout.setContentsMargins(8, 8, 8, 8)
        layout.addLayout(choices)
        layout.addWidget(self.problem)
        layout.addWidget(self._pages, 1)
        for page in (self.player, self.two_paths):
            self._pages.addWidget(page)
            page.pane.failed.connect(self._say)
        for choice in (self.first, self.second):
            choice.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
            choice.activated.connect(self._show_choice)
        self.setLayout(layout)
        self.setStyleSheet(STYLE)
        self.resize(*_SIZE_PX)
        drop_default_buttons(self)
        self.finished.connect(self._clear)

    def show_paths(
        self, workspace: Workspace, paths: Sequence[BrowsingPath], path_id: int, is_blinded: bool
    ) -> None:
        self.paths, self._workspace, self._is_blinded = paths, workspace, is_blinded
        # A case that was imported from a folder is named after its file.
        case_id = None if is_blinded else paths[0].case_id
        self.setWindowTitle(f"Replay: {case_id}" if case_id else "Replay")
        self.first.clear()
        self.second.clear()
        self.second.addItem("No other path", None)
        for path in paths:
            for choice in (self.first, self.second):
                choice.addItem(describe(path), path.id)
        self.first.setCurrentIndex(self.first.findData(path_id))
        self.second.setEnabled(len(paths) > 1)
        self._show_choice()

    def _clear(self) -> None:
        self._reads.drop_newest()
        self._requests.drop_newest()
        self.problem.say(None)
        self.player.show_history(None, lists_matches=not self._is_blinded)
        self.two_paths.show_pairing(None)

    def _show_choice(self) -> None:
        if self._workspace is None:
            return
        self._clear()
        if self.second.currentData() == self.first.currentData():
            self.second.setCurrentIndex(0)
        read = partial(History.read, self._workspace.library)
        first, position = self.paths[self.first.currentIndex()], self.second.currentIndex()
        self._pages.setCurrentWidget(self.two_paths if position else self.player)
        if position:
            second, show = self.paths[position - 1], self.two_paths.show_pairing
            self._reads.submit(lambda: Pairing.of(read(first), read(second)), show, self._say, True)
        else:
            self._reads.submit(partial(read, first), self._play, self._say, True)

    def _play(self, history: History) -> None:
        if self._is_blinded:  # what another reader was shown counts this one's unread cases
            history = replace(history, shown=())
        self.player.show_history(history, lists_matches=not self._is_blinded)
        if prefixes := history.prefixes_to_compute():
            self._compute(history, prefixes, ())

    def _compute(self, history: History, prefixes: list[int], done: tuple[Answer, ...]) -> None:
        """One at a time, so that the chart grows and another path can take over."""
        is_done = len(done) == len(prefixes)
        remark = "" if is_done else f"Working: {len(done)} of {len(prefixes)}…"
        if is_done and not any(answer.differential for answer in done):
            remark = "It offers no diagnosis for these views."
        self.player.show_answers(done, is_computed=True, remark=remark)

        def fail(error: ShirError) -> None:
            self.player.show_answers(done, is_computed=True, remark="It could not be finished.")
            self._say(error)

        if self._workspace and not is_done:
            recommender, blinding = self._workspace.recommender, self._workspace.inquiry.blinding
            self._requests.submit(
                partial(history.compute, recommender, prefixes[len(done)], blinding),
                lambda answer: self._compute(history, prefixes, (*done, answer)),
                fail,
                only_if_newest=True,
            )

    def _say(self, error: ShirError) -> None:
        self.problem.say(without_file_names(error) if self._is_blinded else str(error), True)
