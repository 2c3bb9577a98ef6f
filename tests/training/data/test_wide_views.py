"""Training reads a low-power view as the engine does: as a few fields."""

import pytest

from indexed import patchwork
from napari_shir import Engine, Library, View
from napari_shir.library import CaseSource, import_cases
from napari_shir.library.cases.archive import archive_paths
from napari_shir.library.paths import Conclusion
from napari_shir.model.trained import frozen_encoder
from napari_shir.progress import no_progress
from napari_shir.search.archive_index import ArchiveIndex
from napari_shir.slides import TileGrid
from napari_shir.training.data.examples import ExampleSource
from napari_shir.training.data.whole_slides import with_fields

SIDE_PX = 9 * 224  # 81 tiles, and a view of over 64 is wide
GLANCE = View(1, 0, 0, SIDE_PX, SIDE_PX, 0.6)
WIDE, CLOSE = View(1, 224, 0, SIDE_PX - 224, SIDE_PX, 2), View(1, 0, 448, 448, 448, 20)


@pytest.fixture(scope="module")
def indexed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wide")
    patchwork(folder / "a.png", 9)
    (folder / "cases.csv").write_text("slide,label,stain,mpp\na.png,Polyp,H&E,1")
    import_cases(folder / "library", CaseSource(folder / "cases.csv"))
    library = Library(folder / "library")
    source, encoder = ExampleSource(library, no_progress), frozen_encoder(library, None)
    (index := ArchiveIndex(library, source.index_tissue(encoder))).sync()
    return library, index, source, encoder


def as_trained(indexed, views):
    """The proposed path, and this reading of the slide if it is trained on."""
    library, index, *_ = indexed
    library.paths.finish(library.paths.record(None, views, "reader-1"), Conclusion())
    proposed, *readings = archive_paths(library)
    [own] = [path for path in readings if path.views == tuple(views)]
    return with_fields([proposed, own], index)


def test_a_wide_view_is_trained_on_as_the_tiles_that_a_query_of_it_reads(indexed):
    library, _, source, encoder = indexed
    [example] = source.examples(encoder, 1, as_trained(indexed, [WIDE, CLOSE]), False)
    *fields, close = example.paths[1]
    grid, read = TileGrid(library.slide(1), 1), example.read(fields)
    tiles = Engine(library).recommend([WIDE]).tiles[0]
    asked = [rect for rect in tiles if rect.x != rect.y]  # the diagonal is glass
    assert [grid.rect(tile) for field in read for tile in field.tiles] == asked
    assert {field.field_count for field in fields} == {len(fields)} != {1}
    assert (close.region.rect, close.field_count) == (CLOSE.rect, 1)


def test_a_mere_glance_at_the_whole_slide_leaves_its_case_as_it_was(indexed):
    assert [path.is_proposed for path in as_trained(indexed, [GLANCE])] == [True]


def test_a_long_reading_at_low_power_gives_few_wide_views_and_keeps_every_close_one(indexed):
    wide = [View(1, 224 - n, 0, SIDE_PX - 224, SIDE_PX, 2) for n in range(100)]
    _, reading = as_trained(indexed, [*wide[:50], CLOSE, *wide[50:]])
    kept = list(dict.fromkeys(reading.views))
    assert (len(kept), kept[0], kept[6], kept[-1]) == (13, wide[0], CLOSE, wide[-1])
