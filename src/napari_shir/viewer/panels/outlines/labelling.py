"""Gives views and paths the labels of the outlines under them. It knows no Qt."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from napari_shir.library import Library
from napari_shir.paths import NO_MARK, BrowsingPath, Origin, View
from napari_shir.paths.outline import OutlineLabels, label_by_outlines
from napari_shir.viewer import models
from napari_shir.viewer.background import Callback, Event, WorkQueue, ignore
from napari_shir.viewer.panels.outlines.store import SlideOutlines
from napari_shir.viewer.recording.reading import Reading
from napari_shir.wording import counted

_Labelled = list[tuple[BrowsingPath, OutlineLabels]]


class OutlineLabelling:
    """Labels from outlines on request, and asks before it replaces anyone's own label.

    `path_labels` are the most severe under the open reading. There are none for a blind reader, or
    while a severity is missing. They are worked out ahead, so that the Finish dialog need not wait.
    """

    def __init__(
        self,
        loop: models.EventLoop,
        notices: models.Notices,
        saves: models.SaveQueue,
        library: models.CurrentLibrary,
        reading: models.CurrentReading,
        disclosure: models.Disclosure,
        store: SlideOutlines,
    ) -> None:
        self.path_labels: tuple[str, ...] = ()
        self.severity_needed = Event()  # with the labels that have none; answer with `go_on`
        self.confirmation_needed = Event()  # with the question, and what to call on a yes
        self._notices, self._library, self._reading = notices, library, reading
        self._disclosure, self._queue = disclosure, saves.new_queue()
        self._edits = saves.new_edit_queue()
        self._previews = WorkQueue(loop, ignore)  # the save of those views says what is wrong
        self._previewed: object = None
        self._waiting: tuple[Sequence[str], Callback] | None = None  # labels, and what they hold up
        reading.switched.connect(self._stop_waiting)
        reading.views_changed.connect(self._follow_path)
        library.edited.connect(self._preview)
        store.saved.connect(self._preview)
        self._follow_path()

    def label_views(self) -> None:
        """Label the views of the reading on the screen, and its path too once that is finished."""
        if (reading := self._disclosure.reading) is None:
            return
        library, views, slide = reading.library, tuple(reading.views), reading.slide

        def work() -> tuple[OutlineLabels, BrowsingPath | None]:
            finished = (p for p in library.paths.of_slide(slide) if p.finished and not p.blinded)
            own = (p for p in finished if p.reader == reading.reader and {*p.views} & {*views})
            return _labels(library, [views])[0], next(own, None)

        self._read(work, lambda result: self._offer(reading, *result))

    def label_all_paths(self) -> None:
        """Label the slide's finished paths. A blinded diagnosis is a result, and stays."""
        if (reading := self._disclosure.reading) is None:
            return
        library, slide = reading.library, reading.slide

        def work() -> _Labelled:
            paths = [
                path
                for path in library.paths.of_slide(slide)
                if path.finished and not path.blinded and path.origin is not Origin.PROPOSED
                if any(view.slide_id == slide.id for view in path.views)
            ]
            return list(zip(paths, _labels(library, [path.views for path in paths]), strict=True))

        self._read(work, partial(self._offer_all, library))

    def go_on(self) -> None:
        """Take up the labelling that waited for severities, if they have been set by now."""
        waiting, self._waiting = self._waiting, None
        if waiting is None or (reading := self._disclosure.reading) is None:
            return
        labels, again = waiting

        def take(severities: dict[str, int]) -> None:
            if severities.keys() >= {*labels}:
                again()
            else:
                self._notices.tell("Nothing was labelled, since a severity is still not set.")

        # Behind the edits, the last of which may be the severity that the reader has just set.
        read = reading.library.label_list.severities
        self._edits.submit(read, take, is_wanted=lambda: reading is self._disclosure.reading)

    def _read(self, work: Callback, on_done: Callable[[Any], object]) -> None:
        """Read after the saves so far. The reply is dropped if the reading has changed."""
        reading = self._disclosure.reading
        self._queue.submit(work, on_done, is_wanted=lambda: reading is self._disclosure.reading)

    def _stop_waiting(self) -> None:
        self._waiting = None

    def _offer(self, reading: Reading, found: OutlineLabels, path: BrowsingPath | None) -> None:
        if not found.views:
            self._notices.tell("No labelled outline lies under this route's views.")
            return
        if found.unranked:
            self._waiting = (found.unranked, self.label_views)
            self.severity_needed.emit(found.unranked)
            return
        diagnosis, labels = "; ".join(found.path), found.views.items()

        def apply() -> None:
            if reading is not self._disclosure.reading:
                return
            marks = {v: replace(reading.marks.get(v, NO_MARK), label=x) for v, x in labels}
            self._reading.mark_views(marks)
            said = f"Labelled {len(marks)} of {counted(len(reading.views), 'view')}."
            if path:
                said += f" The route's diagnosis is {diagnosis}."
                self._set(reading.library, [(path, found)], said)
            else:
                self._notices.tell(f"{said} Most severe under the route: {diagnosis}.")

        losses = []
        if own := sum(reading.marks.get(v, NO_MARK).label not in (None, x) for v, x in labels):
            losses.append(f"the {'label' if own == 1 else 'labels'} of {counted(own, 'view')}")
        if path and path.diagnosis and {*path.diagnosis} != {*found.path}:
            losses.append(f"your diagnosis, {'; '.join(path.diagnosis)}, with {diagnosis}")
        if losses:
            self.confirmation_needed.emit(f"This replaces {', and '.join(losses)}.", apply)
        else:
            apply()

    def _offer_all(self, library: Library, labelled: _Labelled) -> None:
        changed = [(p, x) for p, x in labelled if x.path and {*x.path} != {*p.diagnosis}]
        if unranked := tuple(sorted({label for _, found in labelled for label in found.unranked})):
            self._waiting = (unranked, self.label_all_paths)
            self.severity_needed.emit(unranked)
        elif changed:
            paths, own = counted(len(changed), "route"), sum(bool(p.diagnosis) for p, _ in changed)
            self.confirmation_needed.emit(
                f"Set the diagnosis of {paths} on this slide from the outlines?\n\nThe reader's "
                f"own diagnosis is replaced in {own} of them. Blinded readings and the "
                "case's labels stay as they are.",
                partial(self._set, library, changed, f"Labelled {paths}."),
            )
        else:
            self._notices.tell("The outlines change no finished, unblinded route on this slide.")

    def _set(self, library: Library, labelled: _Labelled, said: str) -> None:
        def work() -> None:
            for path, found in labelled:
                library.paths.set_diagnosis(path.id, found.path)

        def done(_result: None) -> None:
            self._notices.tell(said)
            self._library.refresh()

        self._edits.submit(work, done)

    def _follow_path(self) -> None:
        reading = self._disclosure.reading
        if (previewed := reading and (reading, tuple(reading.views))) != self._previewed:
            self._previewed, self.path_labels = previewed, ()
            self._preview()

    def _preview(self) -> None:
        def take(found: list[OutlineLabels]) -> None:
            self.path_labels = found[0].path

        self._previews.drop_latest()
        if (reading := self._disclosure.reading) and (views := tuple(reading.views)):
            self._previews.submit_latest(partial(_labels, reading.library, [views]), take)


def _labels(library: Library, paths: Sequence[Sequence[View]]) -> list[OutlineLabels]:
    slide_ids = {view.slide_id for views in paths for view in views}
    outlines = {slide_id: library.outlines.of(slide_id) for slide_id in slide_ids}
    severity = library.label_list.severities()
    return [label_by_outlines(views, outlines, severity) for views in paths]
