"""The library's labels: adding, renaming, merging, removing, and their severity."""

from functools import partial

from qtpy.QtWidgets import QComboBox, QLineEdit

from napari_shir.library.labels.label_list import ListedLabel
from napari_shir.library.labels.names import label_key
from napari_shir.viewer.panels.cases.editors import LabelsEditor
from napari_shir.viewer.panels.cases.library_window import LibraryWindow
from napari_shir.viewer.widgets.basics import button, column, confirm, holder, label, row
from napari_shir.viewer.widgets.table import ChoiceTable
from napari_shir.wording import counted

_MOST_SEVERE = 20
_ABOUT_SEVERITY = (
    "A higher number is more severe, and labels may share one. Outlines give a path the most "
    "severe label under it."
)


class LabelsWindow(LibraryWindow):
    """Lists the labels, over the fields that edit the chosen one. It asks before a merge."""

    def __init__(self, editor: LabelsEditor) -> None:
        super().__init__(editor, "Labels")
        self._editor = editor
        self._labels: dict[str, ListedLabel] = {}
        self._to_choose: str | None = None  # once it is listed
        self.table = table = ChoiceTable(("Label", "Cases", "Severity"), figures=(1, 2))
        self.name, self.new_name = QLineEdit(), QLineEdit(placeholderText="A new label")
        self.severity, self.target = QComboBox(), QComboBox()
        self.severity.addItems(["Not set", *map(str, range(1, _MOST_SEVERE + 1))])
        self.target.setSizeAdjustPolicy(QComboBox.AdjustToMinimumContentsLengthWithIcon)
        self.add = button("Add", on_click=self._add)
        self.rename = button("Rename", on_click=lambda: self._rename(self.name.text()))
        self.merge = button("Merge…", on_click=lambda: self._rename(self.target.currentText()))
        tip = "Only a label that no case or outline has."
        self.remove = button("Remove", tip, lambda: editor.remove(table.chosen))
        self._lay_out()
        table.choice_changed.connect(self._show_chosen)
        self.severity.activated.connect(lambda x: editor.set_severity(table.chosen, x or None))
        self.new_name.returnPressed.connect(self.add.click)
        self.name.returnPressed.connect(self.rename.click)

    def _lay_out(self) -> None:
        lines = [
            (label("Name"), self.name, self.rename),
            (label("Merge into"), self.target, self.merge),
            (label("Severity"), self.severity, self.remove),
        ]
        for part in (self.add, self.rename, self.merge, self.remove, *(x[0] for x in lines)):
            part.setFixedWidth(80)
        self._fields = holder(column(*(row(*line, stretch=1) for line in lines), spacing=-1))
        foot = label(_ABOUT_SEVERITY, "quiet", wrap=True), self.message, row(label(), self._close)
        top = row(self.new_name, self.add)
        self.stack(top, self.table, self._fields, *foot, fill=[self.table])
        self.resize(440, 520)

    def _draw_contents(self, labels: list[ListedLabel]) -> None:
        if labels != list(self._labels.values()):  # or a name that is being typed would be lost
            self._labels = {listed.name: listed for listed in labels}
            rows = {x.name: (x.name, f"{x.cases:,}", f"{x.severity or ''}") for x in labels}
            self.table.offer(rows)
        if self._to_choose and (listed := self._find(self._to_choose)):
            self.table.choose(listed.name)
        self._to_choose = None
        self._fields.setEnabled(self.table.chosen is not None)

    def _find(self, name: str) -> ListedLabel | None:
        key = label_key(name)
        return next((x for x in self._labels.values() if label_key(x.name) == key), None)

    def _show_chosen(self) -> None:
        chosen = self._labels.get(self.table.chosen)
        self._fields.setEnabled(chosen is not None)
        self.name.setText(chosen.name if chosen else "")
        self.severity.setCurrentIndex((chosen.severity or 0) if chosen else 0)
        self.target.clear()
        self.target.addItems([name for name in self._labels if chosen and name != chosen.name])
        self.merge.setEnabled(self.target.count() > 0)

    def _add(self) -> None:
        def done(_result: object) -> None:
            self.new_name.clear()
            self._to_choose = name

        self._editor.add(name := self.new_name.text(), done)

    def _rename(self, new: str) -> None:
        def done(_result: object) -> None:
            self._to_choose = new

        old, other = self._labels[self.table.chosen], self._find(new)
        rename = partial(self._editor.rename, old.name, new, done)
        if other is None or other == old:
            rename()
        else:
            question = (
                f"Merge {old.name} into {other.name}?\n\nIts {counted(old.cases, 'case')}, and "
                f"every path, view and outline that has it, get {other.name} instead, as do "
                "later imports. Library > History… can undo this."
            )
            confirm(self, question, "Merge", rename)
