"""An open library, with the background work that serves it."""

from psygnal import Signal

from napari_shir.api import Client, ManagedServer, Recommender
from napari_shir.api.types import Activity
from napari_shir.library import Library
from napari_shir.library.library import LibraryState
from napari_shir.viewer.adviser import Adviser
from napari_shir.viewer.chores import Chores
from napari_shir.viewer.guide import Guide
from napari_shir.viewer.inquiry import Inquiry
from napari_shir.viewer.lanes import Lane
from napari_shir.viewer.notebook import Notebook
from napari_shir.viewer.pictures import Pictures
from napari_shir.viewer.region_search import RegionSearch
from napari_shir.viewer.report_file import ReportFile
from napari_shir.viewer.saver import Saver
from napari_shir.viewer.scout import Scout

_POLL_S = 1.0


class Workspace:
    archive_changed = Signal()  # by anyone: cases, labels, finished paths, or the model in use

    def __init__(
        self, library: Library, recommender: Recommender | None, notebook: Notebook, saver: Saver
    ) -> None:
        """Without a recommender, the library's model server is joined or started."""
        self.library = library
        self.uses_server = recommender is None or isinstance(recommender, Client)
        self._server: ManagedServer | None = None
        if recommender is None:
            recommender = self._server = ManagedServer(library.root)
        self.recommender = recommender
        self.adviser = Adviser(recommender)
        self.inquiry = Inquiry(library, self.adviser, notebook)
        self.reports = ReportFile(library, saver)
        self.guide = Guide(recommender, self.adviser)
        self.regions = RegionSearch(recommender)
        self.pictures = Pictures(library)
        self.scout = Scout(recommender)
        self.chores = Chores.of(library.root)
        self._state: LibraryState | None = None
        self._polls = Lane("changes", lambda error: None)  # whatever else is tried will say why
        self._next_poll_s = 0.0

    @property
    def busy(self) -> bool:
        lanes = (self.regions.lane, self.pictures.lane, self.inquiry.lane, self.reports.lane)
        return self.adviser.busy or self.guide.busy or any(lane.busy for lane in lanes)

    @property
    def activity(self) -> Activity | None:
        if job := self.chores.job:
            return job.activity
        return self.adviser.status.activity if self.adviser.status else None

    def tick(self, now_s: float) -> None:
        self.inquiry.tick(now_s)
        self.reports.lane.collect()
        self.adviser.tick(now_s)
        self.regions.lane.collect()
        self.pictures.lane.collect()
        self.chores.tick(self.adviser.status, self._state)
        self._polls.collect()
        if now_s >= self._next_poll_s and not self._polls.busy:
            self._next_poll_s = now_s + _POLL_S
            self._polls.submit(self.library.state, self._take_state)

    def close(self) -> None:
        self.chores.close()
        self._polls.close()
        for part in (self.pictures, self.regions, self.inquiry, self.scout, self.reports):
            part.lane.close()
        self.guide.close()
        self.adviser.close()
        if self._server:
            self._server.close()

    def _take_state(self, state: LibraryState) -> None:
        earlier, self._state = self._state, state
        if earlier not in (None, state):
            self.archive_changed.emit()
