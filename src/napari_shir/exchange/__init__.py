"""Paths into and out of a library: exports, and other viewers' logs."""

from napari_shir.exchange.document import ExchangeResult, Rule
from napari_shir.exchange.exporting import ExportOptions, export_paths
from napari_shir.exchange.importing import import_paths
from napari_shir.exchange.logs.storing import LogOptions
from napari_shir.exchange.logs.table import LogLayout
from napari_shir.exchange.selection import Selection

__all__ = [
    "ExchangeResult",
    "ExportOptions",
    "LogLayout",
    "LogOptions",
    "Rule",
    "Selection",
    "export_paths",
    "import_paths",
]
