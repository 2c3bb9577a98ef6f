"""What a blinded reader may be told of a fault, and of what a search has left out."""

from collections.abc import Sequence

from napari_shir.errors import ShirError, SlideError
from napari_shir.slides import SLIDE_SUFFIXES
from napari_shir.wording import NO_OTHER_PATIENT

_LEFT_OUT = "Cases that you have still to read are left out."
_NONE_LEFT = (
    "There is no case to compare with yet: those that you have still to read are left out. "
    "Each one that you finish can then appear here."
)


def blinded_notes(notes: Sequence[str]) -> list[str]:
    """An answer's notes, with the reason why it has fewer matches or none."""
    others = [without_file_names(note) for note in notes if note != NO_OTHER_PATIENT]
    return [*others, _NONE_LEFT if NO_OTHER_PATIENT in notes else _LEFT_OUT]


def without_file_names(error: ShirError | str) -> str:
    """A slide's name, or its folder's, can be its diagnosis."""
    text = str(error)
    if isinstance(error, SlideError) or any(suffix in text.lower() for suffix in SLIDE_SUFFIXES):
        return "A slide cannot be used. The reason names its file: leave blinded mode to see it."
    return text
