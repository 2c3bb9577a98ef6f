import json
import shutil
import sqlite3
from contextlib import closing

import pytest
from PIL import Image
from typer.testing import CliRunner

import mishaps
from fixtures.write_library import holdings
from mishaps import contents, overwrite
from napari_shir import Engine, Library
from napari_shir.atomic import staged
from napari_shir.cli import app
from napari_shir.errors import LibraryError, ShirError
from napari_shir.library.embeddings.tissue_store import tissue_stores
from napari_shir.upkeep import check_library
from napari_shir.upkeep.damage import feature_stores


def shir_check(*arguments):
    result = CliRunner().invoke(app, ["check", *map(str, arguments)], catch_exceptions=False)
    return result.exit_code, result.stdout


def first(library, pattern):
    return sorted(library.root.glob(pattern))[0]


def cut(file):
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])


def flip(file):
    overwrite(file, file.stat().st_size // 2, b"\x3c" * 512)


def outcomes(report):
    return [(finding.part, finding.repaired) for finding in report.findings]


def test_a_sound_library_is_left_as_it_is(library):
    before = contents(library.root)
    assert shir_check(library.root) == (0, "The library is sound.\n")
    assert contents(library.root) == before


@pytest.mark.parametrize(
    ("part", "pattern", "spoil"),
    [
        ("features", "features/*um-*/*.zarr/c*", cut),
        ("features", "features/*um-*/*.zarr/c*", flip),
        ("features", "features/*um-*/*.zarr/zarr.json", cut),
        ("features", "features/*um-*/*.zarr", shutil.rmtree),
        ("features", "features/tissue-*/*/*.zarr/c*", cut),
        ("features", "features/tissue-*/*/*.zarr/c*", flip),
        ("features", "features/tissue-*/*/projection.npz", flip),
        ("cache", "cache/reports-*.sqlite", lambda file: overwrite(file, 0)),
        ("cache", "cache/*-forward.onnx", flip),
    ],
)
def test_what_can_be_rebuilt_is_rebuilt(library, answers_as_before, part, pattern, spoil):
    Engine(library).recommend(text="glands")
    spoil(first(library, pattern))
    assert outcomes(check_library(library.root)) == [(part, True)]
    assert Engine(library).index().encoded_tiles == 0
    assert answers_as_before()


@pytest.mark.parametrize("spoil", [lambda pack: cut(pack / "c.0"), shutil.rmtree])
def test_a_search_indexes_a_lost_pack_of_tissue_again(library, answers_as_before, spoil):
    spoil(first(library, "features/tissue-*/*/*.zarr"))
    assert answers_as_before()


def test_indexing_clears_away_what_only_earlier_versions_read(library):
    (cache := library.cache_folder / "search-a-model-v1.sqlite").touch()
    (features := library.features_folder / "0123456789abcdef-1um-v1").mkdir()
    Engine(library).index()
    assert (cache.exists(), features.exists()) == (False, False)
    assert mishaps.encode_views(library.root).encoded_tiles == 0


def test_a_search_that_meets_damage_names_the_cure(library, answers_as_before):
    cut(first(library, "cache/*-forward.onnx"))
    with pytest.raises(ShirError, match="shir check"):
        answers_as_before()


def test_a_damaged_pretrained_encoder_is_removed(library):
    (file := library.cache_folder / "pretrained.safetensors").write_bytes(b"half")
    assert outcomes(check_library(library.root)) == [("cache", True)]
    assert not file.exists()


@pytest.mark.parametrize(
    ("pattern", "spoil"),
    [
        ("models/*/networks.safetensors", flip),
        ("models/*/encoder.safetensors", cut),
        ("models/*/text-model.safetensors", flip),
        ("models/*quick*", shutil.rmtree),
        ("rules/own.toml", cut),
    ],
)
def test_what_cannot_be_rebuilt_is_reported_and_kept(library, pattern, spoil):
    spoil(path := first(library, pattern))
    before = contents(library.root)
    code, out = shir_check(library.root, "--json")
    (finding,) = json.loads(out)["findings"]
    assert (code, json.loads(out)["sound"], finding["repaired"]) == (1, False, False)
    assert str(path.parent) in finding["problem"]
    assert contents(library.root) == before


def test_nothing_is_cleared_on_the_word_of_a_damaged_catalogue(library):
    with closing(sqlite3.connect(file := library.root / "library.sqlite")) as db:
        query = "SELECT rootpage FROM sqlite_master WHERE name = 'stored_tiles'"
        (page,), (size,) = db.execute(query).fetchone(), db.execute("PRAGMA page_size").fetchone()
    overwrite(file, (page - 1) * size)
    before = contents(library.root)
    code, out = shir_check(library.root)
    assert (code, contents(library.root)) == (1, before)
    assert "from a backup" in out


def test_rows_that_have_lost_their_path_are_reported(library):
    with closing(sqlite3.connect(library.root / "library.sqlite")) as db, db:
        db.execute("DELETE FROM paths WHERE reader = 'trainee'")
    (finding,) = check_library(library.root).findings
    assert "lost paths that are named by 1 row of views" in finding.problem


def test_an_emptied_catalogue_is_not_taken_for_a_new_library(library):
    (library.root / "library.sqlite").write_bytes(b"")
    with pytest.raises(LibraryError, match=r"empty.*backup"):
        Library(library.root)


def test_a_live_runs_files_are_not_touched(library):
    (store,) = feature_stores(library)
    (index,) = tissue_stores(library)
    flip(first(library, "features/tissue-*/*/*.zarr/c*"))
    with store.writing(), index.writing(), staged(library.models_folder / "coming") as model:
        model.mkdir()
        (pack := store.folder / ".incoming" / "coming.zarr").mkdir(parents=True)
        report = check_library(library.root)
        assert (report.findings, model.exists(), pack.exists()) == ([], True, True)
        assert "under way" in report.notes[0]


def test_slides_are_found_by_content_under_any_name(library, lab, tmp_path):
    (elsewhere := tmp_path / "new drive" / "2026").mkdir(parents=True)
    (lab / "slides" / "1.png").rename(elsewhere / "2.png")
    (lab / "slides" / "2.png").rename(elsewhere / "1.png")
    code, out = shir_check(library.root)
    assert (code, out.count("is missing")) == (1, 2)

    before = holdings(library)["paths"]
    code, out = shir_check(library.root, "--slides", elsewhere.parent)
    assert (code, out.count("Repaired: ")) == (0, 2)
    assert [library.slide(n).open().path for n in (2, 3)] == [
        elsewhere / "2.png",
        elsewhere / "1.png",
    ]
    assert holdings(library)["paths"] == before


def test_a_slide_that_was_only_opened_once_may_go(library, lab):
    Image.new("RGB", (64, 64), "pink").save(file := lab / "loose.png")
    library.add_slide(file, 1)
    file.unlink()
    assert check_library(library.root).findings == []
