"""A library is one archive on disk: its cases, slides, paths, features and models.

Start with `library.py`, whose `Library` opens the folder, and `records.py`, which defines a case
and a slide. `paths.py`, `journal.py`, `outlines.py` and `reports.py` are its stores. All SQL is in
this package.

- `catalogue/` has the SQLite file, its schema, and functions that read and write its rows.
- `cases/` and `labels/` list and edit cases and diagnoses.
- `importing/` adds cases from a table or a folder.
- `history/` records changes and undoes them.
- `erasure/` removes cases, slides and paths, with all their traces.
- `embeddings/`, `models/` and `cache.py` keep the files beside the catalogue.
"""

from typing import TYPE_CHECKING

from napari_shir.lazy_names import lazy_names

if TYPE_CHECKING:
    from napari_shir.library.cases.archive import ArchivePath, case_slides
    from napari_shir.library.catalogue.database import is_outage
    from napari_shir.library.embeddings.features import FeatureSpec, FeatureStore, TileFeatures
    from napari_shir.library.erasure.schedule import postponing_erasure
    from napari_shir.library.importing.opening import CaseSource
    from napari_shir.library.importing.run import import_cases
    from napari_shir.library.importing.summary import ImportOptions, ImportSummary
    from napari_shir.library.labels.names import label_key
    from napari_shir.library.library import Library
    from napari_shir.library.paths import Conclusion
    from napari_shir.library.records import (
        Case,
        SlideRecord,
        have_two_diagnoses,
        is_encodable_stain,
        patient_key,
    )
else:  # a command that asks the server needs only `catalogue.locations`
    __getattr__ = lazy_names(
        __name__,
        {
            ".cases.archive": ["ArchivePath", "case_slides"],
            ".catalogue.database": ["is_outage"],
            ".embeddings.features": ["FeatureSpec", "FeatureStore", "TileFeatures"],
            ".erasure.schedule": ["postponing_erasure"],
            ".importing.opening": ["CaseSource"],
            ".importing.run": ["import_cases"],
            ".importing.summary": ["ImportOptions", "ImportSummary"],
            ".labels.names": ["label_key"],
            ".library": ["Library"],
            ".paths": ["Conclusion"],
            ".records": [
                "Case",
                "SlideRecord",
                "have_two_diagnoses",
                "is_encodable_stain",
                "patient_key",
            ],
        },
    )

__all__ = [
    "ArchivePath",
    "Case",
    "CaseSource",
    "Conclusion",
    "FeatureSpec",
    "FeatureStore",
    "ImportOptions",
    "ImportSummary",
    "Library",
    "SlideRecord",
    "TileFeatures",
    "case_slides",
    "have_two_diagnoses",
    "import_cases",
    "is_encodable_stain",
    "is_outage",
    "label_key",
    "patient_key",
    "postponing_erasure",
]
