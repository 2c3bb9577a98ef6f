"""The form for an import. It asks only what the chosen file leaves open."""

from magicgui.widgets import ComboBox, LineEdit, SpinBox
from qtpy.QtWidgets import QWidget

from napari_shir.errors import ShirError
from napari_shir.exchange import LogLayout, LogOptions, import_paths
from napari_shir.exchange.importing import FilePreview, preview
from napari_shir.exchange.logs.table import REQUIRED_FIELDS
from napari_shir.library.labels.names import split_labels
from napari_shir.paths import Purpose
from napari_shir.viewer.controller import Controller
from napari_shir.viewer.exchange.transfer import CONTROLS, Transfer
from napari_shir.viewer.exchange.window import RuleControls, TransferWindow, file_edit, typed_path
from napari_shir.viewer.lanes import Lane

_PURPOSES = {
    "Not stated: only stored": None,
    "Diagnostic: searched and trained on": Purpose.DIAGNOSTIC,
    "Teaching: only stored": Purpose.TEACHING,
    "Curiosity: only stored": Purpose.CURIOSITY,
}
_UNITS = {"As the log says": None, "Milliseconds": "ms", "Seconds": "s"}
_MAPPED = (*REQUIRED_FIELDS, "magnification")
_ZOOMS = {"magnification", "downsample", "zoom_scale", "canvas_width"}
_NO_COLUMN = "(none)"
_NO_FILE = "Choose an export of paths (JSON or CSV), QuPath's view tracker log, or any other log."
_EXPORT = (
    "An export finds its slides in this library by their content. With a slides folder, it also "
    "adds the cases that the library lacks."
)
_LOG = "A log's viewports become views by the same rule as your own camera's."


class ImportWindow(TransferWindow):
    def __init__(
        self, controller: Controller, transfer: Transfer, previews: Lane, parent: QWidget
    ) -> None:
        super().__init__("Import", transfer, parent)
        self._controller, self._previews = controller, previews
        self.found: FilePreview | None = None
        self.source = file_edit("File", "r", "Type a path, or choose one.")
        self.folder = file_edit(CONTROLS["--slides"], "d", "Optional. Subfolders are searched too.")
        self.slide = file_edit(CONTROLS["--slide"], "r", "The slide that the log was made on.")
        self.reader = LineEdit(label=CONTROLS["--reader"])
        self.purpose = ComboBox(choices=list(_PURPOSES), label=CONTROLS["--purpose"])
        self.diagnosis = LineEdit(
            label=CONTROLS["--diagnosis"], tooltip="The reader's own. Divide several with ;"
        )
        self.columns = {
            name: ComboBox(choices=self._headers, label=f"Column for {name}") for name in _MAPPED
        }
        self.time_unit = ComboBox(choices=list(_UNITS), label=CONTROLS["--time-unit"])
        self.image = LineEdit(label=CONTROLS["--image"], tooltip="Needed if it covers several.")
        self.screen_width = SpinBox(
            min=0,
            max=16_000,
            label=CONTROLS["--screen-width"],
            tooltip="Gives the zoom; 0 if unknown.",
        )
        self.rule = RuleControls()
        self._for_logs = [self.slide, self.reader, self.purpose, self.diagnosis]
        self._for_logs += [*self.columns.values(), self.time_unit, self.image, self.screen_width]
        self._for_logs += self.rule.widgets
        self.form.extend([self.source, self.folder, *self._for_logs])
        self.source.line_edit.changed.connect(self._look_at_file)
        self.go.clicked.connect(self._import)
        self._offered_slide = ""

    def present(self) -> None:
        if not self.isVisible():  # these were said of the last log
            self.diagnosis.value = self.image.value = ""
            self.purpose.value = next(iter(_PURPOSES))
        super().present()
        self._show_choices()

    def show_state(self) -> None:
        """The slide follows the one on the screen, until the user gives another."""
        on_screen = str(self._controller.stage.path or "")
        if on_screen != self._offered_slide:
            if self.slide.line_edit.value == self._offered_slide:
                self.slide.line_edit.value = on_screen
            self._offered_slide = on_screen
        super().show_state()
        self.go.setEnabled(not (self.transfer.is_running or self._previews.busy))

    def _headers(self, _box: object) -> list[str]:
        return list(dict.fromkeys([_NO_COLUMN, *(self.found.header if self.found else ())]))

    def _look_at_file(self) -> None:
        file = typed_path(self.source)

        def unreadable(_error: ShirError) -> None:  # half typed, perhaps; Import will say why
            self._take(None)

        if not self.transfer.is_running:
            self.transfer.clear()
        self._previews.submit(lambda: preview(file) if file else None, self._take, unreadable, True)

    def _take(self, found: FilePreview | None) -> None:
        self.found = found
        for name, box in self.columns.items():
            box.reset_choices()
            box.value = found.columns.get(name, _NO_COLUMN) if found else _NO_COLUMN
        self._show_choices()

    def _show_choices(self) -> None:
        found = self.found
        is_log, known = bool(found and found.is_log), set(found.columns if found else ())
        is_understood = known >= set(REQUIRED_FIELDS) and known & _ZOOMS
        needless: list[object] = [*self.columns.values()] if is_understood else []
        needless += [] if "image" in known else [self.image]
        needless += [self.screen_width] if known & _ZOOMS else []
        self.folder.visible = found is not None and not is_log
        for control in self._for_logs:
            control.visible = is_log and control not in needless
        self.hint.setText(_LOG if is_log else _EXPORT if found else _NO_FILE)
        self.fit()

    def _import(self) -> None:
        workspace, file = self._controller.workspace, typed_path(self.source)
        if workspace is None or file is None:
            self.transfer.refuse("Say what to import, under “File”.")
            return
        is_export = self.found is not None and not self.found.is_log
        root, log = workspace.library.root, None if is_export else self._log_options()
        folder = typed_path(self.folder)
        self.transfer.start(lambda report: import_paths(root, file, folder, log, report))

    def _log_options(self) -> LogOptions:
        columns = {name: box.value for name, box in self.columns.items() if box.value != _NO_COLUMN}
        layout = LogLayout(
            columns,
            _UNITS[self.time_unit.value],
            (self.image.visible and self.image.value.strip()) or None,
            self.screen_width.value or None,
        )
        return LogOptions(
            slide=typed_path(self.slide),
            reader=self.reader.value.strip(),
            purpose=_PURPOSES[self.purpose.value],
            diagnosis=split_labels(self.diagnosis.value),
            rule=self.rule.rule,
            layout=layout,
        )
