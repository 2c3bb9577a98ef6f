"""Putting a stored model to use. The old one serves until the new one's index is complete."""

from functools import partial

from napari_shir.indexing.active import active_model
from napari_shir.library import Library
from napari_shir.library.archive import case_paths
from napari_shir.library.erasure.schedule import postponing_erasure
from napari_shir.library.models import StoredModel, put_in_use, require_kept, reserved
from napari_shir.model.codes import Model
from napari_shir.progress import Progress
from napari_shir.search.text_model import TextModel
from napari_shir.training.examples import ExampleSource
from napari_shir.training.searchable import Filer


def switch_to(library: Library, chosen: StoredModel, progress: Progress) -> list[str]:
    """Returns why slides were left out of its index. A damaged model is refused."""
    name, source = None if chosen.is_untrained else chosen.name, ExampleSource(library, progress)
    with postponing_erasure(library), reserved(library, chosen.name):
        require_kept(library, chosen)
        if chosen.kind == "slides":
            build_index(library, active_model(library, name), source, progress)
        elif name:
            TextModel.load(library.models_folder / name)
        put_in_use(library, chosen)
    return list(source.problems)


def build_index(library: Library, model: Model, source: ExampleSource, progress: Progress) -> None:
    runtime = partial(source.runtime, model.encoder)
    report = Filer(library, model).index(case_paths(library), runtime, progress)
    source.problems |= dict.fromkeys(report.problems)
