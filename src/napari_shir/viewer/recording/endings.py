"""A reading's diagnosis and its amendments, from the reader's form to the library."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime

from napari_shir.errors import LibraryError, ShirError
from napari_shir.library import Conclusion, Library, is_outage
from napari_shir.library.labels.names import label_keys
from napari_shir.paths import BrowsingPath
from napari_shir.viewer.background import ignore
from napari_shir.viewer.background.changes import conclude_late

NO_VIEW = "This reading has no view, so there is nothing to save."


@dataclass(eq=False)
class Ending:
    """A diagnosis that has been given, and who waits to hear that it is safe."""

    conclusion: Conclusion
    at: datetime
    on_done: Callable[[], None] = ignore
    on_error: Callable[[ShirError], None] = ignore
    is_accepted: bool = False  # the reader has been let go on
    is_stored: bool = False  # only the save queue sets it


class Endings:
    """The first of them finishes a reading, and each later one amends it.

    `conclusion`, the two times and `amended_diagnosis` are as the path has them, or will have once
    the library is back. So a blinded reading's `conclusion` keeps its first diagnosis.
    """

    def __init__(self, path: BrowsingPath | None) -> None:
        self.given: tuple[Ending, ...] = ()
        self.conclusion: Conclusion | None = None
        self.finished_at: datetime | None = None
        self.amended_at: datetime | None = None
        self.amended_diagnosis: tuple[str, ...] = ()
        if path and path.finished_at:
            self.conclusion = Conclusion()
            self.follow(path)
            self.given = (
                Ending(self.conclusion, path.finished_at, is_accepted=True, is_stored=True),
            )

    @property
    def has_ended(self) -> bool:
        """Whether the library has the path as finished."""
        return any(ending.is_stored for ending in self.given)

    @property
    def is_delayed(self) -> bool:
        """Whether one of them waits for the library to be back."""
        return any(ending.is_accepted and not ending.is_stored for ending in self.given)

    def follow(self, path: BrowsingPath) -> None:
        """Take up what the library now says of the finished path, such as a label's new name."""
        if self.conclusion and path.finished:
            self.conclusion = replace(
                self.conclusion,
                diagnosis=path.diagnosis,
                purpose=path.purpose,
                confidence=path.confidence,
            )
            self.finished_at, self.amended_at = path.finished_at, path.amended_at
            self.amended_diagnosis = path.amended_diagnosis

    def accept(self, endings: tuple[Ending, ...], is_blinded: bool) -> None:
        """Let the reader go on, since these are saved, or kept until they can be."""
        for ending in endings:
            if ending in self.given and not ending.is_accepted:
                ending.is_accepted = True
                self._apply(ending, is_blinded)
                ending.on_done()

    def withdraw(self, endings: tuple[Ending, ...], error: ShirError) -> bool:
        """Hand a refusal to the form that waits for one of these. Return whether there was one."""
        waiting = [x for x in endings if x in self.given and not (x.is_accepted or x.is_stored)]
        self.given = tuple(ending for ending in self.given if ending not in waiting)
        for ending in waiting:
            ending.on_error(error)
        return bool(waiting)

    def store(self, endings: tuple[Ending, ...], library: Library, path_id: int | None) -> bool:
        """Write those of these that the library lacks, and return whether it lacked any.

        This runs in the save queue.
        """
        due = [ending for ending in endings if ending in self.given and not ending.is_stored]
        refusals = [self._store(ending, library, path_id) for ending in due]
        if refusal := next(filter(None, refusals), None):
            raise refusal
        return bool(due)

    def _store(self, ending: Ending, library: Library, path_id: int | None) -> ShirError | None:
        conclude = library.paths.amend if self.has_ended else library.paths.finish
        is_late, refusal = ending.is_accepted, None
        try:
            if path_id is None:
                raise LibraryError(NO_VIEW)
            if is_late:
                refusal = conclude_late(conclude, path_id, ending.conclusion, ending.at)
            else:
                conclude(path_id, ending.conclusion, ending.at)
        except ShirError as error:
            if is_outage(error) or not is_late:
                raise
            refusal = error  # its path has gone, and trying again would not bring that back
        ending.is_stored = True
        return refusal

    def _apply(self, ending: Ending, is_blinded: bool) -> None:
        earlier, said = self.conclusion, ending.conclusion
        if earlier is None:
            self.conclusion, self.finished_at = said, ending.at
            return
        self.conclusion, self.amended_at = said, ending.at
        if is_blinded:
            self.conclusion = replace(
                said, diagnosis=earlier.diagnosis, confidence=earlier.confidence
            )
            differs = label_keys(said.diagnosis) != label_keys(earlier.diagnosis)
            self.amended_diagnosis = said.diagnosis if differs else ()
