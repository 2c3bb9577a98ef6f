"""Two rows at the foot of the Path tab."""

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QComboBox, QMenu, QSizePolicy, QWidget

from napari_shir.viewer.outlines.tools import OutlineTools
from napari_shir.viewer.widgets.basics import Line, column, pop_up, row, small_button, toggle
from napari_shir.wording import counted


class OutlinePanel(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._offered: tuple[str | None, ...] = ()
        self.count, self.label = Line("strong"), QComboBox()
        self.draw = toggle("Draw", "Drag around tissue to outline it.")
        self.select = toggle("Select", "Click an outline to select it. Shift adds another.")
        self.delete = small_button("Delete", "Delete the selected outlines.")
        self.more = small_button("More")
        self.label_views = small_button(
            "Label views from outlines",
            "Each view gets the label that covers most of it, and the path the most severe.",
        )
        self.label.setToolTip("The label of the selected outlines, and of the next that you draw.")
        self.label.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.label.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.label.setStyleSheet("QComboBox { padding: 1px 2px 1px 4px; }")
        self.menu = QMenu(self)
        self.import_file = self.menu.addAction("Import GeoJSON from QuPath…")
        self.take_over = self.menu.addAction("Take over my own Shapes layers")
        self.select_all = self.menu.addAction("Select all outlines")
        self.menu.addSeparator()
        self.edit_labels = self.menu.addAction("Labels and their severity…")
        self.label_all = self.menu.addAction("Label every path on this slide…")
        self.more.clicked.connect(lambda: pop_up(self.menu, self.more))
        layout = column()
        layout.addLayout(row(self.count, self.draw, self.select, self.delete, self.more))
        layout.addLayout(row(self.label, self.label_views))
        self.setLayout(layout)

    def show_state(self, tools: OutlineTools, has_views: bool) -> None:
        outlines, selected, is_usable = tools.board.outlines, tools.selected, tools.is_usable
        self.setEnabled(is_usable)
        if selected:
            self.count.set(f"{len(selected)} selected")
        else:
            self.count.set(counted(len(outlines), "outline") if outlines else "Outlines")
        self.draw.setChecked(tools.canvas.is_drawing)
        self.select.setChecked(tools.is_selecting)
        for control in (self.select, self.select_all, self.label_all):
            control.setEnabled(bool(outlines))
        self.delete.setEnabled(bool(selected))
        self.label_views.setEnabled(bool(outlines) and has_views)
        offered = (None, *tools.board.labels) if is_usable else (None,)
        if offered != self._offered:
            self._offered = offered
            self.label.clear()
            for name in offered:
                self.label.addItem(name or "No label", name)
        labels = {outline.label for outline in selected} or {tools.label}
        if not self.label.view().isVisible():  # the reader may be choosing
            is_one = len(labels) == 1 and labels <= {*offered}
            self.label.setCurrentIndex(offered.index(labels.pop()) if is_one else -1)
