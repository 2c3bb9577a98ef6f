"""Any number of labels: ticked in the library's list, or typed."""

from collections.abc import Iterable, Sequence

from qtpy.QtCore import QSize, Qt
from qtpy.QtGui import QKeySequence
from qtpy.QtWidgets import QLineEdit, QListWidget, QListWidgetItem, QShortcut, QWidget

from napari_shir.library.labels.names import label_key, split_labels
from napari_shir.viewer.widgets.ui import column

_MOST_ROWS = 8
_TICKED, _CLEAR = Qt.CheckState.Checked, Qt.CheckState.Unchecked


class LabelPicker(QWidget):
    """A list of labels to tick, over a field for new ones."""

    def __init__(self, names: Sequence[str], ticked: Iterable[str] = ()) -> None:
        super().__init__()
        self.list = QListWidget(selectionMode=QListWidget.SelectionMode.NoSelection)
        self.list.setTextElideMode(Qt.TextElideMode.ElideRight)
        self.list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.typed = QLineEdit(placeholderText="Or type another; divide several with ;")
        keys, row_px = set(map(label_key, ticked)), self.fontMetrics().height() + 8
        for name in names:
            item = QListWidgetItem(name, self.list)
            item.setCheckState(_TICKED if label_key(name) in keys else _CLEAR)
            item.setSizeHint(QSize(0, row_px))
            item.setFlags(Qt.ItemFlag.ItemIsEnabled)  # the whole row ticks, not only its box
        self.list.itemClicked.connect(_flip)
        space = QShortcut(QKeySequence(Qt.Key.Key_Space), self.list)
        space.setContext(Qt.ShortcutContext.WidgetShortcut)
        space.activated.connect(lambda: _flip(self.list.currentItem()))
        self.list.setFixedHeight(min(len(names), _MOST_ROWS) * row_px + 4)
        self.setLayout(column(self.list, self.typed))
        self.list.setVisible(bool(names))
        self.setFocusProxy(self.typed)  # a focused row would look like a suggestion

    @property
    def labels(self) -> tuple[str, ...]:
        """The ticked labels, and then the typed ones."""
        items = map(self.list.item, range(self.list.count()))
        ticked = [item.text() for item in items if item.checkState() == _TICKED]
        return (*ticked, *split_labels(self.typed.text()))


def _flip(item: QListWidgetItem) -> None:
    item.setCheckState(_CLEAR if item.checkState() == _TICKED else _TICKED)
