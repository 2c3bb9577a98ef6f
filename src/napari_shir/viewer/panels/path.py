"""The Route tab: this reading's views, and what the reader says of each."""

from dataclasses import replace
from functools import partial
from typing import Any

from qtpy.QtCore import QSize, Qt
from qtpy.QtGui import QIcon, QPixmap, QShowEvent
from qtpy.QtWidgets import QLineEdit, QListWidget

from napari_shir.paths import NO_MARK, Mark, View
from napari_shir.viewer import models
from napari_shir.viewer.panels.compare.replay_window import ReplayWindow
from napari_shir.viewer.panels.host import Panel, PanelHost
from napari_shir.viewer.panels.outlines.panel import OutlinePanel
from napari_shir.viewer.recording.stars import STAR_KEY, Stars
from napari_shir.viewer.widgets import ui
from napari_shir.viewer.widgets.event_filter import pass_on_keys
from napari_shir.wording import power

_ICON = QSize(66, 44)
_MAX_NOTE_CHARACTERS = 2000
_EMPTY = (
    f"The views that you rest on make your route. Press {STAR_KEY} to star the one on the screen."
)


class PathPage(Panel):
    """Lists the views, with the star, label and note of the chosen one, over the outline tools."""

    reveals = models.Reveals.NOTHING

    def __init__(
        self,
        host: PanelHost,
        visible: models.VisibleState,
        slide: models.CurrentSlide,
        reading: models.CurrentReading,
        drawing: models.DrawingTool,
        thumbnails: models.Thumbnails,
        outlines: OutlinePanel,
        stars: Stars,
    ) -> None:
        super().__init__()
        self._visible, self._slide, self._reading = visible, slide, reading
        self._thumbnails = thumbnails
        self._listed: object = None
        self._views: list[View] = []
        self._pictured: list[View | None] = []  # whose picture each row has
        self.list = QListWidget(iconSize=_ICON, uniformItemSizes=True)
        self.list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.empty = ui.label(_EMPTY, "quiet", wrap=True)
        tip = f"Star the chosen view. {STAR_KEY} stars the view on the screen."
        self.star, self.label = ui.toggle("★", tip), ui.DropDown()
        self.note = QLineEdit(placeholderText="A note on this view", maxLength=_MAX_NOTE_CHARACTERS)
        pass_on_keys(self.list, self.label)
        self.delete = ui.button("Delete", "Take this view out of the route.")
        self.draw_view = ui.button(
            "Draw a view", "Add a rectangle to the route.", drawing.draw_view
        )
        tip = "Replay a route on this slide, or compare two."
        self.replay = ui.button("Replay…", tip, partial(host.open, ReplayWindow))
        marks = ui.row(self.star, self.label, self.delete, stretch=1)
        self.editor = ui.holder(ui.column(marks, self.note))
        below = (self.editor, ui.row(self.draw_view, self.replay, stretch=-1), outlines)
        self.setLayout(ui.column(self.empty, self.list, *below, spacing=6, fill=[self.list]))
        stars.toggled.connect(self._choose)
        self.list.currentRowChanged.connect(self._show_mark)
        self.list.itemClicked.connect(lambda: reading.go_to(self.view) if self.view else None)
        self.star.clicked.connect(lambda on: self._mark(starred=on))
        self.label.activated.connect(lambda: self._mark(label=self.label.currentData()))
        self.note.textEdited.connect(lambda text: self._mark(note=text))
        self.delete.clicked.connect(lambda: reading.remove_view(self.view) if self.view else None)

    @property
    def view(self) -> View | None:
        """The chosen view."""
        position = self.list.currentRow()
        return self._views[position] if 0 <= position < len(self._views) else None

    def draw(self) -> None:
        """Enable the buttons and, if the page is in sight, list the views with their pictures."""
        self.draw_view.setEnabled(self._slide.is_usable)
        self.replay.setEnabled(self._visible.reading is not None)
        if self.isVisible():  # so that a long path costs a hidden page nothing
            reading = self._reading.reading
            listed = reading and (reading, [*reading.views], reading.marks, reading.labels)
            if listed is None or listed != self._listed:
                self._listed = listed
                self._show_path()
            self._show_pictures()

    def showEvent(self, event: QShowEvent) -> None:
        self.draw()

    def _choose(self, view: View) -> None:
        """Have the label and note be those of a view that has just been starred."""
        self.draw()
        if view in self._views:
            self.list.setCurrentRow(self._views.index(view))

    def _mark(self, **change: Any) -> None:
        if (reading := self._reading.reading) and (view := self.view):
            self._reading.mark_views({view: replace(reading.marks.get(view, NO_MARK), **change)})

    def _show_path(self) -> None:
        reading, chosen = self._reading.reading, self.view
        follows_newest = self._views[-1:] in ([], [chosen]) and not self.note.hasFocus()
        self._views = list(reading.views) if reading else []
        self.list.blockSignals(True)
        while self.list.count() > len(self._views):
            self.list.takeItem(self.list.count() - 1)
        self.list.addItems([""] * (len(self._views) - self.list.count()))
        for position, view in enumerate(self._views):
            mark = reading.marks.get(view, NO_MARK) if reading else NO_MARK
            self.list.item(position).setText(_describe(position + 1, view, mark))
        stays = chosen in self._views and not follows_newest
        position = self._views.index(chosen) if chosen and stays else len(self._views) - 1
        self.list.setCurrentRow(position)
        self.list.blockSignals(False)
        self.empty.setVisible(not self._views)
        self._show_mark()

    def _show_pictures(self) -> None:
        self._pictured = (self._pictured + [None] * len(self._views))[: len(self._views)]
        for position, view in enumerate(self._views):
            if self._pictured[position] != view:
                picture = QPixmap(_ICON)
                picture.fill(Qt.GlobalColor.gray)
                if (pixels := self._thumbnails.get(view)) is not None:
                    fill = Qt.AspectRatioMode.KeepAspectRatioByExpanding
                    image = ui.as_image(pixels).scaled(_ICON, fill, Qt.SmoothTransformation)
                    picture, self._pictured[position] = QPixmap.fromImage(image), view
                icon = QIcon(picture := picture.copy(0, 0, _ICON.width(), _ICON.height()))
                icon.addPixmap(picture, QIcon.Mode.Selected)  # or Qt tints the tissue
                self.list.item(position).setIcon(icon)

    def _show_mark(self) -> None:
        reading, view = self._reading.reading, self.view
        self.editor.setEnabled(view is not None)
        mark = reading.marks.get(view, NO_MARK) if reading and view else NO_MARK
        self.star.setChecked(mark.starred)
        names = dict.fromkeys(filter(None, [*(reading.labels if reading else ()), mark.label]))
        self.label.offer([(name or "No label", name) for name in (None, *names)])
        self.label.setCurrentIndex(max(0, self.label.findData(mark.label)))
        if self.note.text() != mark.note:
            self.note.setText(mark.note)


def _describe(number: int, view: View, mark: Mark) -> str:
    facts = [f"{'★ ' * mark.starred}View {number}"]
    facts.append(power(view.magnification) if view.magnification else "drawn")
    if view.seen_at:
        facts.append(f"{view.seen_at.astimezone():%H:%M:%S}")
    return f"{' · '.join(facts)}\n{' · '.join(filter(None, (mark.label, mark.note)))}"
