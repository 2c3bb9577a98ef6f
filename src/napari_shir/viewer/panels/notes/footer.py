"""The dock's last two lines: the way to search by notes and to narrow, and the disclaimer."""

from functools import partial

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QAction, QMenu, QWidgetAction

from napari_shir.viewer import models
from napari_shir.viewer.panels.host import Panel, PanelHost
from napari_shir.viewer.panels.notes.filter_dialog import FilterDialog
from napari_shir.viewer.panels.notes.organs import OrganChoice
from napari_shir.viewer.panels.notes.panel import NotesPanel
from napari_shir.viewer.widgets import ui
from napari_shir.wording import DISCLAIMER, counted

_LINE_PX, _ORGAN_PX, _NOTES_CHARACTERS = 22, 120, 200
_PROMPT = "Search by notes…"
_STYLE = "Clickable { border-color: rgba(128, 128, 128, 110); }"


class Footer(Panel):
    """Shows the notes in one line, the organ to narrow to, the disclaimer and the filter."""

    reveals = models.Reveals.NOTHING

    def __init__(
        self,
        host: PanelHost,
        library: models.CurrentLibrary,
        visible: models.VisibleState,
        query: models.SearchQuery,
        organs: OrganChoice,
    ) -> None:
        super().__init__()
        self._library, self._visible, self._query, self._organs = library, visible, query, organs
        self.open_notes, self.open_filter = QAction(self), QAction(self)
        self.open_notes.triggered.connect(lambda: host.open(NotesPanel))
        self.open_filter.triggered.connect(lambda: host.open(FilterDialog))
        self.notes, self.notes_line = ui.Clickable(), ui.Line()
        self.notes.setLayout(ui.row(self.notes_line, margins=(6, 0, 4, 0)))
        self.notes.setStyleSheet(_STYLE)
        self.notes.setCursor(Qt.CursorShape.IBeamCursor)
        self.notes.setFixedHeight(_LINE_PX)
        self.notes.clicked.connect(self.open_notes.trigger)
        self.organ, self.menu = ui.toggle("", "", self._switch_organ), QMenu(self)
        self.opener = ui.small_button("▾", "Narrow the matches to an organ.", self._pop_up)
        tip = "Filter the matches by diagnosis, grade, stage or a column of your table."
        self.filter = ui.small_button("Filter…", tip, self.open_filter.trigger)
        for control in (self.organ, self.opener):
            control.setFixedHeight(_LINE_PX)
        self._search = ui.holder(ui.row(self.notes, self.organ, self.opener, spacing=3))
        ui.keep_room_when_hidden(self.notes)
        last = ui.row(ui.label(DISCLAIMER, "quiet"), self.filter)
        self.setLayout(ui.column(self._search, last, spacing=3))

    def draw(self) -> None:
        """Show the start of the notes and the organ, or to a blinded reader only the disclaimer."""
        is_usable = self._library.library is not None and not self._visible.is_blind
        notes = self._query.text.strip()[:_NOTES_CHARACTERS] if is_usable else ""
        tip = "These notes count in the search. Click to edit them." if notes else ""
        self.notes_line.set(f"Notes: {notes}" if notes else _PROMPT, tip)
        self.notes.setVisible(not self._query.is_box_open)
        self._search.setVisible(
            is_usable and (self._organs.is_offered or not self._query.is_box_open)
        )
        for control in (self._search, self.filter):
            control.setEnabled(is_usable)
        self.filter.setVisible(is_usable)
        self._draw_organ()

    def _draw_organ(self) -> None:
        organs = self._organs
        shown = organs.chosen or tuple(filter(None, [organs.suggested]))
        names = " or ".join(shown) if organs.is_offered else ""
        metrics, cut = self.organ.fontMetrics(), Qt.TextElideMode.ElideRight
        title = metrics.elidedText(names.capitalize(), cut, _ORGAN_PX).replace("&", "&&")
        # Its words say whether it is on, since a lit border alone is easily missed.
        self.organ.setText(
            (f"{title} only" if organs.is_narrowed else f"Keep to {title.lower()}") if names else ""
        )
        tip = (
            "Search all organs again." if organs.is_narrowed else f"Keep only these cases: {names}."
        )
        ui.set_plain_tip(self.organ, tip if names else "")
        self.organ.setChecked(organs.is_narrowed)
        self.organ.setVisible(bool(names))
        self.opener.setText("▾" if names else "Organ ▾")
        self.opener.setVisible(organs.is_offered)
        if not organs.is_offered:
            self.menu.close()
            self.menu.clear()

    def _switch_organ(self) -> None:
        self._organs.narrow(None if self._organs.is_narrowed else self._organs.suggested)
        self._draw_organ()

    def _pop_up(self) -> None:
        self._list_organs()
        ui.pop_up(self.menu, self.opener)

    def _list_organs(self) -> None:
        organs, menu = self._organs, self.menu
        menu.clear()
        for name, count in [("", 0), *organs.archive.counts.items()]:
            title = f"{name.capitalize()} ({count:,})".replace("&", "&&") if name else "All organs"
            entry = ui.action(menu, title, partial(organs.narrow, name))
            entry.setCheckable(True)
            entry.setChecked(name in organs.chosen if name else not organs.is_narrowed)
        if unknown := organs.archive.unknown:
            menu.addSeparator()
            words = f"No organ is known for {counted(unknown, 'case')}."
            note = QWidgetAction(menu)  # a disabled entry is too faint to read
            note.setDefaultWidget(ui.label(words, "quiet", margin=4))
            menu.addAction(note)
