import shutil
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import zarr
from filelock import FileLock

from napari_shir.errors import LibraryError
from napari_shir.library import FeatureSpec, FeatureStore, Library
from napari_shir.library.embeddings.features import write_pack
from napari_shir.slides import Rect, Region, Tile

SPEC = FeatureSpec("weights", 0.5)
LEFT, RIGHT = Tile(0, 0), Tile(1, 0)


@pytest.fixture
def store(library):
    return FeatureStore(library, SPEC)


@pytest.fixture
def regions(library):
    return [Region(slide, slide.bounds) for slide in library.slides()]


def pack_of(store, region, values, tiles=None):
    """A pack in which every feature of a tile has that tile's one value."""
    features = {
        (region.slide.content_key, tile): np.full((2, 2, 3), value, np.float16)
        for tile, value in values.items()
    }
    return write_pack(store.folder, store.spec, features, {region.key: tiles or list(values)})


def values_of(store, region):
    (found,) = store.read([region])
    return dict(zip(found.tiles, map(np.mean, found.quadrants), strict=True))


def test_features_are_read_back_and_only_the_rest_is_missing(library, store, regions):
    store.add(pack_of(store, regions[0], {RIGHT: 2, LEFT: 1}))
    resumed = FeatureStore(Library(library.root), SPEC)
    assert values_of(resumed, regions[0]) == {LEFT: 1, RIGHT: 2}
    assert resumed.missing(regions + regions) == regions[1:]


def test_a_view_can_share_a_tile_from_an_earlier_pack(store, regions):
    other = replace(regions[0], rect=Rect(1, 1, 9, 9))
    store.add(pack_of(store, regions[0], {LEFT: 1}))
    store.add(pack_of(store, other, {RIGHT: 2}, tiles=[LEFT, RIGHT]))
    assert values_of(store, other) == {LEFT: 1, RIGHT: 2}


def test_a_view_of_glass_is_done_though_it_has_no_features(store, regions):
    store.add(pack_of(store, regions[0], {}))
    assert store.missing(regions[:1]) == []
    assert values_of(store, regions[0]) == {}


def test_a_pack_that_was_never_catalogued_does_not_exist(store, regions):
    pack_of(store, regions[0], {LEFT: 1})
    assert store.missing(regions) == regions
    assert store.stored_tiles([regions[0].slide.content_key]) == set()
    with pytest.raises(LibraryError):
        store.read(regions[:1])


def test_the_next_writer_clears_what_an_interrupted_one_left(store, regions):
    kept = pack_of(store, regions[0], {LEFT: 1})
    store.add(kept)
    pack_of(store, regions[1], {LEFT: 2})
    with store.writing():
        assert [path.name for path in store.folder.iterdir()] == [kept.name]
    assert values_of(store, regions[0]) == {LEFT: 1}


def test_only_a_deleted_packs_tiles_need_encoding_again(store, regions):
    lost = pack_of(store, regions[0], {LEFT: 1})
    store.add(lost)
    store.add(pack_of(store, regions[1], {LEFT: 2}))
    shutil.rmtree(store.folder / lost.name)
    keys = [region.slide.content_key for region in regions]
    assert store.missing(regions[:2]) == regions[:1]
    with store.writing(regions):
        assert store.missing(regions[:2]) == regions[:1]
        assert store.stored_tiles(keys) == {(keys[1], LEFT)}
        store.add(pack_of(store, regions[0], {LEFT: 3}))
    assert values_of(store, regions[0]) == {LEFT: 3}


@pytest.mark.parametrize("change", [{"encoder_digest": "tuned"}, {"scale": 1}, {"version": 3}])
def test_features_made_in_another_way_are_neither_used_nor_cleared(library, store, regions, change):
    store.add(pack_of(store, regions[0], {LEFT: 1}))
    other = FeatureStore(library, replace(SPEC, **change))
    with other.writing():
        assert other.missing(regions) == regions
    assert values_of(store, regions[0]) == {LEFT: 1}


