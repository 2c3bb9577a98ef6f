"""What the dock remembers of this user from one day to the next."""

import getpass
from contextlib import suppress
from pathlib import Path
from typing import Any

import platformdirs
from pydantic import BaseModel, Field, ValidationError

from napari_shir.atomic import staged
from napari_shir.viewer.background import Evented


class Remembered(BaseModel, frozen=True):
    """What the preferences' file holds."""

    reader: str = Field(default_factory=getpass.getuser)
    blinded: bool = False
    library: Path | None = None
    slide_id: int | None = None  # the last one opened in that library
    search: str = ""  # that library's worklist
    last_mpp: float | None = None  # the scale that was typed last, to offer it again


def preferences_file() -> Path:
    """Return where this user's preferences are kept."""
    return platformdirs.user_state_path("napari-shir", appauthor=False) / "viewer.json"


class Preferences(Evented):
    """Written at each change, so that a crash neither unblinds a reader nor loses their place."""

    def __init__(self, file: Path | None = None) -> None:
        self.use_file(file)

    def use_file(self, file: Path | None) -> None:
        """Start from this file and write to it. With none, nothing outlasts the dock."""
        self._file, self.current = file, Remembered()
        if file:
            with suppress(OSError, ValidationError):
                self.current = Remembered.model_validate_json(file.read_bytes())

    def update(self, **changes: Any) -> None:
        """Change some of `Remembered`'s fields."""
        earlier, self.current = self.current, self.current.model_copy(update=changes)
        if self._file and self.current != earlier:
            with suppress(OSError), staged(self._file) as path:  # reading goes on without it
                path.write_text(self.current.model_dump_json(), "utf-8")
