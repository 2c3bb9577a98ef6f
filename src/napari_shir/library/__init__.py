"""One archive on disk: the SQLite catalogue, case tables and the feature store."""

from napari_shir.library.embeddings.features import FeatureSpec, FeatureStore, TileFeatures
from napari_shir.library.importing.opening import CaseSource
from napari_shir.library.importing.run import import_cases
from napari_shir.library.importing.summary import ImportOptions, ImportSummary
from napari_shir.library.library import Library
from napari_shir.library.records import Case, SlideRecord

__all__ = [
    "Case",
    "CaseSource",
    "FeatureSpec",
    "FeatureStore",
    "ImportOptions",
    "ImportSummary",
    "Library",
    "SlideRecord",
    "TileFeatures",
    "import_cases",
]