def test_a_corrected_scale_makes_a_slides_features_missing(library, store, regions):
    store.add(pack_of(store, regions[0], {LEFT: 1}))
    corrected = replace(regions[0], slide=library.add_slide(regions[0].slide.path, mpp=0.25))
    assert store.missing([corrected]) == [corrected]


def test_a_pack_states_what_made_it(store, regions):
    pack = pack_of(store, regions[0], {LEFT: 1})
    store.add(pack)
    attributes = dict(zarr.open_array(store.folder / pack.name, mode="r").attrs)
    assert attributes == {
        "encoder_digest": "weights",
        "scale": 0.5,
        "exact_windows": False,
        "version": 2,
    }


def test_features_that_are_all_zero_are_not_taken_for_damage(store, regions):
    store.add(pack_of(store, regions[0], {LEFT: 0}))
    assert values_of(store, regions[0]) == {LEFT: 0}


@pytest.mark.parametrize("part", ["zarr.json", "c.0.0.0.0"])
@pytest.mark.parametrize("is_deleted", [False, True])
def test_a_damaged_pack_is_reported_and_never_read_as_zeros(store, regions, part, is_deleted):
    pack = pack_of(store, regions[0], {LEFT: 1})
    store.add(pack)
    file = store.folder / pack.name / part
    file.write_bytes(file.read_bytes()[:10])
    if is_deleted:
        file.unlink()
    with pytest.raises(LibraryError, match=f"{pack.name} are damaged"):
        store.read(regions[:1])


def test_a_pack_is_a_zarr_array_of_two_files(store, regions):
    pack = pack_of(store, regions[0], {Tile(n, 0): n for n in range(300)})
    store.add(pack)
    assert zarr.open_array(store.folder / pack.name)[:, 0, 0, 0].tolist() == list(range(300))
    assert len(list((store.folder / pack.name).rglob("*"))) == 2


def test_a_pack_of_several_chunks_is_read_too(store, regions):
    values = {Tile(n, 0): n for n in range(5)}
    pack = pack_of(store, regions[0], values)
    store.add(pack)
    data = zarr.open_array(folder := store.folder / pack.name)[:]
    options = {"chunks": (2, 2, 2, 3), "compressors": None, "overwrite": True}
    zarr.create_array(folder, data=data, **options)
    assert values_of(store, regions[0]) == values


def test_a_view_is_read_without_loading_its_pack(store, regions):
    key = regions[0].slide.content_key
    features = {(key, Tile(n, 0)): np.full((2, 2, 1000), n, np.float16) for n in range(1000)}
    store.add(write_pack(store.folder, SPEC, features, {regions[0].key: [Tile(700, 0), RIGHT]}))
    tracemalloc.start()
    (found,) = store.read(regions[:1])
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found.quadrants[:, 0, 0, 0].tolist() == [700, 1]
    assert peak_bytes < 200_000  # of 8,000,000


def test_a_sweep_drops_stray_packs_and_forgets_lost_ones(store, regions):
    kept, lost = (pack_of(store, region, {LEFT: 1}) for region in regions[:2])
    store.add(kept)
    store.add(lost)
    (store.folder / lost.name).rename(store.folder / "stray.zarr")
    store.sweep()
    assert [path.name for path in store.folder.iterdir()] == [kept.name]
    assert store.stored_tiles(region.slide.content_key for region in regions) == set(kept.tiles)
    assert store.missing(regions[:2]) == [regions[1]]


def test_a_store_may_be_cleared_while_another_writer_waits(store, regions, monkeypatch):
    store.add(pack_of(store, regions[0], {LEFT: 1}))
    acquire = FileLock.acquire

    def after_another_has_cleared(lock, *arguments, **options):
        monkeypatch.undo()
        store.clear()
        return acquire(lock, *arguments, **options)

    monkeypatch.setattr(FileLock, "acquire", after_another_has_cleared)
    store.clear()
    assert not store.folder.exists()
    assert store.missing(regions[:1]) == regions[:1]
