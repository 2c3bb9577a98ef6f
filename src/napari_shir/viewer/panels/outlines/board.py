"""The outlines of the slide on the screen, saved as they change. It knows no Qt."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from psygnal import Signal

from napari_shir.errors import ShirError
from napari_shir.library import Library, SlideRecord
from napari_shir.library.importing.run import import_outlines
from napari_shir.paths import Outline
from napari_shir.paths.geojson import FoundOutlines, read_outlines
from napari_shir.viewer.backlog import Backlog, Save
from napari_shir.viewer.changes import OutlineEdit
from napari_shir.viewer.controller import Controller
from napari_shir.wording import counted


class Board:
    saved = Signal()

    def __init__(self, controller: Controller) -> None:
        self.slide: SlideRecord | None = None
        self.outlines: tuple[Outline, ...] = ()
        self.labels: list[str] = []  # the library's
        self.lane = controller.lanes.open("outlines")
        self._controller = controller
        self._library: Library | None = None
        self._backlogs: dict[Path, Backlog] = {}  # by library

    def take_up(self, library: Library | None, slide: SlideRecord | None) -> None:
        self._library, self.slide, self.outlines = library, slide, ()
        self.lane.drop_newest()
        self.reload()

    def reload(self) -> None:
        if not ((library := self._library) and (slide := self.slide)):
            return

        def work() -> tuple[list[Outline], list[str]]:
            return library.outlines.of(slide.id), library.label_list.names()

        def take(found: tuple[list[Outline], list[str]]) -> None:
            self.outlines, self.labels = tuple(found[0]), found[1]
            for save in self._backlog(library).saves:
                if isinstance(edit := save.change, OutlineEdit) and edit.is_on(slide):
                    self._apply(*edit.outlines())

        self.lane.submit(work, take, only_if_newest=True)

    def change(self, added: Sequence[Outline] = (), removed: Sequence[Outline] = ()) -> None:
        def done(_result: None) -> None:
            self.reload()
            self.saved.emit()

        if (library := self._library) and self.slide and (added or removed):
            self.lane.drop_newest()  # what is being read lacks this change
            self._apply(added, removed)
            edit = OutlineEdit.of(self.slide, added, removed)
            save = Save(edit, partial(edit.save, library), done)
            self._controller.saver.save(self._backlog(library), save, self.lane)

    def import_file(self, file: Path) -> None:
        self.add_found(lambda: read_outlines(file), file.name)

    def add_found(
        self,
        find: Callable[[], FoundOutlines],
        source: str,
        then: Callable[[], None] = lambda: None,
    ) -> None:
        """They go to this slide, whichever is on the screen by the time that they are read."""
        if not ((library := self._library) and (slide := self.slide)):
            return

        def work() -> str:
            from shapely import box  # slow to import

            found, glass = find(), box(0, 0, slide.width, slide.height)
            inside = [outline for outline in found.outlines if outline.polygon.intersects(glass)]
            if not inside:
                raise ShirError(
                    f"No outline of {source} lies on this slide, which is {slide.width:,} × "
                    f"{slide.height:,} px. Open the slide that they were drawn on."
                )
            known = {outline.polygon for outline in library.outlines.of(slide.id)}
            new = len({outline.polygon for outline in inside} - known)
            renamed = import_outlines(library, slide.id, inside, source)
            skipped = {
                **found.skipped,
                "off-slide outline": len(found.outlines) - len(inside),
                "duplicate": len(inside) - new,
            }
            parts = [f"Added {counted(new, 'outline')}.", FoundOutlines((), skipped).skipped_text]
            return " ".join(filter(None, [*parts, *map(str, renamed)]))

        def done(summary: str) -> None:
            then()
            self._controller.tell(summary)
            self._controller.refresh()  # their labels may be new to the library

        self.lane.submit(work, done)

    def _apply(self, added: Sequence[Outline], removed: Sequence[Outline]) -> None:
        gone = set(removed)
        self.outlines = tuple(dict.fromkeys([*(x for x in self.outlines if x not in gone), *added]))

    def _backlog(self, library: Library) -> Backlog:
        return self._backlogs.setdefault(library.root, Backlog(library, "A change to the outlines"))
