"""The changes that a reader makes to the library's sets of cases. It knows no Qt."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

from napari_shir.library.cases.sets import CaseSets, set_in, set_term
from napari_shir.viewer import models
from napari_shir.viewer.background import Event
from napari_shir.viewer.panels.cases.worklist import Worklist
from napari_shir.wording import counted

Result = TypeVar("Result")


class SetEditor:
    """Changes sets in the background, and says what came of it. `Worklist.sets` lists them."""

    def __init__(
        self,
        notices: models.Notices,
        saves: models.SaveQueue,
        library: models.CurrentLibrary,
        worklist: Worklist,
    ) -> None:
        self.told = Event()  # with a sentence about each change, or why it was refused
        self._library, self._worklist, self._queue = library, worklist, saves.new_edit_queue()
        self.told.connect(partial(notices.tell, names_cases=True))  # a name may be a diagnosis

    def create(self, name: str, case_ids: Sequence[str]) -> None:
        """Make a set of these cases."""
        self._change(
            lambda sets: sets.create(name, case_ids),
            lambda count: f"Made the set {name}, of {counted(count, 'case')}.",
        )

    def add(self, name: str, case_ids: Sequence[str]) -> None:
        """Add cases to a set."""

        def done(count: int) -> str:
            known = len(case_ids) - count
            had = f" It already had {known:,} of those chosen." if known else ""
            return f"Added {counted(count, 'case')} to {name}.{had}"

        self._change(lambda sets: sets.add(name, case_ids), done)

    def remove(self, name: str, case_ids: Sequence[str]) -> None:
        """Take cases out of a set."""
        self._change(
            lambda sets: sets.remove(name, case_ids),
            lambda count: f"Took {counted(count, 'case')} out of {name}.",
        )

    def rename(self, name: str, new_name: str) -> None:
        """Rename a set. If it is the worklist, it stays so."""

        def done(_result: None) -> str:
            self._replace_worklist(name, set_term(new_name))
            return f"The set is now called {new_name}."

        self._change(lambda sets: sets.rename(name, new_name), done)

    def delete(self, name: str) -> None:
        """Delete a set. If it was the worklist, that is now every case."""

        def done(_result: None) -> str:
            self._replace_worklist(name, "")
            return f"Deleted the set {name}. Its cases are still in the library."

        self._change(lambda sets: sets.delete(name), done)

    def _replace_worklist(self, name: str, search: str) -> None:
        if set_in([name], self._worklist.search):
            self._worklist.set_search(search)

    def _change(self, act: Callable[[CaseSets], Result], on_done: Callable[[Result], str]) -> None:
        def done(result: Result) -> None:
            if library is self._library.library:
                self.told.emit(on_done(result))
                self._library.refresh()

        if library := self._library.library:
            work = partial(act, CaseSets(library.catalogue))
            self._queue.submit(work, done, lambda error: self.told.emit(str(error)))
