"""One thing that is wrong with a library, and what puts it right."""

from collections.abc import Callable
from dataclasses import dataclass

from napari_shir.api.check_report import CheckFinding, Part
from napari_shir.errors import ShirError
from napari_shir.library import Library


@dataclass(frozen=True)
class Damage:
    part: Part
    problem: str
    remedy: str = ""  # what `repair` does; without one, what the user must do
    repair: Callable[[], object] | None = None

    def treated(self, library: Library) -> CheckFinding:
        repaired, remedy = False, self.remedy
        if self.repair:
            try:
                library.require_writable("this was not repaired")
                self.repair()
                repaired = True
            except (ShirError, OSError) as error:
                remedy = str(error)
        return CheckFinding(part=self.part, problem=self.problem, repaired=repaired, remedy=remedy)
