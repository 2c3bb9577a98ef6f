"""Small parts that the dock's panels share. Labels show users' text as plain text."""

import html
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from qtpy.QtCore import QRectF, Qt, Signal
from qtpy.QtGui import QColor, QImage, QKeyEvent, QMouseEvent, QPainter, QPaintEvent, QResizeEvent
from qtpy.QtWidgets import (
    QAction,
    QBoxLayout,
    QComboBox,
    QFrame,
    QGraphicsOpacityEffect,
    QHBoxLayout,
    QLabel,
    QLayout,
    QMenu,
    QMessageBox,
    QPushButton,
    QSizePolicy,
    QVBoxLayout,
    QWidget,
)

from napari_shir.slides import Pixels

Part: TypeAlias = QWidget | QLayout | int  # of a column or a row; a number is a gap in pixels
SPARE = -1  # a gap that takes the room that no other part wants
_INDENT_PX = 6  # that Qt gives the text of a label with a style sheet
_NO_MARGINS = (0, 0, 0, 0)  # left, top, right and bottom
# Greys with alpha, so that they suit napari's light and dark themes alike.
STYLE = """
QLabel { background: transparent; }
QLabel[role="heading"], QLabel[role="strong"] { font-weight: bold; }
QLabel[role="quote"] { font-style: italic; }
QProgressBar::chunk { background: rgb(31, 155, 180); }
Clickable { background: rgba(128, 128, 128, 30); }
Clickable { border: 1px solid transparent; border-radius: 4px; }
Clickable:hover, Clickable:focus { background: rgba(128, 128, 128, 70); }
Clickable[chosen="true"] { border-color: rgb(31, 155, 180); }
Banner { background: rgba(31, 155, 180, 60); border-radius: 4px; }
Banner[tone="caution"] { background: rgba(235, 165, 30, 70); }
Banner[error="true"] { background: rgba(220, 70, 70, 70); }
QPushButton { padding: 4px 8px; }
QPushButton[role="small"] { padding: 1px 6px; min-height: 12px; }
QPushButton[role="toggle"] { padding: 0 5px; min-height: 16px; background: transparent; }
QPushButton[role="toggle"] { border: 1px solid rgba(128, 128, 128, 90); border-radius: 3px; }
QPushButton[role="toggle"]:hover { background: rgba(128, 128, 128, 70); }
QPushButton[role="toggle"]:checked { background: rgb(23, 125, 147); color: white; }
LabelPicker QListView::indicator:unchecked { border: 1px solid rgb(140, 145, 150); }
QTabBar { background: transparent; }
QTabBar::tab { background: transparent; border: none; padding: 3px 0; }
QTabBar::tab { border-bottom: 2px solid rgba(128, 128, 128, 60); }
QTabBar::tab:selected { border-bottom-color: rgb(31, 155, 180); font-weight: bold; }
TextBox { background: rgba(128, 128, 128, 30); border-radius: 4px; }
TextBox { border: 1px solid rgba(128, 128, 128, 110); }
TextBox[readOnly="false"]:focus { border-color: rgb(31, 155, 180); }
"""


def label(text: str = "", role: str = "", wrap: bool = False, **properties: Any) -> QLabel:
    """Make a label of plain text. `role` is "heading", "strong", "quote" or "quiet"."""
    widget = QLabel(textFormat=Qt.TextFormat.PlainText, wordWrap=wrap, **properties)
    widget.setText(text)
    _set_role(widget, role)
    if wrap:  # a long path in a message must not widen the dock
        policy = QSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        policy.setHeightForWidth(True)
        widget.setSizePolicy(policy)
    return widget


def _set_role(widget: QLabel, role: str) -> None:
    widget.setProperty("role", role)
    if role == "quiet":  # no one grey is legible on both themes
        fade = QGraphicsOpacityEffect(widget)
        fade.setOpacity(0.7)
        widget.setGraphicsEffect(fade)


def keep_room_when_hidden(widget: QWidget) -> None:
    """Keep a widget's place while it is hidden, so that nothing below it jumps."""
    policy = widget.sizePolicy()
    policy.setRetainSizeWhenHidden(True)
    widget.setSizePolicy(policy)


