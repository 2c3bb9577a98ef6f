"""Check models and encoders by loading them. This imports torch, so it is imported late."""

from collections.abc import Iterator
from pathlib import Path
from typing import get_args

from napari_shir.errors import ModelError
from napari_shir.library import Library
from napari_shir.library.models.encoders import stored_encoders
from napari_shir.library.models.store import stored_models
from napari_shir.model.encoders.encoder import Encoder, Output
from napari_shir.model.encoders.loaders.interface import MissingExtraError
from napari_shir.model.runtime.onnx_runtime import damaged_exports
from napari_shir.model.trained import TrainedModel, load_stored_encoder
from napari_shir.progress import Progress
from napari_shir.search.text.text_model import TextModel
from napari_shir.upkeep.damage import Damage

_SWITCH = "Meanwhile, switch to another with `shir models --use`."
_DELETE = "If you do not need it, delete it with `shir models --delete`."


def network_damage(library: Library, progress: Progress) -> Iterator[Damage]:
    """Find damaged models, encoders and exported encoders. A model is never deleted."""
    cache, state, seen = library.root / "cache", library.state(), set[str]()
    in_use = {state.active_model: "slides", state.active_text_model: "reports"}
    kinds: dict[str, str] = {m.name: m.kind for m in stored_models(library) if not m.is_untrained}
    kinds |= {name: kind for name, kind in in_use.items() if name}  # its folder may be lost
    for done, (name, kind) in enumerate(kinds.items()):
        progress("Checking models", done, len(kinds))
        folder = library.models_folder / name
        try:
            model = (TrainedModel if kind == "slides" else TextModel).load(folder)
        except MissingExtraError as error:
            yield Damage("models", f"The model {name} cannot be checked. {error}")
            continue
        except ModelError as error:
            yield Damage("models", str(error), _SWITCH if name in in_use else _DELETE)
            continue
        if isinstance(model, TrainedModel):
            for encoder in (model.encoder, model.pretrained):
                yield from _export_damage(encoder, cache, seen)
    digests = [encoder.digest for encoder in stored_encoders(library)]
    for digest in filter(None, dict.fromkeys([state.encoder, *digests])):
        try:
            yield from _export_damage(load_stored_encoder(library, digest), cache, seen)
        except ModelError as error:
            yield Damage("models", str(error))
    for file in sorted(cache.glob("[!.]*.safetensors")):
        try:
            yield from _export_damage(Encoder.load(file), cache, seen)
        except ModelError as error:
            # Nothing is wrong with a file that a newer version wrote, or that needs an extra.
            if error.__cause__ is None or isinstance(error, MissingExtraError):
                yield Damage("cache", str(error))
            else:
                problem = f"The encoder in {file} was damaged."
                yield Damage("cache", problem, "It was removed, to be copied again.", file.unlink)


def _export_damage(encoder: Encoder, cache: Path, seen: set[str]) -> Iterator[Damage]:
    if encoder.digest in seen:
        return
    seen.add(encoder.digest)
    for output in get_args(Output):
        for file in damaged_exports(encoder, cache, output):
            problem = f"The exported encoder {file} was damaged."
            yield Damage("cache", problem, "It was removed, to be exported again.", file.unlink)
