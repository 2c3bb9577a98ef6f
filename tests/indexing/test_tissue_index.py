import errno
import os
import shutil
from dataclasses import replace
from itertools import count, starmap

import numpy as np
import pytest
from PIL import Image

from indexed import CornerRuntime, patchwork, tissue_contents
from mishaps import contents
from napari_shir import Library
from napari_shir.errors import LibraryError, SlideError
from napari_shir.indexing import tissue, tissue_tasks
from napari_shir.indexing.tissue import index_archive, index_tissue, scratch_indexes
from napari_shir.indexing.vectors import tissue_vectors
from napari_shir.library import CaseSource, import_cases
from napari_shir.library.embeddings.tissue_packs import IndexChangedError
from napari_shir.library.embeddings.tissue_store import TissueStore
from napari_shir.model.encoders.tiles import encode_tiles
from napari_shir.search.regions.projection import Projection
from napari_shir.slides import Tile, TileGrid, describe_slide
from sections import DAB, HE, MPP, saved, section

LARGE_TILES, FIELD_TILES = 9 * 9 - 8, 3
ALL_TILES = LARGE_TILES + 24 * FIELD_TILES


@pytest.fixture(scope="module", autouse=True)
def small_sample():
    """So that these few slides go through every stage."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tissue, "FIT_TILES", 40)
        patch.setattr(tissue_tasks, "_SUMMARISED_FROM_TILES", 0)
        yield


@pytest.fixture(scope="module")
def slides(tmp_path_factory):
    """One that is split among tasks, and then fields that share packs."""
    folder = tmp_path_factory.mktemp("slides")
    fields = [patchwork(folder / f"{seed}.png", 2, seed) for seed in range(1, 25)]
    return [patchwork(folder / "large.png", 9), *fields]


def new_store(folder):
    return TissueStore(Library(folder), "corners")


@pytest.fixture
def store(tmp_path):
    return new_store(tmp_path / "library")


@pytest.fixture(scope="module")
def unbroken(small_sample, slides, tmp_path_factory):
    store, runtime = new_store(tmp_path_factory.mktemp("unbroken")), CornerRuntime()
    report = index_tissue(store, lambda: runtime, slides)
    assert (report.encoded_tiles, report.problems) == (ALL_TILES, [])
    assert sum(runtime.batches) == ALL_TILES  # not even the projection's sample is encoded twice
    return store


def stop_at(last):
    calls = count()

    def progress(stage, done, total):
        if done and next(calls) == last:
            raise InterruptedError

    return progress


def test_every_tissue_tile_has_its_projected_quadrants(unbroken, slides):
    generation, file = unbroken.current(), slides[0]
    grid, tiles = TileGrid(file, 1), list(starmap(Tile, np.ndindex(9, 9)))
    encoded = encode_tiles(CornerRuntime(), grid, tiles)
    expected = tissue_vectors(file, grid, encoded, Projection.from_arrays(generation.arrays), True)
    found = generation.slides[file.content_key].read()
    assert len(found.tiles) == LARGE_TILES
    assert np.array_equal(found.corners_px, found.tiles * 224)
    np.testing.assert_equal(vars(found), vars(expected))
    assert index_tissue(unbroken, None, slides).encoded_tiles == 0


def test_nothing_that_was_replaced_stays_and_small_slides_share_packs(unbroken):
    generation = unbroken.current()
    assert list(unbroken.folder.glob("*/")) == [generation.folder]
    packs = {slide.pack for slide in generation.slides.values()}
    assert set(generation.folder.glob("*/")) == packs
    assert len(packs) < len(generation.slides) / 2
    assert sum(map(len, contents(unbroken.folder).values())) <= 2500 * ALL_TILES
    with unbroken.library.catalogue.read() as db:
        assert not db.execute("SELECT * FROM stored_tiles").fetchall()


def test_a_run_that_is_stopped_again_and_again_gives_the_same_index(unbroken, slides, store):
    encoded = []
    for threads in count(1):  # and in another order, and in tasks of other sizes
        runtime = CornerRuntime(threads=threads % 3 + 1)
        try:
            index_tissue(store, lambda own=runtime: own, slides[::-1], stop_at(2))
            break
        except InterruptedError:
            encoded.append(sum(runtime.batches))
    assert len(encoded) > 2
    assert sum(encoded) < 1.5 * ALL_TILES
    assert tissue_contents(store.current()) == tissue_contents(unbroken.current())


def test_every_slide_is_searchable_from_a_spread_sample_before_any_is_completed(slides, store):
    reader, seen = new_store(store.library.root), {}

    def look(stage, done, total):
        if stage == "Indexing" and not done:
            seen.update({key: own.read() for key, own in reader.current().slides.items()})

    index_tissue(store, CornerRuntime, slides, look)
    assert len(seen) == len(slides)
    sample = seen[slides[0].content_key]
    assert not sample.is_complete
    assert len(sample.tiles) <= 16
    assert np.ptp(sample.tiles, axis=0).min() >= 4


def test_a_reader_is_told_only_what_is_new_and_lists_nothing_while_idle(slides, store, monkeypatch):
    reader = new_store(store.library.root)
    assert reader.current() is None
    index_tissue(store, CornerRuntime, slides[:-1])
    generation = reader.current()
    first = generation.best.tolist()
    assert len(first) == len(slides) - 1
    assert index_tissue(store, CornerRuntime, slides).encoded_tiles == FIELD_TILES
    assert reader.current() is generation
    assert generation.best[:-1].tolist() == first and slides[-1].content_key in generation.slides
    monkeypatch.setattr(os, "scandir", None)
    monkeypatch.setattr(os, "listdir", None)
    assert reader.current() is generation


def test_an_archive_that_outgrows_its_sample_is_fitted_again(unbroken, slides, store):
    index_tissue(store, CornerRuntime, slides[1:3])
    old, reader = store.current(), new_store(store.library.root)

    def require_the_first_slides(stage, done, total):
        assert {slide.content_key for slide in slides[1:3]} <= reader.current().slides.keys()

    index_tissue(store, CornerRuntime, slides, require_the_first_slides)
    new, expected = tissue_contents(store.current()), tissue_contents(unbroken.current())
    assert new | {"name": ""} == expected | {"name": ""}
    assert not old.folder.exists()
    with pytest.raises(IndexChangedError, match="Try again"):
        old.slides[slides[1].content_key].read()


def test_the_scale_is_2_once_many_slides_are_too_coarse_for_1(slides, store):
    coarse = [replace(slide, mpp=2.0) for slide in slides[9:]]
    problems = index_tissue(store, CornerRuntime, [*slides[:9], coarse[0]]).problems
    assert store.current().scale == 1
    assert [problem.startswith("9.png is too coarse") for problem in problems] == [True]
    assert index_tissue(store, CornerRuntime, [*slides[:9], *coarse]).problems == []
    assert (store.current().scale, len(store.current().slides)) == (2, len(slides))


def test_a_little_at_a_time_waits_for_no_run_and_changes_no_outcome(unbroken, slides, store):
    with new_store(store.library.root).writing():
        counts = []
        while not counts or counts[-1] < len(slides):
            assert len(counts) < 100
            assert 0 < index_tissue(store, CornerRuntime, slides, most_tiles=48).encoded_tiles <= 48
            counts.append(len(store.current().slides))
    assert len(counts) > 1
    assert store.current().is_provisional
    index_tissue(store, CornerRuntime, slides)
    assert tissue_contents(store.current()) == tissue_contents(unbroken.current())


def test_glass_is_remembered_and_a_slide_that_comes_back_is_indexed(slides, store, tmp_path):
    Image.new("RGB", (448, 448), (244, 244, 244)).save(tmp_path / "glass.png")
    glass = describe_slide(tmp_path / "glass.png", 1)
    away = replace(slides[1], path=tmp_path / "away.png")
    archive = [glass, away, *slides[2:6]]
    left_out = index_tissue(store, CornerRuntime, archive).left_out
    assert left_out.keys() == {glass.content_key, away.content_key}
    assert "no tissue" in left_out[glass.content_key]
    (tmp_path / "glass.png").unlink()  # it is not read again
    shutil.copy(slides[1].path, away.path)
    report = index_tissue(store, CornerRuntime, archive)
    assert (report.encoded_tiles, report.problems) == (FIELD_TILES, [left_out[glass.content_key]])


def test_an_older_librarys_immunostain_is_found_out_unless_a_table_says_otherwise(store, tmp_path):
    library, table = store.library, tmp_path / "cases.csv"
    for name, stain in (("he", HE), ("dab", DAB)):
        saved(section(stain), tmp_path / f"{name}.png")
    table.write_text("slide,label\nhe.png,Polyp\ndab.png,Polyp")
    import_cases(library.root, CaseSource(table, MPP))
    with library.catalogue.write() as db:  # as an earlier version imported it
        db.execute("UPDATE slides SET stain = 'H&E'")
    (problem,) = index_archive(store, CornerRuntime).problems
    assert "dab.png does not look like H&E" in problem
    assert len(store.current().slides) == 1
    assert list(store.left_out.values()) == [problem]
    assert sorted(slide.stain for slide in library.slides()) == ["H&E", "not H&E"]
    table.write_text("slide,label,stain\ndab.png,Polyp,H&E")
    import_cases(library.root, CaseSource(table, MPP))
    assert index_archive(store, CornerRuntime).problems == []
    assert (len(store.current().slides), store.left_out) == (2, {})


def test_damage_in_a_split_slide_leaves_its_sample(unbroken, slides, store, monkeypatch):
    read, key = TileGrid.read_tissue, slides[0].content_key

    def read_but_one(grid, tile):
        if tile == last:
            raise SlideError("damaged")
        return read(grid, tile)

    last = TileGrid.spread(starmap(Tile, unbroken.current().slides[key].read().tiles.tolist()))[-1]
    with monkeypatch.context() as patch:
        patch.setattr(TileGrid, "read_tissue", read_but_one)
        assert index_tissue(store, CornerRuntime, slides).problems == ["damaged"]
    assert not store.current().slides[key].is_complete
    assert index_tissue(store, CornerRuntime, slides).encoded_tiles <= 16
    assert tissue_contents(store.current()) == tissue_contents(unbroken.current())


@pytest.mark.parametrize("file", ["*/*.zarr/c.0", "*/*.zarr/zarr.json", "*/projection.npz"])
def test_a_file_that_is_cut_short_is_made_again(unbroken, slides, tmp_path, file):
    store = new_store(shutil.copytree(unbroken.library.root, tmp_path / "copy"))
    os.truncate(min(store.folder.glob(file)), 100)
    assert index_tissue(store, CornerRuntime, slides).encoded_tiles
    assert tissue_contents(store.current()) == tissue_contents(unbroken.current())


def test_a_full_disk_is_explained_and_leaves_no_pack(slides, store, monkeypatch):
    def full(_descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(LibraryError, match=r"No space left.*not full"):
        index_tissue(store, CornerRuntime, slides)
    assert not list(store.library.features_folder.rglob("*.zarr"))


def test_a_read_only_library_adds_what_it_lacks_elsewhere(slides, store, tmp_path, monkeypatch):
    monkeypatch.setattr("platformdirs.user_cache_path", lambda *_, **__: tmp_path / "cache")
    index_tissue(store, CornerRuntime, slides[:-1])
    before = set(store.library.root.rglob("*"))
    borrower = TissueStore(Library(store.library.root, read_only=True), "corners")
    assert index_tissue(borrower, CornerRuntime, slides).encoded_tiles == FIELD_TILES
    assert len(borrower.current().slides) == len(slides)
    assert set(store.library.root.rglob("*")) == before


def test_scratch_indexes_share_one_encoding_and_fit_on_their_own_slides(slides, store):
    runtime, folds = CornerRuntime(), [slides[:12], slides[12:]]
    with scratch_indexes(store.library, lambda: runtime, folds, slides) as (both, _):
        assert sum(runtime.batches) == ALL_TILES
        assert all(sum(s.tile_count for s in own.slides.values()) == ALL_TILES for own in both)
    with scratch_indexes(store.library, CornerRuntime, folds[1:], folds[1]) as ((alone,), _):
        np.testing.assert_equal(alone.arrays, both[1].arrays)
    assert both[0].name != both[1].name
    assert not both[0].folder.exists()
    assert not store.library.features_folder.exists()


def test_features_of_any_width_with_one_cell_a_tile_are_indexed(slides, store):
    class OneCell(CornerRuntime):
        def __call__(self, tiles):
            return super().__call__(tiles)[:, :1, :1]

    index_tissue(store, OneCell, slides[:1])
    found = store.current().slides[slides[0].content_key].read()
    assert found.tissue.shape == found.vectors.shape[:3] == (LARGE_TILES, 1, 1)
