"""The one message that the dock shows until it is dismissed or replaced."""

from dataclasses import dataclass

from napari_shir.errors import ShirError
from napari_shir.viewer.background import Evented


@dataclass(frozen=True)
class Notice:
    """A message, as it was given. `VisibleState.notice` is what may be shown of it."""

    text: str
    error: ShirError | None = None
    names_cases: bool = False


class Notices(Evented):
    """Holds the newest message for the reader."""

    def __init__(self) -> None:
        self.current: Notice | None = None

    def tell(self, text: str, names_cases: bool = False) -> None:
        """Show a message. One that `names_cases` is kept from a blinded reader."""
        self.current = Notice(text, None, names_cases)

    def warn(self, error: ShirError) -> None:
        """Show an error."""
        self.current = Notice(str(error), error)

    def dismiss(self) -> None:
        """Take the message away."""
        self.current = None
