"""A cache of open slides, for code that reads the same few many times."""

from functools import lru_cache

from napari_shir.slides.identity import SlideFile
from napari_shir.slides.slide import Slide


class OpenSlides:
    """Keeps open the `most` slides that were used last. Any thread may call it.

    A file that changes or goes is still noticed, because a `Slide` checks before every read.
    """

    def __init__(self, most: int) -> None:
        self._open = lru_cache(most)(lambda file: file.open())

    def open(self, file: SlideFile) -> Slide:
        """Return the slide, opening it unless it is open already."""
        return self._open(file)

    def clear(self) -> None:
        """Let go of every slide, so that its file is released and is opened afresh next time."""
        self._open.cache_clear()
