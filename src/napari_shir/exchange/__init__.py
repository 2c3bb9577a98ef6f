"""Export a library's paths, and import exports or other viewers' logs.

Start with `document.py`, which defines the export that every format is made from.

- `exporting.py` builds it with `selection.py` and `pseudonyms.py`, and writes it as JSON or through
  `tables.py`, `geojson.py` or `dataset.py`.
- `importing.py` reads a file, and gives an export to `merging.py` or a log to `logs/`.
"""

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
