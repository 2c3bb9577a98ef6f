"""One row: the case on the screen, and the way to the next and the previous."""

from functools import partial

from qtpy.QtCore import Qt

from napari_shir.library.cases.case_list import NO_CASE
from napari_shir.viewer.models import Reveals
from napari_shir.viewer.panels.cases.worklist import Worklist
from napari_shir.viewer.panels.host import Panel, PanelHost
from napari_shir.viewer.panels.matches.page import MatchesPage
from napari_shir.viewer.widgets.ui import Line, label, row, small_button
from napari_shir.wording import counted

_HEIGHT_PX = 24


class CaseBar(Panel):
    """Names the open case and its place in the worklist. Opening a case brings up the matches."""

    reveals = Reveals.NOTHING

    def __init__(self, host: PanelHost, worklist: Worklist) -> None:
        super().__init__()
        self._worklist = worklist
        back, forward = partial(worklist.step, -1), partial(worklist.step, 1)
        self.previous = small_button("◀", "The previous case of the worklist (Page Up)", back)
        self.next = small_button("▶", "The next case of the worklist (Page Down)", forward)
        self.title = Line("strong", Qt.TextElideMode.ElideMiddle)  # ids differ at their ends
        self.place = label(role="quiet")
        self.slide = label(role="quiet", toolTip="The tray on the slide shows them all.")
        parts = (self.previous, self.title, self.slide, self.place, self.next)
        self.setLayout(row(*parts, stretch=1, spacing=4))
        self.setFixedHeight(_HEIGHT_PX)
        worklist.opened.connect(partial(host.open, MatchesPage))

    def draw(self) -> None:
        """Show the case's name and place, which slide is open, and which ways a step can go."""
        worklist = self._worklist
        heading, place, count = worklist.heading, worklist.place, worklist.case_count
        self.previous.setEnabled(worklist.row_at(-1) is not None)
        self.next.setEnabled(worklist.row_at(1) is not None)
        if worklist.is_between:  # the last case's name must not pass for this slide's
            heading = "…"
        self.title.set(heading or "No case is open", tip=heading)
        if worklist.total is None or worklist.is_between:
            self.place.clear()
        elif isinstance(worklist.current, int):
            self.place.setText(NO_CASE)
        elif place is not None:
            self.place.setText(f"{place + 1:,} of {count:,}")
        else:
            self.place.setText("not in the list" if heading else counted(count, "case"))
        position, total = worklist.slide_position, len(worklist.slides)
        self.slide.setText(f"slide {position + 1}/{total} ·")
        self.slide.setVisible(total > 1 and position >= 0)
