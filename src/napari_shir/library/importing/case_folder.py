"""Read a folder of slides as cases. Each slide is a case, and its top subfolder is its label."""

from pathlib import Path

from napari_shir.errors import TableError
from napari_shir.library.importing.entries import CaseEntry, SlideEntry
from napari_shir.library.importing.patients.grouping import infer_patients
from napari_shir.library.labels.names import label_key, split_labels
from napari_shir.slides import SLIDE_SUFFIXES, find_slides


def slide_name(path: Path) -> str:
    """Return a slide's name without its format's suffix. A DICOM folder keeps its whole name."""
    return path.stem.removesuffix(".ome") if path.suffix.lower() in SLIDE_SUFFIXES else path.name


def read_case_folder(folder: Path) -> list[CaseEntry]:
    """Make a case of each slide under a folder, and infer their patients."""
    cases = []
    for path in find_slides(folder):
        parts = path.relative_to(folder).parts
        labels = [*split_labels(parts[0])] if len(parts) > 1 else []
        slide = SlideEntry("/".join(parts) or path.resolve().name, path)
        name = slide_name(Path(slide.place))
        cases.append(CaseEntry(name, False, labels=labels, slides=[slide], places=[slide.place]))
    if not cases:
        raise TableError(f"{folder} holds no slides ({', '.join(SLIDE_SUFFIXES)}).")
    paths = [(*case.places[0].split("/")[:-1], case.case_id) for case in cases]
    infer_patients(cases, paths, {label_key(parts[0]) for parts in paths if len(parts) > 1})
    return cases
