"""Gives views and paths the labels of the outlines under them. It knows no Qt."""

from collections.abc import Sequence
from dataclasses import replace

from psygnal import Signal

from napari_shir.library import Library
from napari_shir.paths import BrowsingPath, Origin, View
from napari_shir.paths.outline_labels import OutlineLabels, label_by_outlines
from napari_shir.paths.view import NO_MARK
from napari_shir.viewer.controller import Controller
from napari_shir.viewer.outlines.board import Board
from napari_shir.viewer.reading import Reading
from napari_shir.wording import counted

_Labelled = list[tuple[BrowsingPath, OutlineLabels]]


class Labelling:
    severity_needed = Signal(tuple, object)  # the labels that have none; what to try again
    confirmation_needed = Signal(str, object)  # the question; what to do on a yes

    def __init__(self, controller: Controller, board: Board) -> None:
        self.path_labels: tuple[str, ...] = ()  # of the open reading
        self._controller, self._lane = controller, board.lane  # it follows the outlines' saves
        self._previews = controller.lanes.open("outline labels")
        self._previewed: object = None
        controller.path_changed.connect(self._follow_path)
        for signal in (controller.archive_changed, board.saved):
            signal.connect(self._preview)

    def label_views(self) -> None:
        """Of the reading on the screen; and its path too, once that is finished."""
        if not (subject := self._subject()):
            return
        library, reading = subject
        views, slide = tuple(reading.views), reading.slide

        def work() -> tuple[OutlineLabels, BrowsingPath | None]:
            finished = (p for p in library.paths.of_slide(slide) if p.finished and not p.blinded)
            own = (p for p in finished if p.reader == reading.reader and {*p.views} & {*views})
            return _labels(library, [views])[0], next(own, None)

        def done(result: tuple[OutlineLabels, BrowsingPath | None]) -> None:
            if self._subject() == subject:
                self._offer(library, reading, *result)

        self._lane.submit(work, done)

    def label_all_paths(self) -> None:
        """The finished ones on this slide. A blinded reader's diagnosis is a result, and stays."""
        if not (subject := self._subject()):
            return
        library, slide = subject[0], subject[1].slide

        def work() -> _Labelled:
            paths = [
                path
                for path in library.paths.of_slide(slide)
                if path.finished and not path.blinded and path.origin is not Origin.PROPOSED
                if any(view.slide_id == slide.id for view in path.views)
            ]
            return list(zip(paths, _labels(library, [path.views for path in paths]), strict=True))

        def done(labelled: _Labelled) -> None:
            if self._subject() == subject:
                self._offer_all(library, labelled)

        self._lane.submit(work, done)

    def _offer(
        self, library: Library, reading: Reading, found: OutlineLabels, path: BrowsingPath | None
    ) -> None:
        if not found.views:
            self._controller.tell("No labelled outline lies under this path's views.")
            return
        if found.unranked:
            self.severity_needed.emit(found.unranked, self.label_views)
            return
        diagnosis = "; ".join(found.path)

        def apply() -> None:
            if self._subject() != (library, reading):
                return
            marks = {
                v: replace(reading.marks.get(v, NO_MARK), label=x) for v, x in found.views.items()
            }
            self._controller.mark_views(marks)
            said = f"Labelled {len(marks)} of {counted(len(reading.views), 'view')}."
            if path:
                self._set(library, [(path, found)], f"{said} The path's diagnosis is {diagnosis}.")
            else:
                self._controller.tell(f"{said} Most severe under the path: {diagnosis}.")

        own = [reading.marks.get(v, NO_MARK).label not in (None, x) for v, x in found.views.items()]
        losses = [
            f"the {'label' if sum(own) == 1 else 'labels'} of {counted(sum(own), 'view')}"
        ] * any(own)
        if path and path.diagnosis and {*path.diagnosis} != {*found.path}:
            losses.append(f"your diagnosis, {'; '.join(path.diagnosis)}, with {diagnosis}")
        if losses:
            self.confirmation_needed.emit(f"This replaces {', and '.join(losses)}.", apply)
        else:
            apply()

    def _offer_all(self, library: Library, labelled: _Labelled) -> None:
        changed = [(p, x) for p, x in labelled if x.path and {*x.path} != {*p.diagnosis}]
        if unranked := sorted({label for _, found in labelled for label in found.unranked}):
            self.severity_needed.emit(tuple(unranked), self.label_all_paths)
        elif changed:
            paths, own = counted(len(changed), "path"), sum(bool(p.diagnosis) for p, _ in changed)
            self.confirmation_needed.emit(
                f"Set the diagnosis of {paths} on this slide from the outlines?\n\nThe reader's "
                f"own diagnosis is replaced in {own} of them. Blinded readings and the "
                "case's labels stay as they are.",
                lambda: self._set(library, changed, f"Labelled {paths}."),
            )
        else:
            self._controller.tell("The outlines change no finished, unblinded path on this slide.")

    def _set(self, library: Library, labelled: _Labelled, said: str) -> None:
        def work() -> None:
            for path, found in labelled:
                library.paths.set_diagnosis(path.id, found.path)

        def done(_result: None) -> None:
            self._controller.tell(said)
            self._controller.refresh()

        self._lane.submit(work, done)

    def _subject(self) -> tuple[Library, Reading] | None:
        workspace, reading = self._controller.workspace, self._controller.reading
        is_open = workspace and reading and not self._controller.is_blind
        return (workspace.library, reading) if is_open and workspace and reading else None

    def _follow_path(self) -> None:
        subject = self._subject()
        if (previewed := subject and (subject, tuple(subject[1].views))) != self._previewed:
            self._previewed, self.path_labels = previewed, ()
            self._preview()

    def _preview(self) -> None:
        """Worked out ahead, so that the Finish dialog need not wait for it."""
        self._previews.drop_newest()
        if (subject := self._subject()) and (views := tuple(subject[1].views)):
            self._previews.submit(
                lambda: _labels(subject[0], [views]),
                self._take_preview,
                lambda error: None,  # the save of those views says why
                only_if_newest=True,
            )

    def _take_preview(self, found: list[OutlineLabels]) -> None:
        self.path_labels = found[0].path


def _labels(library: Library, paths: Sequence[Sequence[View]]) -> list[OutlineLabels]:
    slide_ids = {view.slide_id for views in paths for view in views}
    outlines = {slide_id: library.outlines.of(slide_id) for slide_id in slide_ids}
    severity = library.label_list.severities()
    return [label_by_outlines(views, outlines, severity) for views in paths]
