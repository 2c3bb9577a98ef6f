"""The plugin's one widget: it lays out the panels of `panels/layout.py`, and runs the models."""

from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from napari.settings import get_plugin_settings
from qtpy.QtCore import QEvent, QSize
from qtpy.QtGui import QCloseEvent, QShowEvent
from qtpy.QtWidgets import QApplication, QSizePolicy, QStackedWidget, QTabBar, QWidget

from napari_shir.api import ManagedServer
from napari_shir.library import Library
from napari_shir.viewer.background import WorkQueue, ignore
from napari_shir.viewer.background.qt_driver import QtDriver
from napari_shir.viewer.canvas.napari_window import NapariWindow
from napari_shir.viewer.models import ViewerModels
from napari_shir.viewer.napari_reader import SLIDE_KEY
from napari_shir.viewer.panels import layout
from napari_shir.viewer.panels.host import Panel, PanelHost, resolve
from napari_shir.viewer.panels.notes.report_page import ReportPage
from napari_shir.viewer.state.preferences import Preferences, preferences_file
from napari_shir.viewer.widgets.ui import STYLE, column

PLUGIN = "napari-shir"
_WIDTH_PX = 360


class ShirDock(QWidget):
    """The "Similar cases" dock. Scripts reach its state through `models`."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__()
        self.viewer, loop = napari_viewer, QtDriver(self).loop
        self.models = models = ViewerModels(napari_viewer, loop, Preferences(preferences_file()))
        self.host, self.tabs, self._is_open = PanelHost(models, self), QTabBar(), True
        root, layers = models.preferences.current.library, napari_viewer.layers
        if root and any(SLIDE_KEY in layer.metadata for layer in layers):  # a reader is waiting
            WorkQueue(loop, ignore).submit(partial(_start_server, root), ignore)
        self._lay_out()
        self._settings = get_plugin_settings(PLUGIN).recording
        self._settings.events.dwell_s.connect(self._follow_settings)
        self._follow_settings()
        loop.watch(self._hide_blinded_tabs, models.disclosure)
        loop.run()
        loop.call_soon(models.library.resume)  # by then, whoever opens the dock has named a library
        # When the window closes, this widget gets no event of its own.
        self.destroyed.connect(lambda: models.close())
        QApplication.instance().aboutToQuit.connect(self.shut_down)

    def shut_down(self) -> None:
        """Save what is pending, and let go of napari and the server."""
        if self._is_open:
            self._is_open = False
            self.host.close()
            self.models.keys.release()
            self.models.close()

    def sizeHint(self) -> QSize:
        return QSize(_WIDTH_PX, 900)

    def showEvent(self, event: QShowEvent) -> None:
        if self._is_open:
            self.host.get(NapariWindow).attach(self)

    def closeEvent(self, event: QCloseEvent) -> None:
        self.shut_down()

    def changeEvent(self, event: QEvent) -> None:
        # napari closes a dock by taking its widget out.
        if event.type() == QEvent.Type.ParentChange and self.parent() is None:
            self.shut_down()

    def _lay_out(self) -> None:
        def panel(entry: str) -> Panel:
            return self.host.get(resolve(entry))

        self.setStyleSheet(STYLE)
        self.setMinimumWidth(_WIDTH_PX - 6)  # a card needs this much
        # Or napari puts a spacer below it, which takes more room with each dock that is opened.
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)
        self.tabs.setDrawBase(False)
        self._pages, welcome, workbench = QStackedWidget(), panel(layout.WELCOME), QWidget()
        for title, entry in layout.TABS.items():
            self._pages.addWidget(page := panel(entry))
            page.presented.connect(partial(self.tabs.setCurrentIndex, self.tabs.addTab(title)))
        self._earlier_tab = 0
        self.tabs.currentChanged.connect(self._turn_page)
        self.host.get(ReportPage).left.connect(self._show_earlier_tab)
        bench = column(*map(panel, layout.BARS), self.tabs, spacing=3)
        bench.addSpacing(2)
        bench.addWidget(self._pages, 1)
        workbench.setLayout(bench)
        welcome.visibility_changed.connect(workbench.setHidden)
        parts = (*map(panel, layout.TOP), welcome, workbench, *map(panel, layout.BOTTOM))
        self.setLayout(column(*parts, spacing=3, fill=(welcome, workbench), margins=(8, 2, 8, 2)))
        for entry in layout.OTHERS:
            self.host.get(resolve(entry))

    def _turn_page(self, position: int) -> None:
        self._earlier_tab = self._pages.currentIndex()
        self._pages.setCurrentIndex(position)

    def _show_earlier_tab(self) -> None:
        others = (x for x in range(self.tabs.count()) if x != self.tabs.currentIndex())
        allowed = [x for x in others if self.host.allows(self._pages.widget(x))]
        if allowed:
            self.tabs.setCurrentIndex(
                self._earlier_tab if self._earlier_tab in allowed else allowed[0]
            )

    def _follow_settings(self) -> None:
        self.models.recorder.rule.dwell_s = self._settings.dwell_s

    def _hide_blinded_tabs(self) -> None:
        for position in range(self.tabs.count()):
            if self.tabs.isTabVisible(position) != self.host.allows(self._pages.widget(position)):
                self.tabs.setTabVisible(position, not self.tabs.isTabVisible(position))


def _start_server(root: Path) -> None:
    """Let the server load on another core while the panels are built."""
    if Library.exists(root):
        with closing(ManagedServer(root)) as server:
            server.start()
