"""Find the slides and reports that a case table's cells name."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from itertools import takewhile
from pathlib import Path

from napari_shir.errors import TableError
from napari_shir.library.importing.case_folder import slide_name
from napari_shir.library.importing.problems import MissingInput, MissingInputError
from napari_shir.slides import find_slides, is_slide


class FileFinder:
    """Resolves a table's cells to files, beside the table or under the slides' folder."""

    def __init__(self, table_folder: Path, slide_folder: Path | None) -> None:
        if slide_folder and not slide_folder.is_dir():
            raise TableError(f"The slides' folder {slide_folder} does not exist.")
        self._table_folder, self._slide_folder = table_folder, slide_folder
        self._searched = slide_folder or table_folder
        self._found: dict[str, Path] = {}

    def beside_table(self, text: str) -> Path:
        """Resolve a path relative to the table's folder."""
        path = Path(text.replace("\\", "/"))
        # A lock file's name, such as ~$a.svs, is no user's home.
        return path.expanduser() if path.parts[:1] == ("~",) else self._table_folder / path

    def slide(self, text: str) -> Path:
        """Find the slide that a cell names by its path or its name, or raise a `TableError`."""
        if text not in self._found:
            self._found[text] = self._find(text.replace("\\", "/"))
        return self._found[text]

    def parts(self, slides: Sequence[Path]) -> list[tuple[str, ...]]:
        """Split each slide's path into the folders below the searched folder, and the slide's name.

        For slides elsewhere, the parts start at the last folder that those slides share.
        """
        top = self._searched.resolve()
        folders = {folder: folder.resolve() for folder in {slide.parent for slide in slides}}
        elsewhere = [folder.parts for folder in folders.values() if not folder.is_relative_to(top)]
        levels = zip(*elsewhere, strict=False)
        shared = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
        ways = {
            given: real.parts[len(top.parts) if real.is_relative_to(top) else max(1, shared - 1) :]
            for given, real in folders.items()
        }
        return [(*ways[slide.parent], slide_name(slide)) for slide in slides]

    def _find(self, text: str) -> Path:
        direct = self.beside_table(text)
        for path in (direct, *self._in_slide_folder(text)):
            if path.is_file() or is_slide(path):
                return path
        if "/" in text:
            cause = f"the slide {direct} does not exist."
            raise MissingInputError(cause, MissingInput.SLIDE_FOLDER)
        found = self._slides_by_name.get(text.casefold(), [])
        if len(found) > 1:
            raise TableError(f"{text} could be {found[0]} or {found[1]}. Give its path.")
        if not found:
            cause = f"no slide {text} is under {self._searched}."
            raise MissingInputError(cause, MissingInput.SLIDE_FOLDER)
        return found[0]

    def _in_slide_folder(self, text: str) -> list[Path]:
        """List where a path could be in the slides' folder, also if that folder has been moved.

        The file's name alone is not enough, as one patient's `1.svs` would pass for another's.
        """
        if (folder := self._slide_folder) is None:
            return []
        _, is_named, rest = f"/{text}".partition(f"/{folder.name}/")
        return [folder / text, folder / rest] if is_named else [folder / text]

    @cached_property
    def _slides_by_name(self) -> dict[str, list[Path]]:
        by_name = defaultdict(list)
        for path in find_slides(self._searched):
            for name in {path.name, slide_name(path)}:
                by_name[name.casefold()].append(path)
        return by_name
