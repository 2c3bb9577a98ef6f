"""The form for an export."""

from dataclasses import dataclass
from pathlib import Path

from magicgui.widgets import CheckBox, ComboBox, SpinBox
from qtpy.QtWidgets import QWidget

from napari_shir.exchange import ExportOptions, Selection, export_paths
from napari_shir.exchange.dataset import DEFAULT_CROP_PX, MAX_CROP_PX, MIN_CROP_PX
from napari_shir.viewer.controller import Controller
from napari_shir.viewer.exchange.transfer import CONTROLS, Transfer
from napari_shir.viewer.exchange.window import RuleControls, TransferWindow, file_edit, typed_path


@dataclass(frozen=True)
class _Form:
    suffix: str
    table: str = "views"


_FORMS = {
    "JSON: everything, for another library": _Form(".json"),
    "CSV: a row for each view": _Form(".csv"),
    "CSV: what was recommended": _Form(".csv", "showings"),
    "CSV: verdicts on matches": _Form(".csv", "verdicts"),
    "CSV: camera logs": _Form(".csv", "camera"),
    "GeoJSON: for QuPath": _Form(".geojson"),
    "Folder of crops: for training": _Form(""),
}
_LIBRARY, _CASE, _SLIDE = "The whole library", "This case", "This slide"
_MASKED = (
    "Cases, patients, readers and files get pseudonyms, and dates are removed. Reports are never "
    "exported."
)
_NAMED = "The export will have real ids, readers' names, file locations, dates and notes."


class ExportWindow(TransferWindow):
    def __init__(self, controller: Controller, transfer: Transfer, parent: QWidget) -> None:
        super().__init__("Export", transfer, parent)
        self._controller = controller
        self.target = file_edit("Save as", "w", "Type a path, or choose one.")
        self.kind = ComboBox(choices=list(_FORMS), label="Form")
        self.scope = ComboBox(choices=[_LIBRARY, _CASE, _SLIDE], label="Paths of")
        self.crop_size = SpinBox(
            value=DEFAULT_CROP_PX, min=MIN_CROP_PX, max=MAX_CROP_PX, label=CONTROLS["--crop-size"]
        )
        self.per_slide = CheckBox(text=CONTROLS["--per-slide"])
        self.proposed = CheckBox(text=CONTROLS["--proposed"])
        self.keep_identifiers = CheckBox(text="Keep identifiers and dates")
        self.keep_text = CheckBox(text=CONTROLS["--keep-text"])
        self.overwrite = CheckBox(text=CONTROLS["--overwrite"])
        self.derive = CheckBox(text="Derive the views again from the camera logs")
        self.rule = RuleControls()
        choices = (self.target, self.kind, self.scope, self.crop_size, self.per_slide)
        ticks = (self.proposed, self.keep_identifiers, self.keep_text, self.overwrite, self.derive)
        self.form.extend([*choices, *ticks, *self.rule.widgets])
        self.target.line_edit.changed.connect(self._follow_suffix)
        self.kind.changed.connect(self._follow_kind)
        for control in (self.keep_identifiers, self.derive):
            control.changed.connect(self._show_choices)
        self.go.clicked.connect(self._export)

    def present(self) -> None:
        if not self.isVisible():  # each export asks anew for what could do harm
            self.keep_identifiers.value = self.keep_text.value = self.overwrite.value = False
        super().present()
        self._show_choices()

    @property
    def _chosen(self) -> _Form:
        return _FORMS[self.kind.value]

    def _follow_suffix(self) -> None:
        suffix = target.suffix.lower() if (target := typed_path(self.target)) else ""
        named = [name for name, form in _FORMS.items() if form.suffix == suffix]
        if suffix and named and suffix != self._chosen.suffix:
            self.kind.value = named[0]

    def _follow_kind(self) -> None:
        target, suffix = typed_path(self.target), self._chosen.suffix
        if target and target.suffix.lower() in {f.suffix for f in _FORMS.values()} - {suffix, ""}:
            self.target.line_edit.value = str(target.with_suffix(suffix))
        self._show_choices()

    def _show_choices(self) -> None:
        suffix, is_named = self._chosen.suffix, self.keep_identifiers.value
        self.crop_size.visible, self.overwrite.visible = not suffix, bool(suffix)
        self.per_slide.visible = suffix == ".geojson"
        self.keep_text.enabled = not is_named
        for control in self.rule.widgets:
            control.visible = self.derive.value
        self.hint.setText(_NAMED if is_named else _MASKED)
        self.fit()

    def _export(self) -> None:
        workspace, reading = self._controller.workspace, self._controller.reading
        target, form, scope = typed_path(self.target), self._chosen, self.scope.value
        if workspace is None or target is None:
            self.transfer.refuse("Say where to save, under “Save as”.")
            return
        if scope != _LIBRARY and reading is None:
            self.transfer.refuse(f"No slide is open. Open one, or choose “{_LIBRARY}”.")
            return
        slide = reading.slide if reading and scope != _LIBRARY else None
        case_id = slide.case_id if slide and scope == _CASE else None
        selection = Selection(
            cases=[case_id] if case_id else [],
            slides=[slide.path] if slide and not case_id else [],
            proposed=self.proposed.value or None,
            rule=self.rule.rule if self.derive.value else None,
        )
        options = ExportOptions(
            keep_identifiers=self.keep_identifiers.value,
            keep_text=self.keep_text.value,
            table=form.table,
            per_slide=self.per_slide.value and form.suffix == ".geojson",
            crop_px=self.crop_size.value,
            overwrite=self.overwrite.value,
        )
        out = target if target.suffix.lower() == form.suffix else Path(f"{target}{form.suffix}")
        library = workspace.library
        self.transfer.start(lambda report: export_paths(library, out, selection, options, report))
