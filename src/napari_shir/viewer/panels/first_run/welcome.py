"""What an empty dock offers."""

from qtpy.QtWidgets import QLineEdit, QWidget

from napari_shir.viewer.task import Task
from napari_shir.viewer.widgets.basics import button, column, label, row
from napari_shir.viewer.widgets.progress_bars import TaskBar

_INTRODUCTION = (
    "As you read a slide, this panel shows the diagnosed cases that look most like it. They come "
    "from a library of cases, and no slide or report leaves this computer."
)
_EMPTY = "This library has no cases yet, so there is nothing to recommend."
_SAMPLE = "Synthetic colon slides, drawn by this computer. They are no patient's tissue."
_IMPORT = "From a spreadsheet of slides and diagnoses, or a folder of slides."
_OPEN = "One that you or a colleague made earlier."
_DRAWING = (
    "The sample's slides are synthetic: this computer draws them, once, and then learns from "
    "them. They show how the plugin works, not how well."
)


class Welcome(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.open_sample = button("Try the sample library")
        self.import_cases = button("Import my cases…")
        self.open_library = button("Open a library…")
        self.reader, self.cancel, self.progress = QLineEdit(), button("Cancel"), TaskBar()
        self._introduction = label(wrap=True)
        self._choices, self._waiting = QWidget(), QWidget()

        choices = column(spacing=3)
        offers = {self.open_sample: _SAMPLE, self.import_cases: _IMPORT, self.open_library: _OPEN}
        for offer, explanation in offers.items():
            offer.setMinimumHeight(30)
            choices.addWidget(offer)
            choices.addWidget(label(explanation, "quiet", wrap=True))
            choices.addSpacing(12)
        self._choices.setLayout(choices)
        waiting = column(label(_DRAWING, wrap=True), self.progress, spacing=12)
        waiting.addLayout(row(QWidget(), self.cancel))
        self._waiting.setLayout(waiting)

        layout = column(self._introduction, self._choices, self._waiting, spacing=16)
        layout.setContentsMargins(4, 12, 4, 0)
        name = column(spacing=3)
        name.addLayout(row(label("My name"), self.reader, stretch=1))
        name.addWidget(label("It is kept with each slide that you read.", "quiet", wrap=True))
        layout.addLayout(name)
        layout.addStretch()
        self.setLayout(layout)

    def show_state(
        self, has_library: bool, reader: str, is_blinded: bool, task: Task | None
    ) -> None:
        self._introduction.setText(_EMPTY if has_library and task is None else _INTRODUCTION)
        self._choices.setVisible(task is None)
        self._waiting.setVisible(task is not None)
        self.progress.show_task(task)
        self.import_cases.setEnabled(not is_blinded)  # it shows labels and file names
        if not self.reader.isModified() and self.reader.text() != reader:
            self.reader.setText(reader)
