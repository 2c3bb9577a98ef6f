"""The library's labels: adding, renaming, merging, removing, and their severity."""

from collections.abc import Callable
from typing import Any

from qtpy.QtWidgets import QComboBox, QLineEdit, QVBoxLayout, QWidget

from napari_shir.library import Library
from napari_shir.library.labels.label_list import ListedLabel
from napari_shir.library.labels.names import label_key
from napari_shir.viewer.cases.library_window import LibraryWindow
from napari_shir.viewer.controller import Controller
from napari_shir.viewer.widgets.basics import button, confirm, label, row
from napari_shir.viewer.widgets.forms import connect_all
from napari_shir.viewer.widgets.table import ChoiceTable
from napari_shir.wording import counted

_MOST_SEVERE = 20
_ABOUT_SEVERITY = (
    "A higher number is more severe, and labels may share one. Outlines give a path the most "
    "severe label under it."
)


class LabelsWindow(LibraryWindow):
    def __init__(self, controller: Controller, dock: QWidget) -> None:
        super().__init__(controller, dock)
        self.setWindowTitle("Labels")
        self._labels: dict[str, ListedLabel] = {}
        self._to_choose: str | None = None  # once it is listed
        self.table = ChoiceTable(("Label", "Cases", "Severity"), figures=(1, 2))
        self.name, self.new_name = QLineEdit(), QLineEdit()
        self.new_name.setPlaceholderText("A new label")
        self.severity, self.target = QComboBox(), QComboBox()
        self.severity.addItems(["Not set", *map(str, range(1, _MOST_SEVERE + 1))])
        self.target.setSizeAdjustPolicy(
            QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon
        )
        self.add, self.rename, self.merge = button("Add"), button("Rename"), button("Merge…")
        self.remove = button("Remove", "Only a label that no case or outline has.")
        self._close, self._editor = button("Close"), QWidget()
        self._lay_out()
        self.table.choice_changed.connect(self._show_chosen)
        self.severity.activated.connect(self._set_severity)
        actions: list[tuple[Any, Callable[[], object]]] = [
            (self.add.clicked, self._add),
            (self.new_name.returnPressed, self._add),
            (self.rename.clicked, lambda: self._rename(self.name.text())),
            (self.name.returnPressed, lambda: self._rename(self.name.text())),
            (self.merge.clicked, lambda: self._rename(self.target.currentText())),
            (self.remove.clicked, self._remove),
            (self._close.clicked, self.reject),
        ]
        connect_all(actions)

    def read_severities(self, on_done: Callable[[dict[str, int]], None]) -> None:
        """Once every change that was made here is saved."""
        if workspace := self._controller.workspace:
            self._lane.submit(workspace.library.label_list.severities, on_done)

    def _lay_out(self) -> None:
        editor = QVBoxLayout(self._editor)
        editor.setContentsMargins(0, 0, 0, 0)
        for title, field, control in (
            ("Name", self.name, self.rename),
            ("Merge into", self.target, self.merge),
            ("Severity", self.severity, self.remove),
        ):
            (caption := label(title)).setFixedWidth(80)
            control.setFixedWidth(80)
            editor.addLayout(row(caption, field, control, stretch=1))
        self.add.setFixedWidth(80)
        layout = QVBoxLayout(self)
        layout.addLayout(row(self.new_name, self.add))
        layout.addWidget(self.table, 1)
        for part in (self._editor, label(_ABOUT_SEVERITY, "quiet", wrap=True), self.message):
            layout.addWidget(part)
        layout.addLayout(row(label(), self._close))
        self.resize(440, 520)

    def _reader(self) -> Callable[[Library], list[ListedLabel]]:
        return lambda library: library.label_list.all()

    def _draw(self, labels: list[ListedLabel]) -> None:
        if labels != list(self._labels.values()):  # or a name that is being typed would be lost
            self._labels = {listed.name: listed for listed in labels}
            self.table.offer(
                {x.name: (x.name, f"{x.cases:,}", f"{x.severity or ''}") for x in labels}
            )
        if self._to_choose and (listed := self._find(self._to_choose)):
            self.table.choose(listed.name)
        self._to_choose = None
        self._editor.setEnabled(self.table.chosen is not None)

    def _find(self, name: str) -> ListedLabel | None:
        return next(
            (x for x in self._labels.values() if label_key(x.name) == label_key(name)), None
        )

    def _show_chosen(self) -> None:
        chosen = self._labels.get(self.table.chosen)
        self._editor.setEnabled(chosen is not None)
        self.name.setText(chosen.name if chosen else "")
        self.severity.setCurrentIndex((chosen.severity or 0) if chosen else 0)
        self.target.clear()
        self.target.addItems([name for name in self._labels if chosen and name != chosen.name])
        self.merge.setEnabled(self.target.count() > 0)

    def _add(self) -> None:
        name = self.new_name.text()

        def done() -> None:
            self.new_name.clear()
            self._to_choose = name

        self._change(lambda library: library.label_list.add(name), done)

    def _rename(self, new: str) -> None:
        old, other = self._labels[self.table.chosen], self._find(new)

        def done() -> None:
            self._to_choose = new

        def rename() -> None:
            self._change(lambda library: library.label_list.rename(old.name, new), done)

        if other is None or other == old:
            rename()
        else:
            question = (
                f"Merge {old.name} into {other.name}?\n\nIts {counted(old.cases, 'case')}, and "
                f"every path, view and outline that has it, get {other.name} instead, as do "
                "later imports. Library > History… can undo this."
            )
            confirm(self, question, "Merge", rename)

    def _remove(self) -> None:
        name = self.table.chosen
        self._change(lambda library: library.label_list.remove(name))

    def _set_severity(self, severity: int) -> None:
        name = self.table.chosen
        self._change(lambda library: library.label_list.set_severity(name, severity or None))
