"""The search of a list of cases, with the controls that choose, make and change a set."""

from collections.abc import Callable, Sequence
from functools import partial

from qtpy.QtCore import Qt
from qtpy.QtGui import QCursor
from qtpy.QtWidgets import QAbstractItemView, QLineEdit, QMenu

from napari_shir.errors import LibraryError
from napari_shir.library.cases.case_list import CaseKey
from napari_shir.library.cases.sets import (
    MAX_NAME_CHARACTERS,
    Members,
    checked_name,
    set_in,
    set_term,
)
from napari_shir.viewer.panels.cases.sets import SetEditor
from napari_shir.viewer.panels.cases.worklist import Worklist
from napari_shir.viewer.panels.host import PanelHost, Window
from napari_shir.viewer.widgets import ui
from napari_shir.viewer.widgets.forms import save_or_cancel
from napari_shir.wording import counted

KeySource = Callable[[], Sequence[CaseKey]]
NO_SUCH_SET = "No set has this name"
_MAX_SEARCH_CHARACTERS = 200
_SEARCH_TIP = "Every word must be found. site=A finds an exact value of a column."


class SetNameDialog(Window):
    """Asks for a set's name. One that cannot be used keeps it open, with the reason."""

    is_reused = False

    def __init__(self, worklist: Worklist) -> None:
        super().__init__(minimumWidth=380)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._worklist, self._old_name = worklist, ""
        self._on_name: Callable[[str], object] = str
        self.name, self.problem = QLineEdit(maxLength=MAX_NAME_CHARACTERS), ui.Banner()
        field = ui.row(ui.label("Name"), self.name, stretch=1)
        self.stack(field, self.problem, save_or_cancel(self.submit, self.reject))

    def ask(self, title: str, old_name: str, on_name: Callable[[str], object]) -> None:
        """Open it as a modal dialog."""
        self._old_name, self._on_name = old_name, on_name
        self.setWindowTitle(title)
        self.name.setText(old_name)
        self.name.selectAll()
        self.setModal(True)
        self.present()

    def submit(self) -> None:
        """Use the name and close, or say what is wrong with it."""
        try:
            name = checked_name(self.name.text(), self._worklist.sets.keys() - {self._old_name})
        except LibraryError as error:
            self.problem.say(str(error), is_error=True)
        else:
            self.accept()
            self._on_name(name)


class SetControls:
    """Holds `search`, `choice` and `opener`, which its user lays out, and the opener's `menu`.

    Choosing a set writes its term into `search`. The menu acts on the cases of the `view`, whose
    keys come from `selected` and `listed`.
    """

    def __init__(
        self, host: PanelHost, view: QAbstractItemView, selected: KeySource, listed: KeySource
    ) -> None:
        self._host, self._editor, self._view = host, host.get(SetEditor), view
        self._selected, self._listed = selected, listed
        self._sets: Members = {}
        self.search = QLineEdit(clearButtonEnabled=True, maxLength=_MAX_SEARCH_CHARACTERS)
        self.search.setPlaceholderText("Search ids, patients, labels and columns")
        self.search.setToolTip(_SEARCH_TIP)
        self.choice = ui.DropDown(toolTip="List every case, or only those of one set.")
        self.menu = QMenu(view)
        self.menu.setStyleSheet("QMenu::item { padding: 3px 24px 3px 10px; }")  # for the arrows
        tip = "Keep cases together under a name, as a worklist."
        self.opener = ui.button("Sets ▾", tip, lambda: ui.pop_up(self._filled_menu(), self.opener))
        self.choice.activated.connect(lambda: self.search.setText(self.choice.currentData()))
        self.search.textChanged.connect(lambda: self.show_sets(self._sets))
        view.setSelectionMode(QAbstractItemView.SelectionMode.ExtendedSelection)
        view.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        view.customContextMenuRequested.connect(self._show_context_menu)

    def show_sets(self, sets: Members) -> None:
        """Offer these sets, with the one that the search names as the choice."""
        self._sets, chosen = sets, set_in(sets, self.search.text())
        entries = [(f"{name} ({len(cases):,})", set_term(name)) for name, cases in sets.items()]
        self.choice.offer([("All cases", ""), *entries])
        self.choice.setCurrentIndex(list(sets).index(chosen) + 1 if chosen else 0)

    def _show_context_menu(self) -> None:
        if not self.opener.isHidden():
            self._filled_menu().popup(QCursor.pos())

    def _filled_menu(self) -> QMenu:
        """Make the menu's entries for the cases as they are selected and listed now."""
        menu, name = self.menu, set_in(self._sets, self.search.text()) or ""
        for earlier in menu.findChildren(QMenu):
            earlier.deleteLater()
        menu.clear()
        # A slide of no case cannot be in a set.
        selected, listed = (
            [key for key in keys() if isinstance(key, str)]
            for keys in (self._selected, self._listed)
        )
        self._offer_sets(menu.addMenu("Add selected cases to"), selected)
        self._offer_sets(menu.addMenu("Add all listed cases to"), listed)
        menu.addSeparator()
        remove = partial(self._editor.remove, name, selected)
        ui.action(menu, "Remove from this set", remove).setEnabled(bool(name and selected))
        for title, choose in (
            ("Rename this set…", self._rename),
            ("Delete this set…", self._delete),
        ):
            ui.action(menu, title, partial(choose, name)).setEnabled(bool(name))
        return menu

    def _offer_sets(self, menu: QMenu, case_ids: list[str]) -> None:
        title = f"New set of {counted(len(case_ids), 'case')}"
        create = partial(self._editor.create, case_ids=case_ids)
        ui.action(menu, "New set…", partial(self._ask_name, title, "", create))
        menu.addSeparator()
        for name in self._sets:
            ui.action(menu, name.replace("&", "&&"), partial(self._editor.add, name, case_ids))
        menu.setEnabled(bool(case_ids))

    def _rename(self, name: str) -> None:
        self._ask_name("Rename the set", name, partial(self._editor.rename, name))

    def _delete(self, name: str) -> None:
        question = (
            f"Delete the set {name}?\n\nIts cases stay in the library. Anyone who reads it blinded "
            "is left with no worklist. This cannot be undone."
        )
        ui.confirm(self._view, question, "Delete set", partial(self._editor.delete, name))

    def _ask_name(self, title: str, old_name: str, on_name: Callable[[str], object]) -> None:
        self._host.open(SetNameDialog, title, old_name, on_name, method="ask")
