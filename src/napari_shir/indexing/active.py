"""The model that a library uses."""

from napari_shir.library import Library
from napari_shir.library.scale import library_scale
from napari_shir.model.codes import Model, UntrainedModel
from napari_shir.model.encoder import Encoder
from napari_shir.model.pretrained import default_encoder
from napari_shir.model.trained import TrainedModel


def active_model(library: Library, name: str | None, loaded: Model | None = None) -> Model:
    """The model of that name, or the untrained one; `loaded` itself if it is still the one."""
    if loaded is not None:
        if name is None and not loaded.labels and loaded.scale == untrained_scale(library):
            return loaded
        if loaded.name == name:
            return loaded
    return TrainedModel.load(library.models_folder / name) if name else untrained_model(library)


def frozen_encoder(library: Library, model: Model | None = None) -> Encoder:
    """The tissue index's encoder: that of the model in use before any fine-tuning, or the default.

    Give the `model` in use if it is loaded, so that nothing is loaded again.
    """
    model = model or active_model(library, library.state().active_model)
    return model.pretrained if isinstance(model, TrainedModel) else model.encoder


def untrained_model(library: Library) -> UntrainedModel:
    return UntrainedModel(default_encoder(library.cache_folder), untrained_scale(library))


def untrained_scale(library: Library) -> float:
    return library_scale(library, keep=True)
