"""What the import window shows and does. It knows no Qt, and never waits."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path

from psygnal import Signal

from napari_shir.errors import ShirError
from napari_shir.library import CaseSource, ImportOptions, ImportSummary, Library, import_cases
from napari_shir.library.importing.case_folder import read_case_folder
from napari_shir.library.importing.case_table import (
    FIELDS,
    CaseTable,
    open_case_table,
    read_case_table,
)
from napari_shir.library.importing.entries import CaseEntry
from napari_shir.library.importing.opening import is_table
from napari_shir.library.importing.preview import ImportPreview, preview_import
from napari_shir.library.importing.problems import BadRowsError, MissingInput, Problem, Problems
from napari_shir.progress import Progress
from napari_shir.slides.scale import parse_mpp
from napari_shir.viewer.first_run.import_words import NO_SLIDE_COLUMN, TITLES
from napari_shir.viewer.task import CANCELLED, Result, Task

_LIBRARY_NAME = "SHIR library"
_FOLDER_FIELDS = ("slide", "case_id", "label", "patient_id")


def unused_library_folder() -> Path:
    """Not under Documents, which is often copied to a cloud: a library holds reports."""
    names = (_LIBRARY_NAME if n == 1 else f"{_LIBRARY_NAME} {n}" for n in count(1))
    return next(path for name in names if not (path := Path.home() / name).exists())


class ImportForm:
    changed = Signal()
    imported = Signal(Library, ImportSummary)

    def __init__(self, root: Path) -> None:
        self.root: Path | None = root
        self.source: Path | None = None
        self.slide_folder: Path | None = None
        self.table: CaseTable | None = None
        self.header: Sequence[str] = ()
        self.rows: Sequence[tuple[int, Sequence[str]]] = ()  # the table's, or a folder's slides
        self.preview: ImportPreview | None = None
        self.error: str | None = None  # why nothing can be imported, or nothing was
        self.needs_scale = self.leaves_out = self.is_importing = False
        self.options = ImportOptions()
        self.task: Task | None = None
        self._chosen: dict[str, str] = {}
        self._mpp_text = ""
        self._problems: Sequence[Problem] = ()

    @property
    def columns(self) -> dict[str, str]:
        """Each field's header, or an empty one."""
        if (table := self.table) is None:
            return {}
        return dict.fromkeys(FIELDS, "") | {f: table.header[p] for f, p in table.positions.items()}

    @property
    def problems(self) -> Sequence[Problem]:
        if self._mpp_text:
            return [
                problem for problem in self._problems if problem.remedy is not MissingInput.SCALE
            ]
        return self._problems

    @property
    def can_import(self) -> bool:
        is_ready = self.task is None and self.preview is not None and self.preview.cases > 0
        return is_ready and (self.leaves_out or not self.problems)

    def set_source(self, path: Path | None) -> None:
        """The same path again reads it again, and keeps the choices: it may have been mended."""
        if path != self.source:
            self.source, self._chosen, self._mpp_text, self.needs_scale = path, {}, "", False
            self.options = ImportOptions()
        self.table, self.header, self.rows = None, (), ()
        self._read()

    def set_column(self, field: str, header: str) -> None:
        self._chosen = self.columns | self._chosen | {field: header}
        self._read()

    def set_slide_folder(self, folder: Path | None) -> None:
        self.slide_folder = folder
        self._read()

    def set_root(self, root: Path | None) -> None:
        """What an import would overwrite depends on the library."""
        earlier, self.root = self.root, root
        if root != earlier and any(each and Library.exists(each) for each in (earlier, root)):
            self.options = ImportOptions()
            self._read()

    def set_corrects_patients(self, corrects: bool) -> None:
        self.options = replace(self.options, correct_patients=corrects)
        self._read()

    def set_replaces_corrections(self, replaces: bool) -> None:
        self.options = replace(self.options, replace_corrections=replaces)
        self._read()

    def set_mpp(self, text: str) -> None:
        self._mpp_text = text.strip()
        self.changed.emit()

    def set_leaves_out(self, leaves_out: bool) -> None:
        self.leaves_out = leaves_out
        self.changed.emit()

    def start_import(self) -> None:
        if not (self.can_import and (path := self.source)):
            return
        root, mpp_text, columns, folder = self.root, self._mpp_text, self.columns, self.slide_folder
        # Only rows that the user has seen: a fault found on the way stops the import again.
        agreed, options = {problem.place for problem in self.problems}, self.options

        def work(progress: Progress) -> tuple[Library, ImportSummary]:
            checked = _checked_root(root)
            source = CaseSource(path, parse_mpp(mpp_text) if mpp_text else None, columns, folder)
            summary = import_cases(checked, source, progress, lambda p: p.place in agreed, options)
            return Library(checked), summary

        self.error, self.is_importing = None, True
        self._start("Starting the import", work, lambda pair: self.imported.emit(*pair))

    def cancel(self) -> None:
        if self.task:
            self.task.cancel()

    def tick(self) -> None:
        if (task := self.task) is None:
            return
        task.collect()
        if task is self.task and not task.is_running:
            if task.is_cancelled and not self.error:
                self.error = CANCELLED
            self.task, self.is_importing = None, False
            self.changed.emit()

    def _start(
        self, stage: str, work: Callable[[Progress], Result], on_done: Callable[[Result], None]
    ) -> None:
        self.cancel()  # and nothing collects its reply
        self.task = Task(stage, work, on_done, self._refuse)
        self.changed.emit()

    def _read(self) -> None:
        self.preview, self.error, self._problems, self.leaves_out = None, None, (), False
        if (path := self.source) is None:
            self.cancel()
            self.task = None
            self.changed.emit()
            return
        chosen = self._chosen

        def work(progress: Progress) -> CaseTable | list[CaseEntry]:
            return open_case_table(path, chosen) if is_table(path) else read_case_folder(path)

        self._start("Reading", work, lambda found: self._check(path, found))

    def _check(self, path: Path, found: CaseTable | list[CaseEntry]) -> None:
        """The rows are shown at once; seeking their slides can take a while."""
        if isinstance(found, CaseTable):
            self.table, self.header, self.rows = found, found.header, found.rows
            if found.doubled:
                title = TITLES[found.doubled[0]]
                self.error = f"Two columns could be “{title}”. Choose one, or rename the other."
            elif not found.names_material:
                self.error = NO_SLIDE_COLUMN
            if self.error:
                return
        else:
            shown = len(_FOLDER_FIELDS) - all(entry.patient_id is None for entry in found)
            self.header = [TITLES[name] for name in _FOLDER_FIELDS[:shown]]
            cells = (
                (e.places[0], e.case_id, "; ".join(e.labels), e.patient_id or "") for e in found
            )
            self.rows = [(number, row[:shown]) for number, row in enumerate(cells, 1)]
        folder, root, options = self.slide_folder, self.root, self.options

        def work(progress: Progress) -> ImportPreview:
            problems = Problems(path, may_leave_out=lambda problem: True)
            if isinstance(found, CaseTable):
                entries = read_case_table(found, problems, folder, progress)
                return preview_import(entries, problems, root, options, progress)
            return preview_import(found, problems, root, options, progress)

        self._start("Looking for the slides", work, self._take_preview)

    def _take_preview(self, preview: ImportPreview) -> None:
        self.preview, self._problems = preview, preview.problems
        self.needs_scale |= preview.needs_scale

    def _refuse(self, error: ShirError) -> None:
        if isinstance(error, BadRowsError):
            self._problems, self.leaves_out = error.problems, False
            self.needs_scale |= any(p.remedy is MissingInput.SCALE for p in error.problems)
            self.error = "The import stopped at the problems below. Nothing was changed."
        else:
            self.error = str(error)
            self._chosen = self._chosen if self.table else {}  # a chosen column may have gone


def _checked_root(root: Path | None) -> Path:
    """Before the long part, and so that no folder of other files is filled with a library's."""
    if root is None or not root.is_absolute():
        raise ShirError("Under “Library”, choose a folder or type its whole path.")
    is_taken = root.is_file() or any(not path.name.startswith(".") for path in root.glob("*"))
    if is_taken and not Library.exists(root):
        raise ShirError(
            f"{root} holds other files. Under “Library”, choose a library, an empty folder or a "
            "new one."
        )
    return root