def button(
    text: str, tip: str = "", on_click: Callable[[], object] | None = None, role: str = ""
) -> QPushButton:
    """Make a button. A click on it leaves the focus alone, so napari's keys go on working."""
    widget = QPushButton(text, toolTip=tip, focusPolicy=Qt.FocusPolicy.TabFocus)
    widget.setProperty("role", role)
    if on_click:
        widget.clicked.connect(lambda: on_click())
    return widget


def small_button(
    text: str, tip: str = "", on_click: Callable[[], object] | None = None
) -> QPushButton:
    """Make a button that is no taller than a line of text."""
    return button(text, tip, on_click, "small")


def toggle(text: str, tip: str, on_click: Callable[[], object] | None = None) -> QPushButton:
    """Make a small button that stays down."""
    widget = button(text, tip, on_click, "toggle")
    widget.setCheckable(True)
    return widget


def action(menu: QMenu, text: str, on_choice: Callable[[], object]) -> QAction:
    """Add an entry to a menu."""
    entry = menu.addAction(text)
    entry.triggered.connect(lambda: on_choice())
    return entry


def pop_up(menu: QMenu, opener: QWidget) -> None:
    """Show a menu under its opener's right end, or above it at the foot of the window."""
    corner = opener.mapToGlobal(opener.rect().bottomRight())
    size = menu.sizeHint()
    corner.setX(corner.x() - size.width())
    if corner.y() + size.height() > opener.window().geometry().bottom():
        corner.setY(corner.y() - opener.height() - size.height())
    menu.popup(corner)


def confirm(parent: QWidget, question: str, verb: str, on_yes: Callable[[], object]) -> QMessageBox:
    """Ask before something is lost. It returns at once, and Cancel is the default."""
    box = QMessageBox(QMessageBox.Icon.Warning, verb, "", parent=parent)
    box.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    box.setTextFormat(Qt.TextFormat.PlainText)
    box.setText(question)
    box.addButton(verb, QMessageBox.ButtonRole.DestructiveRole).clicked.connect(lambda: on_yes())
    box.setDefaultButton(box.addButton(QMessageBox.StandardButton.Cancel))
    box.open()
    return box


def column(
    *parts: Part, spacing: int = 4, fill: Sequence[Part] = (), margins: Sequence[int] = _NO_MARGINS
) -> QVBoxLayout:
    """Lay out parts from the top down. Those in `fill` share the spare room."""
    return _filled(QVBoxLayout(spacing=spacing), parts, fill, margins)


def row(
    *parts: Part, stretch: int = 0, spacing: int = 6, margins: Sequence[int] = _NO_MARGINS
) -> QHBoxLayout:
    """Lay out parts side by side. The one at `stretch` takes the spare room; with -1, all do."""
    return _filled(QHBoxLayout(spacing=spacing), parts, parts[stretch : stretch + 1], margins)


def holder(layout: QLayout) -> QWidget:
    """Wrap a layout in a widget, so that it can be hidden or sized as a whole."""
    widget = QWidget()
    widget.setLayout(layout)
    return widget


def _filled(
    layout: QBoxLayout, parts: Sequence[Part], fill: Sequence[Part], margins: Sequence[int]
) -> QBoxLayout:
    layout.setContentsMargins(*margins)
    for part in parts:
        if part == SPARE:
            layout.addStretch()
        elif isinstance(part, int):
            layout.addSpacing(part)
        else:
            add = layout.addLayout if isinstance(part, QLayout) else layout.addWidget
            add(part, int(part in fill))
    return layout


def plain_tip(text: str) -> str:
    """Escape text for a tooltip, which Qt takes for HTML whenever it looks like it."""
    escaped = html.escape(text).replace("\n", "<br>")
    return f"<qt>{escaped}</qt>" if text else ""


def set_plain_tip(widget: QWidget, text: str) -> None:
    """Give a widget a tooltip that is never read as HTML."""
    widget.setToolTip(plain_tip(text))


def set_flag(widget: QWidget, name: str, value: bool) -> None:
    """Set a property that `STYLE` selects by."""
    if bool(widget.property(name)) != value:
        widget.setProperty(name, value)
        widget.style().polish(widget)
        widget.update()


