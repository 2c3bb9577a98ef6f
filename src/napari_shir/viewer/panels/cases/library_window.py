"""What the windows of a case, of the labels and of the history share."""

from typing import Any

from napari_shir.viewer.panels.cases.editors import LibraryEditor
from napari_shir.viewer.panels.host import Window
from napari_shir.viewer.widgets.basics import Banner, button


class LibraryWindow(Window):
    """Draws a `LibraryEditor`. It appears once that has something to show."""

    def __init__(self, editor: LibraryEditor, title: str = "") -> None:
        super().__init__(windowTitle=title)
        self.message, self._close = Banner(), button("Close", on_click=self.reject)
        self._source = editor
        self._drawn: Any = None
        editor.loaded.connect(self._appear)
        editor.gone.connect(self.dismiss)

    def present(self, task: str = "") -> None:
        """Open it. A `task` stays on show until it closes."""
        self._source.open(task)
        self.raise_()

    def draw(self) -> None:
        """Show the editor's message, and its contents if they are new."""
        self.message.say(self._source.message, self._source.is_error)
        if (contents := self._source.contents) is not None and contents is not self._drawn:
            self._drawn = contents
            self._draw_contents(contents)

    def dismiss(self) -> None:
        """Close it, and stop its editor from following the library."""
        self._source.close()
        super().dismiss()

    def reject(self) -> None:
        """Treat the user's Close or Escape as `dismiss`."""
        super().reject()
        self.dismiss()

    def _draw_contents(self, contents: Any) -> None:
        raise NotImplementedError

    def _appear(self) -> None:
        if not self.isVisible():
            self.drop_default_buttons()
            self.place_beside_dock()
            self.show()
