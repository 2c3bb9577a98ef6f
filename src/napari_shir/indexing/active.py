"""The model that a library uses, and the encoder of its tissue index."""

from napari_shir.library import Library
from napari_shir.model.encoder import Encoder
from napari_shir.model.pretrained import default_encoder
from napari_shir.model.trained import TrainedModel


def load_model(library: Library, name: str | None) -> TrainedModel | None:
    """One of the library's models of slides. An untrained library's has no name, and is None."""
    return TrainedModel.load(library.models_folder / name) if name else None


def frozen_encoder(library: Library, model: TrainedModel | None) -> Encoder:
    """The tissue index's encoder: this model's before any fine-tuning, or else the default."""
    return model.pretrained if model else default_encoder(library.cache_folder)
