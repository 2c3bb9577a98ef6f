"""The open library, and the recommender that serves it."""

from pathlib import Path

from napari_shir.api import Client, ManagedServer, Recommender
from napari_shir.errors import LibraryError
from napari_shir.library import Library
from napari_shir.library.library import LibraryState
from napari_shir.viewer.background import Event, Evented, EventLoop, Timer, WorkQueue
from napari_shir.viewer.background.save_queue import SaveQueue
from napari_shir.viewer.state.preferences import Preferences

_POLL_S = 1.0


class CurrentLibrary(Evented):
    """Opens libraries, and says when the open one has been changed, by anyone."""

    def __init__(self, loop: EventLoop, preferences: Preferences, saves: SaveQueue) -> None:
        self.library: Library | None = None
        self.recommender: Recommender | None = None
        self.state: LibraryState | None = None  # None until it has been read
        self.closing = Event()  # another is about to open, so drop what belongs to this one
        self.opened = Event()
        self.edited = Event()  # its cases, labels, finished paths, or the model in use
        self._preferences, self._saves = preferences, saves
        self._server: ManagedServer | None = None
        self._openings = saves.new_queue()
        self._polls = WorkQueue(loop, is_routine=True)
        self._poll_timer = Timer(loop, self._poll)
        saves.recovered.connect(self.resume)  # the last library may have been missing until now
        saves.recovered.connect(self.refresh)

    @property
    def uses_server(self) -> bool:
        """Whether the model runs in another process."""
        return self._server is not None or isinstance(self.recommender, Client)

    def resume(self) -> None:
        """Open the user's last library, unless another has been asked for."""
        root = self._preferences.current.library
        if root and self.library is None and not self._openings.is_busy:
            self._openings.submit(lambda: _reopen(root), self.use)

    def open(self, root: Path, create: bool = False) -> None:
        """Open the library in a folder, in the background."""
        self._openings.submit(lambda: Library(root, create), self.use)

    def use(self, library: Library, recommender: Recommender | None = None) -> None:
        """Switch to a library. Without a recommender, its model server is joined or started."""
        self.closing.emit()
        self.close()
        self._saves.take_up(library)
        if recommender is None:
            recommender = self._server = ManagedServer(library.root)
        self.library, self.recommender, self.state = library, recommender, None
        if self._preferences.current.library != library.root:
            self._preferences.update(library=library.root, slide_id=None, search="")
        self._polls.restart()
        self._poll_timer.start(0)
        self.opened.emit()

    def refresh(self) -> None:
        """Have everything catch up with an edit now, rather than at the next check."""
        self.edited.emit()

    def close(self) -> None:
        """Let go of the model server."""
        if self._server:
            self._server.close()
        self._server = None

    def _poll(self) -> None:
        # Colleagues and commands write to the library too, and a network share sends no events.
        def take(state: LibraryState | None) -> None:
            self._poll_timer.start(_POLL_S)
            earlier, self.state = self.state, state or self.state
            if earlier not in (None, self.state):
                self.refresh()

        if self.library:  # on an error, whatever else is tried will say why
            self._polls.submit(self.library.state, take, lambda error: take(None))


def _reopen(root: Path) -> Library:
    if not Library.exists(root):
        advice = "Check that its drive is connected, or open another."
        raise LibraryError(f"Your last library is not at {root}. {advice}")
    return Library(root, create=False)
