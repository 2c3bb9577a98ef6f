"""The dock's banner that says when training is worthwhile."""

from napari_shir.viewer.panels.host import Panel, PanelHost
from napari_shir.viewer.panels.training.state import TrainingState
from napari_shir.viewer.panels.training.window import TrainingWindow
from napari_shir.viewer.widgets.basics import Banner, column, small_button


class TrainingSuggestion(Panel):
    """Offers to train, unless the training window is open or a run is under way."""

    def __init__(self, host: PanelHost, training: TrainingState) -> None:
        super().__init__()
        self._training = training
        self.accept = small_button("Train…", on_click=lambda: host.open(TrainingWindow))
        self.decline = small_button("×", "Not now.", training.dismiss_suggestion)
        self.banner = Banner(self.accept, self.decline)
        self.banner.layout().setContentsMargins(8, 2, 4, 2)
        self.setLayout(column(self.banner))

    def draw(self) -> None:
        training = self._training
        text = None if training.job or training.is_window_open else training.suggestion
        self.banner.say(text)
        self.setVisible(bool(text))
