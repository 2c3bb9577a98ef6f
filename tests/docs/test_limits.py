import re

from manual import DOCS, prose
from napari_shir import search_options
from napari_shir.api import types
from napari_shir.engine import answer, evidence_mapper, tile_cache, view_coder
from napari_shir.evaluation.cross_validation import MAX_QUERIES_PER_FOLD
from napari_shir.exchange import dataset
from napari_shir.library.sheet import MAX_TABLE_BYTES
from napari_shir.metrics import splits
from napari_shir.paths import geojson, proposal
from napari_shir.reports import text
from napari_shir.search.archive_index import MAX_LOOKS
from napari_shir.slides import blocks, grid, polygon, scale, source
from napari_shir.training.batches import GRAPH_CACHE_BYTES
from napari_shir.training.text_training import MAX_TRAINING_REPORTS
from napari_shir.viewer.compare.history import MOST_PREFIXES

MB, MIB, GIB = 10**6, 2**20, 2**30

# Each row of the page by its first words, in the page's order.
LIMITS = {
    "Scale": [scale.MIN_MPP, scale.MAX_MPP],
    "Enlargement": [scale.MAX_UPSAMPLING],
    "Width or height": [source.MAX_SIDE_PX],
    "What is decoded": [source.MAX_PIECE_PX],
    "The coarsest level": [source.MAX_COARSEST_PX],
    "A case table": [MAX_TABLE_BYTES / MB],
    "Folds": [splits._MAX_STATED_FOLDS],
    "A report's file": [text.MAX_REPORT_BYTES / MB],
    "A report, or": [text.MAX_REPORT_CHARACTERS],
    "A PDF": [text.MAX_PDF_PAGES],
    "A GeoJSON file": [geojson.MAX_FILE_MB, geojson.MAX_RINGS, geojson.MAX_CORNERS],
    "An exported crop": [dataset.MIN_CROP_PX, dataset.MAX_CROP_PX],
    "Views in a path": [types.MAX_PATH_VIEWS],
    "Views to prefetch": [types.MAX_PREFETCHED_VIEWS],
    "Matches": [types.MAX_TOP],
    "Matches of a region": [types.MAX_REGION_TOP],
    "Regions in": [types.MAX_MARKED_REGIONS],
    "A region's polygon": [polygon.MAX_CORNERS],
    "Filters": [search_options.MAX_FILTERS, search_options.MAX_FILTER_CHARACTERS],
    "Patches": [search_options.MAX_PATCHES],
    "An HTTP request": [types.MAX_BODY_BYTES / MB],
    "Tiles that a model": [grid.MAX_VIEW_TILES],
    "Views of a path": [MAX_LOOKS],
    "Views in a proposed path": [proposal.MAX_VIEWS],
    "Diagnoses": [answer._MAX_DIAGNOSES],
    "An evidence map": [evidence_mapper._MAX_SIDE],
    "Patients held out": [splits._MAX_HELD_OUT_PATIENTS],
    "Reports that": [MAX_TRAINING_REPORTS],
    "Queries of one fold": [MAX_QUERIES_PER_FOLD],
    "Points": [MOST_PREFIXES],
    "Decoded tiles": [(blocks.DECODED.maxsize + blocks.SHRUNK.maxsize) / MIB],
    "Features": [tile_cache._CACHED_TILES, view_coder._CACHED_VIEWS],
    "View graphs": [GRAPH_CACHE_BYTES / GIB],
}


def test_every_number_in_the_tables_of_limits_is_the_codes():
    rows = re.findall(r"^\| (.*) \| (\d.*) \|$", prose(DOCS / "limits.md"), re.MULTILINE)
    for (subject, limit), (start, numbers) in zip(rows, LIMITS.items(), strict=True):
        assert subject.startswith(start)
        stated = re.findall(r"\d+(?:\.\d+)?", limit.replace(",", ""))
        assert list(map(float, stated)) == numbers, subject
