"""One row: the case on the screen, its slides, and the way to the next and the previous."""

from functools import partial

from qtpy.QtCore import Qt
from qtpy.QtGui import QPaintEvent
from qtpy.QtWidgets import QComboBox, QStyle, QStyleOptionComboBox, QStylePainter

from napari_shir.library.cases.case_list import NO_CASE
from napari_shir.viewer.models import Reveals
from napari_shir.viewer.panels.cases.worklist import Worklist
from napari_shir.viewer.panels.host import Panel, PanelHost
from napari_shir.viewer.panels.matches.page import MatchesPage
from napari_shir.viewer.widgets.ui import Line, label, row, small_button
from napari_shir.wording import counted

_HEIGHT_PX, _ARROW_PX, _SLIDE_LIST_PX = 24, 32, 300


class _SlideChoice(QComboBox):
    """Lists a case's slides. Closed, it has no room for a file's name, and counts instead."""

    def paintEvent(self, event: QPaintEvent) -> None:
        painter, option = QStylePainter(self), QStyleOptionComboBox()
        self.initStyleOption(option)
        option.currentText = f"Slide {self.currentIndex() + 1}/{self.count()}"
        painter.drawComplexControl(QStyle.ComplexControl.CC_ComboBox, option)
        painter.drawControl(QStyle.ControlElement.CE_ComboBoxLabel, option)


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
        self.slides = _SlideChoice(focusPolicy=Qt.FocusPolicy.TabFocus, maxVisibleItems=20)
        self.slides.setStyleSheet("QComboBox { combobox-popup: 0; padding: 1px 0 1px 4px; }")
        self.slides.view().setMinimumWidth(_SLIDE_LIST_PX)
        parts = (self.previous, self.title, self.place, self.slides, self.next)
        self.setLayout(row(*parts, stretch=1, spacing=4))
        self.setFixedHeight(_HEIGHT_PX)
        self.slides.activated.connect(lambda position: worklist.open_slide(position))
        worklist.opened.connect(partial(host.open, MatchesPage))

    def draw(self) -> None:
        """Show the case's name, place and slides, and which ways a step can go."""
        worklist, names = self._worklist, self._worklist.names
        heading, place, count = worklist.heading, worklist.place, len(worklist.rows)
        self.previous.setEnabled(worklist.row_at(-1) is not None)
        self.next.setEnabled(worklist.row_at(1) is not None)
        self.title.set(heading or "No case is open", tip=heading)
        if worklist.total is None:
            self.place.clear()
        elif isinstance(worklist.current, int):
            self.place.setText(NO_CASE)
        elif place is not None:
            self.place.setText(f"{place + 1:,} of {count:,}")
        else:
            self.place.setText("not in the list" if heading else counted(count, "case"))
        titles = [names.slide_title(n, x) for n, x in enumerate(worklist.slides, 1) if names]
        total = len(titles)
        if titles != [self.slides.itemText(n) for n in range(self.slides.count())]:
            self.slides.clear()
            self.slides.addItems(titles)
            width_px = self.slides.fontMetrics().horizontalAdvance(f"Slide {total}/{total}")
            self.slides.setFixedWidth(width_px + _ARROW_PX)
        if not self.slides.view().isVisible():  # the reader may be choosing
            self.slides.setCurrentIndex(worklist.slide_position)
        self.slides.setToolTip(f"This case has {counted(total, 'slide')}.")
        self.slides.setVisible(total > 1)
