"""The library's models, to switch between or delete."""

from qtpy.QtWidgets import QMessageBox, QWidget

from napari_shir.library.models.store import HEADINGS, StoredModel
from napari_shir.viewer.training.coach import Coach
from napari_shir.viewer.widgets.basics import Banner, button, column, confirm, label, row
from napari_shir.viewer.widgets.table import ChoiceTable

_ABOUT = (
    "The model in use goes on answering until the chosen one has indexed the archive. Each "
    "validation is of its own day, so two of them may be on different cases."
)
_DELETION = "Delete the model of {}? It can only be had again by training."


class ModelsPage(QWidget):
    def __init__(self, coach: Coach) -> None:
        super().__init__()
        self._coach = coach
        self._models: dict[tuple[str, str], StoredModel] = {}
        figures = [HEADINGS.index(name) for name in ("µm/px", "Cases")]
        self.table = ChoiceTable(HEADINGS, figures, wide=HEADINGS.index("Encoder"))
        self.details, self.problem = label("", "quiet", wrap=True), Banner()
        self.use, self.delete = button("Use this model"), button("Delete…")
        layout = column(self.table, self.problem, spacing=8)
        layout.setContentsMargins(0, 6, 0, 0)
        layout.setStretch(0, 1)
        layout.addLayout(row(self.details, self.delete, self.use))
        self.setLayout(layout)
        self.use.clicked.connect(lambda: coach.use(self.chosen) if self.chosen else None)
        self.delete.clicked.connect(lambda: self.ask_to_delete())

    @property
    def chosen(self) -> StoredModel | None:
        return self._models.get(self.table.chosen)

    def show_changes(self) -> None:
        models = self._coach.stock.models if self._coach.stock else []
        self._models = {(model.kind, model.name): model for model in models}
        in_use = [number for number, model in enumerate(models) if model.in_use]
        self.table.offer({key: model.cells() for key, model in self._models.items()}, in_use)

    def show_state(self) -> None:
        model = self.chosen
        is_free = model is not None and not model.in_use and self._coach.job is None
        self.use.setEnabled(is_free)
        self.delete.setEnabled(bool(is_free and model and not model.is_untrained))
        self.details.setText(_details(model) if model else _ABOUT)
        self.problem.say(self._coach.models_problem, is_error=True)

    def ask_to_delete(self) -> QMessageBox | None:
        if (model := self.chosen) is None:
            return None
        question = _DELETION.format(model.cells()[0] if model.summary else model.name)
        return confirm(self, question, "Delete", lambda: self._coach.delete(model))


def _details(model: StoredModel) -> str:
    if model.is_untrained:
        return f"Ranks {model.kind} by their likeness alone, and learns nothing from diagnoses."
    if (summary := model.summary) is None:
        return f"{model.name}. Its description is missing or damaged."
    parts = [f"{model.name}."]
    if summary.encoder:
        parts.append(f"Encoder's licence: {summary.encoder.licence}.")
    if summary.held_back:
        parts.append(f"It failed its checks. {summary.held_back}")
    return " ".join(parts)
