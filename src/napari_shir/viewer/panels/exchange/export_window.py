"""The window that exports paths."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from magicgui.widgets import CheckBox, ComboBox, SpinBox

from napari_shir.exchange import ExportOptions, Selection, export_paths
from napari_shir.exchange.dataset import DEFAULT_CROP_PX, MAX_CROP_PX, MIN_CROP_PX
from napari_shir.viewer.models import CurrentLibrary, Notices, VisibleState
from napari_shir.viewer.panels.exchange.transfer import CONTROLS, PathEdit, Transfer, TransferWindow


@dataclass(frozen=True)
class _Format:
    suffix: str
    table: str = "views"


_FORMATS = {
    "JSON: everything, for another library": _Format(".json"),
    "CSV: a row for each view": _Format(".csv"),
    "CSV: the matches that were shown": _Format(".csv", "showings"),
    "CSV: verdicts on matches": _Format(".csv", "verdicts"),
    "CSV: every pan and zoom": _Format(".csv", "camera"),
    "GeoJSON: for QuPath": _Format(".geojson"),
    "Folder of pictures: one for each view": _Format(""),
}
_LIBRARY, _CASE, _SLIDE = "The whole library", "This case", "This slide"
_NO_SLIDE = f"No slide is open. Open one, or choose “{_LIBRARY}”."
_MASKED = (
    "Cases, patients, readers and files get pseudonyms, and dates are removed. Reports are never "
    "exported."
)
_AUTOMATIC_TIP = "Places that the program chose for each case, which nobody has looked at."
_NAMED = "The export will have real ids, readers' names, file locations, dates and notes."


class PathExport(Transfer):
    """An export of the open library's paths."""

    def start(self, out: Path, selection: Selection, options: ExportOptions) -> None:
        """Write the selected paths to a file or a folder, in the background."""
        if library := self._library.library:
            self._start("The export", partial(export_paths, library, out, selection, options))


class ExportWindow(TransferWindow):
    """Asks which paths to export, where to and in which format."""

    def __init__(
        self, notices: Notices, library: CurrentLibrary, visible: VisibleState, export: PathExport
    ) -> None:
        super().__init__("Export", notices, library, export)
        self._visible, self._export = visible, export
        self.target = PathEdit("Save as", "w")
        self.kind = ComboBox(choices=list(_FORMATS), label="Format")
        self.scope = ComboBox(choices=[_LIBRARY, _CASE, _SLIDE], label="Routes of")
        self.crop_size = SpinBox(
            value=DEFAULT_CROP_PX, min=MIN_CROP_PX, max=MAX_CROP_PX, label=CONTROLS["--crop-size"]
        )
        self.per_slide = CheckBox(text=CONTROLS["--per-slide"])
        self.proposed = CheckBox(text=CONTROLS["--proposed"], tooltip=_AUTOMATIC_TIP)
        self.keep_identifiers = CheckBox(text="Keep identifiers and dates")
        self.keep_text = CheckBox(text=CONTROLS["--keep-text"])
        self.overwrite = CheckBox(text=CONTROLS["--overwrite"])
        self.derive = CheckBox(text="Work out the views again, by another rule")
        choices = (self.target, self.kind, self.scope, self.crop_size, self.per_slide)
        ticks = (self.proposed, self.keep_identifiers, self.keep_text, self.overwrite, self.derive)
        self.form.extend([*choices, *ticks, *self.rule_controls])
        self.target.line_edit.changed.connect(self._follow_suffix)
        self.kind.changed.connect(self._follow_kind)
        for control in (self.keep_identifiers, self.derive):
            control.changed.connect(self._show_choices)
        self.go.clicked.connect(self._start)

    def present(self) -> None:
        """Open it with the ticks that could do harm cleared, unless it is open already."""
        if not self.isVisible():  # each export asks anew for what could do harm
            self.keep_identifiers.value = self.keep_text.value = self.overwrite.value = False
        super().present()
        self._show_choices()

    @property
    def _chosen(self) -> _Format:
        return _FORMATS[self.kind.value]

    def _follow_suffix(self) -> None:
        suffix = target.suffix.lower() if (target := self.target.path) else ""
        named = [name for name, form in _FORMATS.items() if form.suffix == suffix]
        if suffix and named and suffix != self._chosen.suffix:
            self.kind.value = named[0]

    def _follow_kind(self) -> None:
        target, suffix = self.target.path, self._chosen.suffix
        if target and target.suffix.lower() in {f.suffix for f in _FORMATS.values()} - {suffix, ""}:
            self.target.line_edit.value = str(target.with_suffix(suffix))
        self._show_choices()

    def _show_choices(self) -> None:
        suffix, is_named = self._chosen.suffix, self.keep_identifiers.value
        self.crop_size.visible, self.overwrite.visible = not suffix, bool(suffix)
        self.per_slide.visible = suffix == ".geojson"
        self.keep_text.enabled = not is_named
        for control in self.rule_controls:
            control.visible = self.derive.value
        self.hint.setText(_NAMED if is_named else _MASKED)
        self.fit()

    def _start(self) -> None:
        reading, form, scope = self._visible.reading, self._chosen, self.scope.value
        if (target := self.target.path) is None:
            self._export.say("Say where to save, under “Save as”.", has_failed=True)
            return
        if scope != _LIBRARY and reading is None:
            self._export.say(_NO_SLIDE, has_failed=True)
            return
        slide = reading.slide if reading and scope != _LIBRARY else None
        case_id = slide.case_id if slide and scope == _CASE else None
        selection = Selection(
            cases=[case_id] if case_id else [],
            slides=[slide.path] if slide and not case_id else [],
            proposed=self.proposed.value or None,
            rule=self.rule if self.derive.value else None,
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
        self._export.start(out, selection, options)
