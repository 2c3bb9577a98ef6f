"""Outlines in a Shapes layer, and the labels that they give."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from qtpy.QtCore import QObject
from qtpy.QtWidgets import QFileDialog, QMessageBox, QWidget

from napari_shir.viewer.cases.labels_window import LabelsWindow
from napari_shir.viewer.controller import Controller
from napari_shir.viewer.outlines.labelling import Labelling
from napari_shir.viewer.outlines.panel import OutlinePanel
from napari_shir.viewer.outlines.tools import OutlineTools
from napari_shir.viewer.widgets.basics import confirm
from napari_shir.viewer.widgets.forms import connect_all
from napari_shir.wording import counted


class OutlineSection(QObject):
    def __init__(self, controller: Controller, dock: QWidget) -> None:
        super().__init__(dock)
        self._controller, self._dock = controller, dock
        self.tools = tools = OutlineTools(controller)
        self.labelling = labelling = Labelling(controller, tools.board)
        self.panel, self.labels_window = OutlinePanel(), LabelsWindow(controller, dock)
        self._question: QMessageBox | None = None
        self._waiting: tuple[tuple[str, ...], Callable[[], None]] | None = None  # for severities
        panel = self.panel
        actions: list[tuple[Any, Callable[[], object]]] = [
            (panel.draw.clicked, lambda: tools.set_drawing(panel.draw.isChecked())),
            (panel.select.clicked, lambda: tools.set_selecting(panel.select.isChecked())),
            (panel.delete.clicked, self._delete),
            (panel.label.activated, lambda: tools.set_label(panel.label.currentData())),
            (panel.label_views.clicked, labelling.label_views),
            (panel.import_file.triggered, self._choose_file),
            (panel.take_over.triggered, tools.take_over_shapes),
            (panel.select_all.triggered, tools.select_all),
            (panel.edit_labels.triggered, self.labels_window.present),
            (panel.label_all.triggered, labelling.label_all_paths),
            (self.labels_window.finished, self._go_on),
        ]
        connect_all(actions)
        labelling.severity_needed.connect(self._ask_severity)
        labelling.confirmation_needed.connect(self._ask_to_replace)
        controller.reading_changed.connect(self._drop_questions)

    def path_labels(self) -> tuple[str, ...]:
        """The most severe under the open reading. None while blind, or if a severity is missing."""
        return self.labelling.path_labels

    def show_state(self) -> None:
        """Called on every tick."""
        reading = self._controller.reading
        self.tools.tick()
        self.panel.show_state(self.tools, has_views=bool(reading and reading.views))

    def close_windows(self) -> None:
        """Called when the dock closes."""
        self._drop_questions()
        self.labels_window.dismiss()
        self.tools.close()

    def _choose_file(self) -> None:
        kinds = "GeoJSON (*.geojson *.json);;All (*)"
        if file := QFileDialog.getOpenFileName(self._dock, "Import outlines", "", kinds)[0]:
            self.tools.board.import_file(Path(file))

    def _delete(self) -> None:
        selected = self.tools.selected
        question = f"Delete {counted(len(selected), 'outline')} from this slide?"
        self._question = confirm(
            self._dock, question, "Delete", lambda: self.tools.delete(selected)
        )

    def _ask_to_replace(self, question: str, on_yes: Callable[[], None]) -> None:
        self._question = confirm(self._dock, question, "Set labels", on_yes)

    def _ask_severity(self, labels: tuple[str, ...], again: Callable[[], None]) -> None:
        question = f"Set the severity of {'; '.join(labels)}"
        if self._controller.memory.last.blinded:
            self._controller.tell(f"{question} first. That cannot be done in blinded mode.")
        else:
            self._waiting = (labels, again)
            self.labels_window.present(f"{question}, then close this window to go on.")

    def _go_on(self) -> None:
        waiting, self._waiting = self._waiting, None
        if waiting is None:
            return
        labels, again = waiting

        def go_on(severities: dict[str, int]) -> None:
            if severities.keys() >= {*labels}:
                again()
            else:
                self._controller.tell("Nothing was labelled, since a severity is still not set.")

        self.labels_window.read_severities(go_on)

    def _drop_questions(self) -> None:
        """They were about another reading."""
        question, self._question, self._waiting = self._question, None, None
        if question:
            with suppress(RuntimeError):  # it has been answered, and deleted
                question.close()
