"""Exporting and importing paths."""

from qtpy.QtCore import QObject
from qtpy.QtWidgets import QWidget

from napari_shir.viewer.controller import Controller
from napari_shir.viewer.exchange.export_window import ExportWindow
from napari_shir.viewer.exchange.import_window import ImportWindow
from napari_shir.viewer.exchange.transfer import Transfer
from napari_shir.viewer.exchange.window import TransferWindow
from napari_shir.viewer.exchange.writer import offer_saving, withdraw_saving


class ExchangeSection(QObject):
    def __init__(self, controller: Controller, dock: QWidget) -> None:
        super().__init__(dock)
        self._controller, self._dock = controller, dock
        # Each window is made when it is first asked for.
        self.export_window: ExportWindow | None = None
        self.import_window: ImportWindow | None = None
        self._hidden: list[TransferWindow] = []  # their transfers go on in a library now closed
        self._transfers = transfers = list[Transfer]()

        def cancel_transfers() -> None:
            for transfer in transfers:
                transfer.cancel()

        # When napari's window closes, the dock gets no event before it waits for the lanes.
        dock.destroyed.connect(cancel_transfers)
        controller.path_changed.connect(lambda: offer_saving(controller))
        controller.library_changed.connect(self._hide_windows)

    def show_state(self) -> None:
        """Called on every tick."""
        if self._controller.memory.last.blinded:  # they show file names
            self._dismiss_windows()
        for window in self._open_windows():
            window.show_state()
        for window in [x for x in self._hidden if not x.transfer.is_running]:
            self._hidden.remove(window)
            if not (window.isVisible() or self._controller.blinding):
                self._controller.tell(window.transfer.message)

    def running(self) -> list[str]:
        """The transfers that closing the dock would cancel."""
        windows = {"The export": self.export_window, "The import of paths": self.import_window}
        return [name for name, window in windows.items() if window and window.transfer.is_running]

    def close_windows(self) -> None:
        """Called when the dock closes."""
        self._dismiss_windows()
        for transfer in self._transfers:
            transfer.cancel()
        withdraw_saving(self._controller)

    def export_paths(self) -> None:
        if self.export_window is None:
            self.export_window = ExportWindow(
                self._controller, self._transfer("export"), self._dock
            )
        self.export_window.present()

    def import_paths(self) -> None:
        controller = self._controller
        if self.import_window is None:
            transfer, previews = self._transfer("import"), controller.lanes.open("preview")
            transfer.succeeded.connect(controller.refresh)
            self.import_window = ImportWindow(controller, transfer, previews, self._dock)
        self.import_window.present()

    def _transfer(self, name: str) -> Transfer:
        """Closing waits for it, so that it can take away what it had half written."""
        transfer = Transfer(self._controller.lanes.open(name, saves=True))
        self._transfers.append(transfer)
        return transfer

    def _open_windows(self) -> list[TransferWindow]:
        return [w for w in (self.export_window, self.import_window) if w and w.isVisible()]

    def _hide_windows(self) -> None:
        for window in self._open_windows():
            window.hide()
            if window.transfer.is_running:
                self._hidden.append(window)

    def _dismiss_windows(self) -> None:
        for window in self._open_windows():
            window.reject()
