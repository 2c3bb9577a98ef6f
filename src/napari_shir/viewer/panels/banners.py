"""The dock's messages: lasting problems at its top, and passing notices at its foot."""

from napari_shir.viewer import models
from napari_shir.viewer.panels.host import Panel
from napari_shir.viewer.widgets.forms import reword
from napari_shir.viewer.widgets.ui import Banner, button, column, set_plain_tip

# To a reader, the process that runs the model is simply the search.
_PHRASES = {
    r"The model server at \S+ did not answer: .*": "The search is not answering.",
    r"The model server failed with status \d+\. See its log": "The search has failed",
    r"The model server": "The search",
}


class StatusBanners(Panel):
    """Says that the model does not answer, or that work is not where it belongs."""

    reveals = models.Reveals.NOTHING

    def __init__(
        self, visible: models.VisibleState, saves: models.SaveQueue, notebook: models.Notebook
    ) -> None:
        super().__init__()
        self._visible, self._saves, self._notebook = visible, saves, notebook
        self.problem, self.unsaved = Banner(), Banner(tone="caution")
        self.recovered = Banner(button("OK", on_click=saves.dismiss_news))
        self.setLayout(column(self.problem, self.unsaved, self.recovered, spacing=3))

    def draw(self) -> None:
        """Show each problem that lasts, or hide if there is none."""
        problem, lost, saves = self._visible.problem, self._notebook.problem, self._saves
        unsaved = saves.status or (lost and f"Your notes are not being kept. {lost}")
        self.problem.say(problem and reword(problem, _PHRASES), is_error=True)
        set_plain_tip(self.problem, problem or "")  # for whoever is called to help
        self.unsaved.say(unsaved)
        self.recovered.say(saves.news)
        self.setVisible(bool(problem or unsaved or saves.news))


class NoticeBanners(Panel):
    """Shows the newest notice, and how to go on while the reader draws."""

    reveals = models.Reveals.NOTHING

    def __init__(
        self, visible: models.VisibleState, notices: models.Notices, drawing: models.DrawingTool
    ) -> None:
        super().__init__()
        self._visible, self._drawing = visible, drawing
        self.notice = Banner(button("OK", on_click=notices.dismiss))
        self.drawing = Banner(button("Cancel", on_click=drawing.cancel))
        self.setLayout(column(self.notice, self.drawing, spacing=3))

    def draw(self) -> None:
        """Show the notice and the drawing's instruction, or hide if there is neither."""
        notice, drawing = self._visible.notice, self._drawing
        text = reword(notice.text, _PHRASES) if notice else None
        self.notice.say(text, bool(notice and notice.error))
        self.drawing.say(drawing.instruction if drawing.sketch else None)
        self.setVisible(bool((notice and notice.text) or drawing.sketch))