class Line(QLabel):
    """One line of text, cut with an ellipsis to the room that it has."""

    def __init__(self, role: str = "", cut: Qt.TextElideMode = Qt.ElideRight) -> None:
        super().__init__(textFormat=Qt.TextFormat.PlainText)
        self.full_text, self._cut = "", cut
        _set_role(self, role)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)

    def set(self, text: str, tip: str = "") -> None:
        """Show this text, with its line breaks as spaces, and this plain text as its tooltip."""
        set_plain_tip(self, tip)
        if (text := " ".join(text.split())) != self.full_text:
            self.full_text = text
            self._fit()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._fit()

    def _fit(self) -> None:
        width = self.contentsRect().width()
        self.setText(self.fontMetrics().elidedText(self.full_text, self._cut, width))


class TwoLines(Line):
    """Text that is cut to two lines."""

    def _fit(self) -> None:
        metrics, width = self.fontMetrics(), self.contentsRect().width() - _INDENT_PX
        first = metrics.elidedText(self.full_text, Qt.ElideRight, width)
        if first != self.full_text:
            first = first[:-1].rsplit(" ", 1)[0]
        rest = metrics.elidedText(self.full_text[len(first) :].lstrip(), Qt.ElideRight, width)
        self.setText(f"{first}\n{rest}".rstrip())


class DropDown(QComboBox):
    """A list to choose from. It takes the width that it is given, however long its entries are."""

    def __init__(self, **properties: Any) -> None:
        super().__init__(**properties)
        self._entries: Sequence[tuple[str, object]] = ()
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)

    def offer(self, entries: Sequence[tuple[str, object]]) -> bool:
        """List these texts, each with its `currentData`. Return whether that changed the list."""
        if is_new := entries != self._entries:
            self._entries = entries
            self.clear()
            for text, value in entries:
                self.addItem(text, value)
        return is_new


class Clickable(QFrame):
    """A frame that acts as a button, by mouse or by Enter."""

    clicked = Signal()

    def __init__(self) -> None:
        super().__init__(focusPolicy=Qt.FocusPolicy.TabFocus)
        self.setCursor(Qt.CursorShape.PointingHandCursor)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        event.accept()

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        if event.button() == Qt.MouseButton.LeftButton and self.rect().contains(event.pos()):
            self.clicked.emit()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self.clicked.emit()
        else:
            super().keyPressEvent(event)


class Banner(QFrame):
    """A message, with the controls that answer it. It is hidden while it has none."""

    def __init__(self, *controls: QWidget, tone: str = "") -> None:
        super().__init__()
        self.setProperty("tone", tone)
        self.message = label(wrap=True)
        self.message.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.setLayout(row(self.message, *controls, margins=(8, 6, 6, 6)))
        self.hide()

    def say(self, text: str | None, is_error: bool = False) -> None:
        """Show a message, or with None hide the banner."""
        self.message.setText(text or "")
        set_flag(self, "error", is_error)
        self.setVisible(bool(text))


def as_image(pixels: Pixels) -> QImage:
    """Copy RGB pixels into an image for Qt."""
    height, width, _ = pixels.shape
    return QImage(pixels.tobytes(), width, height, 3 * width, QImage.Format.Format_RGB888).copy()


class Picture(QWidget):
    """Fills its area with the middle of an image."""

    def __init__(self) -> None:
        super().__init__()
        self.pixels: Pixels | None = None
        self.stand_in = ""

    def set(self, pixels: Pixels | None, stand_in: str = "") -> None:
        """Show these pixels, or with None a grey field that says `stand_in`."""
        if pixels is not self.pixels or stand_in != self.stand_in:
            self.pixels, self.stand_in = pixels, stand_in
            self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        painter = QPainter(self)
        if self.pixels is None:
            painter.fillRect(self.rect(), QColor(128, 128, 128, 50))
            painter.drawText(self.rect(), Qt.AlignmentFlag.AlignCenter, self.stand_in)
            return
        image = as_image(self.pixels)
        shrink = min(image.width() / self.width(), image.height() / self.height())
        source = QRectF(0, 0, self.width() * shrink, self.height() * shrink)
        source.moveCenter(QRectF(image.rect()).center())
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
        painter.drawImage(QRectF(self.rect()), image, source)
