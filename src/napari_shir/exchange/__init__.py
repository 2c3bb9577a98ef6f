"""Export a library's paths, and import exports, or other viewers' logs and outlines.

Start with `document.py`, which defines the export that every format is made from.

- `exporting.py` builds it with `selection.py` and `pseudonyms.py`, and writes it as JSON or through
  `tables.py`, `geojson.py` or `dataset.py`.
- `importing.py` reads a file, and gives an export to `merging.py` or a log to `logs/`.
- `outlines/` reads the outlines that were drawn in QuPath, ASAP or ImageScope.
"""

from typing import TYPE_CHECKING

from napari_shir.lazy_names import lazy_names

if TYPE_CHECKING:
    from napari_shir.exchange.document import ExchangeResult, Rule
    from napari_shir.exchange.exporting import ExportOptions, export_paths
    from napari_shir.exchange.importing import import_paths
    from napari_shir.exchange.logs.columns import LogLayout
    from napari_shir.exchange.logs.storing import LogOptions
    from napari_shir.exchange.outlines.storing import ImportedOutlines, import_outline_file
    from napari_shir.exchange.selection import Selection
else:  # the dock opens with `outlines` alone, and `document` is slow to import
    __getattr__ = lazy_names(
        __name__,
        {
            ".document": ["ExchangeResult", "Rule"],
            ".exporting": ["ExportOptions", "export_paths"],
            ".importing": ["import_paths"],
            ".logs.columns": ["LogLayout"],
            ".logs.storing": ["LogOptions"],
            ".outlines.storing": ["ImportedOutlines", "import_outline_file"],
            ".selection": ["Selection"],
        },
    )

__all__ = [
    "ExchangeResult",
    "ExportOptions",
    "ImportedOutlines",
    "LogLayout",
    "LogOptions",
    "Rule",
    "Selection",
    "export_paths",
    "import_outline_file",
    "import_paths",
]
