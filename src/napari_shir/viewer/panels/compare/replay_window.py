"""The window in which a path is replayed, or compared with another."""

from qtpy.QtWidgets import QStackedWidget

from napari_shir.paths import BrowsingPath, Origin
from napari_shir.viewer.models import EventLoop, Reveals, Thumbnails
from napari_shir.viewer.panels.compare.player import Player
from napari_shir.viewer.panels.compare.replay import Replay, diagnosis_text, reader_name
from napari_shir.viewer.panels.compare.two_paths import TwoPaths
from napari_shir.viewer.panels.host import Window
from napari_shir.viewer.widgets import ui
from napari_shir.wording import counted


class ReplayWindow(Window):
    """Offers a case's paths, over the player or the comparison of two."""

    reveals = Reveals.OPEN_CASE
    refusal = "Replay is closed in blinded mode until your diagnosis is saved."

    def __init__(self, loop: EventLoop, replay: Replay, pictures: Thumbnails) -> None:
        super().__init__(styleSheet=ui.STYLE)
        self._replay = replay
        self._listed: object = None
        self.player, self.two_paths = Player(loop), TwoPaths(loop, pictures)
        self._pages = QStackedWidget()
        self.first, self.second, self.problem = ui.DropDown(), ui.DropDown(), ui.Banner()
        captioned = (ui.label("Route"), self.first, ui.label("Compare with"), self.second)
        choices = ui.row(*captioned, stretch=1)
        choices.setStretch(3, 1)
        parts = (choices, self.problem, self._pages)
        self.setLayout(ui.column(*parts, spacing=6, fill=[self._pages], margins=(8, 8, 8, 8)))
        for page in (self.player, self.two_paths):
            self._pages.addWidget(page)
            page.pane.failed.connect(replay.fail)
        for choice in (self.first, self.second):
            choice.activated.connect(self._choose)
        self.resize(1080, 640)
        self.drop_default_buttons()
        self.finished.connect(replay.close)
        replay.opened.connect(super().present)
        replay.closed.connect(self.dismiss)
        replay.closed.connect(self.draw)  # which stops play, and lets go of the slides' files

    def present(self, path_id: int | None = None) -> None:
        """Open on this path, or else on those of the open slide, once they have been listed."""
        self._replay.open(path_id)

    def draw(self) -> None:
        """List the paths, and show the player for one or the comparison for two."""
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
        entries = [(_describe(path), path.id) for path in paths]
        self.first.offer(entries)
        self.second.offer([("No other route", None), *entries])
        self.second.setEnabled(len(paths) > 1)

    def _choose(self) -> None:
        self._replay.choose(self.first.currentData(), self.second.currentData())


def _describe(path: BrowsingPath) -> str:
    """Describe a path in one line, to choose it by."""
    began = path.views[0].seen_at or path.finished_at
    is_read = path.origin is not Origin.PROPOSED
    parts = (
        reader_name(path),
        f"{began.astimezone():%Y-%m-%d %H:%M}" if began and is_read else None,
        counted(len(path.views), "view"),
        "blinded" if path.blinded else None,
        diagnosis_text(path) if is_read else None,
    )
    return " · ".join(filter(None, parts))
