import errno
import os
import shutil
from dataclasses import replace
from itertools import starmap

import numpy as np
import pytest

from indexed import SCALE, CornerRuntime, contents, new_store, overlapping_views, patchwork, whole
from napari_shir import Engine, Library
from napari_shir.errors import LibraryError, SlideError
from napari_shir.indexing.features import index_regions
from napari_shir.indexing.plan import MOST_TASK_TILES, Plan
from napari_shir.library import CaseSource, import_cases
from napari_shir.model.tiles import encode_tiles
from napari_shir.slides import Rect, Region, Tile, TileGrid


@pytest.fixture
def fresh(cohort, untrained_original, tmp_path):
    import_cases(tmp_path, CaseSource(cohort.table))
    ignored = shutil.ignore_patterns("*.sqlite")
    shutil.copytree(untrained_original / "cache", tmp_path / "cache", ignore=ignored)
    return Library(tmp_path)


def test_interrupted_indexing_resumes_and_encodes_no_tile_twice(fresh):
    def interrupt(stage, done, total):
        if done:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        Engine(fresh, interrupt).index()
    resumed = Engine(fresh).index().encoded_tiles
    assert Engine(fresh).index().encoded_tiles == 0
    shutil.rmtree(fresh.features_folder)
    assert 0 < resumed < Engine(fresh).index().encoded_tiles


def test_progress_counts_every_view(fresh):
    reports = []
    Engine(fresh, lambda *report: reports.append(report)).index()
    counts = [(done, total) for stage, done, total in reports if stage == "Indexing"]
    assert counts == sorted(counts)
    assert (counts[0], counts[-1]) == ((0, 12), (12, 12))


@pytest.fixture
def store(tmp_path):
    return new_store(tmp_path / "library")


@pytest.fixture(scope="module")
def slide(tmp_path_factory):
    return patchwork(tmp_path_factory.mktemp("slide") / "large.png", 9)


@pytest.fixture
def fields(tmp_path):
    return [whole(patchwork(tmp_path / f"{seed}.png", 2, seed)) for seed in range(12)]


def encoded_alone(regions):
    file = regions[0].slide
    side = file.width // 224
    slide, grid, found = file.open(), TileGrid(file, SCALE), []
    tissue = encode_tiles(CornerRuntime(), slide, grid, list(starmap(Tile, np.ndindex(side, side))))
    for region in regions:
        tiles = {tile: tissue[tile] for tile in grid.tiles(slide, region.rect) if tile in tissue}
        found.append((tuple(tiles), b"".join(features.tobytes() for features in tiles.values())))
    return found


@pytest.mark.parametrize("wide", [0, 1])
def test_a_slide_of_many_views_is_split_and_no_tile_is_encoded_twice(store, slide, wide):
    views, runtime = overlapping_views(slide) + [whole(slide)] * wide, CornerRuntime()
    report = index_regions(store, lambda: runtime, views)
    assert len(list(store.folder.iterdir())) > 1
    assert report.encoded_tiles == sum(runtime.batches) == 9 * 9 - 8
    assert contents(store, views) == encoded_alone(views)


def test_damage_in_a_split_slide_leaves_no_view_with_tiles_lacking(store, slide, monkeypatch):
    views, read = overlapping_views(slide), TileGrid.read

    def read_but_one(grid, slide, tile):
        if tile == Tile(2, 4):
            raise SlideError("damaged")
        return read(grid, slide, tile)

    with monkeypatch.context() as patch:
        patch.setattr(TileGrid, "read", read_but_one)
        assert index_regions(store, CornerRuntime, views).problems == ["damaged"]
    assert 0 < len(store.missing(views)) < len(views)
    assert index_regions(store, CornerRuntime, views).problems == []
    assert contents(store, views) == encoded_alone(views)


def test_one_bad_slide_does_not_stop_the_others(store, fields):
    fields[1].slide.path.write_bytes(b"not a slide")
    fields[7].slide.path.unlink()
    problems = index_regions(store, CornerRuntime, fields).problems
    assert len(problems) == 2
    assert "1.png" in problems[0]
    assert store.missing(fields) == [fields[1], fields[7]]


def test_batches_span_small_slides(store, fields):
    runtime = CornerRuntime(batch_size=64)
    index_regions(store, lambda: runtime, fields)
    assert max(runtime.batches) > 4  # the tiles of one field
    assert contents(store, fields) == [encoded_alone([field])[0] for field in fields]


def test_a_full_disk_is_explained_and_leaves_nothing_half_written(store, fields, monkeypatch):
    def full(_descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        with pytest.raises(LibraryError, match=r"No space left.*not full"):
            index_regions(store, CornerRuntime, fields)
    assert list(store.folder.iterdir()) == []
    assert index_regions(store, CornerRuntime, fields).encoded_tiles == 3 * len(fields)


def test_a_large_archive_is_planned_a_bounded_task_at_a_time(store, slide, monkeypatch):
    slides = [replace(slide, fingerprint=str(number)) for number in range(1000)]
    plan = Plan(store, [Region(file, Rect(0, 0, 1792, 1792)) for file in slides])
    looked_up = []
    monkeypatch.setattr(store, "stored_tiles", lambda keys: looked_up.extend(keys) or set())
    tasks = plan.tasks(lambda: 2)
    first = next(tasks)
    assert len(first) == len(looked_up) == 2  # so that the first cases arrive at once
    every = [first, *tasks]
    assert max(map(len, every)) == MOST_TASK_TILES // 64
    assert [job.file for jobs in every for job in jobs] == slides
