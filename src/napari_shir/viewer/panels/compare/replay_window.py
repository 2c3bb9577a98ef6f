"""The window in which a path is replayed, or laid over another."""

from qtpy.QtWidgets import QComboBox, QSizePolicy, QStackedWidget

from napari_shir.viewer.background.events import EventLoop
from napari_shir.viewer.blinding import Reveals
from napari_shir.viewer.panels.compare.player import Player
from napari_shir.viewer.panels.compare.replay import Replay
from napari_shir.viewer.panels.compare.replayed_path import describe
from napari_shir.viewer.panels.compare.two_paths import TwoPaths
from napari_shir.viewer.panels.host import Window
from napari_shir.viewer.widgets.basics import STYLE, Banner, column, label, row
from napari_shir.viewer.widgets.forms import drop_default_buttons


class ReplayWindow(Window):
    """Offers a case's paths, over the player or the comparison of two."""

    reveals = Reveals.OPEN_CASE
    refusal = "Replay is closed in blinded mode until your diagnosis is saved."

    def __init__(self, loop: EventLoop, replay: Replay) -> None:
        super().__init__(styleSheet=STYLE)
        self._replay = replay
        self._listed: object = None
        self.player, self.two_paths, self._pages = Player(loop), TwoPaths(loop), QStackedWidget()
        self.first, self.second, self.problem = QComboBox(), QComboBox(), Banner()
        choices = row(label("Path"), self.first, label("Compare with"), self.second, stretch=1)
        choices.setStretch(3, 1)
        parts = (choices, self.problem, self._pages)
        self.setLayout(column(*parts, spacing=6, fill=[self._pages], margins=(8, 8, 8, 8)))
        for page in (self.player, self.two_paths):
            self._pages.addWidget(page)
            page.pane.failed.connect(replay.fail)
        for choice in (self.first, self.second):
            choice.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
            choice.activated.connect(self._choose)
        self.resize(1080, 640)
        drop_default_buttons(self)
        self.finished.connect(replay.close)
        replay.opened.connect(super().present)
        replay.closed.connect(self.dismiss)
        replay.closed.connect(self.draw)  # which stops play, and lets go of the slides' files

    def present(self, path_id: int | None = None) -> None:
        """Open on this path, or else on those of the open slide, once they have been listed."""
        self._replay.open(path_id)

    def draw(self) -> None:
        replay = self._replay
        if replay.paths is not self._listed:
            self._listed = replay.paths
            self._list_paths()
        self.first.setCurrentIndex(self.first.findData(replay.first_id))
        self.second.setCurrentIndex(max(0, self.second.findData(replay.second_id)))
        self._pages.setCurrentWidget(self.two_paths if replay.second_id else self.player)
        self.player.show_path(replay.path, replay.series, lists_matches=not replay.is_blinded)
        self.two_paths.show_pair(replay.pair)
        self.problem.say(replay.problem, is_error=True)

    def _list_paths(self) -> None:
        paths = self._replay.paths
        # A case that was imported from a folder is named after its file.
        case_id = paths[0].case_id if paths and not self._replay.is_blinded else None
        self.setWindowTitle(f"Replay: {case_id}" if case_id else "Replay")
        self.first.clear()
        self.second.clear()
        self.second.addItem("No other path", None)
        for path in paths:
            for choice in (self.first, self.second):
                choice.addItem(describe(path), path.id)
        self.second.setEnabled(len(paths) > 1)

    def _choose(self) -> None:
        self._replay.choose(self.first.currentData(), self.second.currentData())
