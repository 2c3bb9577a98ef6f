"""Fixtures that several packages' tests share. Nothing here imports torch or Qt."""

import os
import shutil
from functools import partial
from pathlib import Path

import platformdirs
import pytest
from filelock import FileLock
from hypothesis import settings

import napari_shir.model  # noqa: F401  (its settings must precede any test's import of torch)
from cohorts import Cohort, shir, write_small_cohort
from colour_features import write_features_library
from napari_shir.atomic import staged
from napari_shir.library import Library

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")


def _cache(tmp_path_factory):
    return Path(os.environ.get("SHIR_TEST_CACHE") or tmp_path_factory.mktemp("built"))


@pytest.fixture(scope="session", autouse=True)
def private_state_folder(tmp_path_factory):
    """Servers' tokens, compiled encoders and napari's settings stay out of the user's folders."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        patch.setenv("SHIR_CACHE_FOLDER", str(_cache(tmp_path_factory) / "user"))
        patch.setenv("NAPARI_CONFIG", str(tmp_path_factory.mktemp("napari") / "settings.yaml"))
        yield


@pytest.fixture(autouse=True)
def data_folder(tmp_path, monkeypatch):
    """In place of the user's own, for the sample library, notes and unsaved work."""
    home = tmp_path.with_name(f"{tmp_path.name}-data")
    monkeypatch.setenv("XDG_DATA_HOME", str(home))  # for other processes
    monkeypatch.setattr(platformdirs, "user_data_path", lambda name, **_: home / name)
    return home / "napari-shir"


@pytest.fixture(scope="session")
def real_data():
    if not (folder := os.environ.get("SHIR_TEST_DATA")):
        pytest.skip("needs real tissue: set SHIR_TEST_DATA (see docs/contributing/development.md)")
    return Path(folder)


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """Builds a folder once; with SHIR_TEST_CACHE, it is kept there for later runs."""
    cache = _cache(tmp_path_factory)

    def built(name, build):
        with FileLock(cache / f"{name}.lock"):  # another run may share the cache
            if not (folder := cache / name).exists():
                with staged(folder) as unfinished:
                    build(unfinished)
        return folder

    return built


@pytest.fixture(scope="session")
def cohort(built) -> Cohort:
    folder = built("cohort", write_small_cohort)
    return Cohort(folder / "cases.csv", folder / "unseen.tiff")


@pytest.fixture(scope="session")
def untrained_original(built, cohort):
    return built(
        "untrained", lambda root: (shir("import", root, cohort.table), shir("index", root))
    )


@pytest.fixture(scope="session")
def trained_original(built, untrained_original):
    def train(root):
        shir("train", shutil.copytree(untrained_original, root), "--recipe", "quick")

    return built("trained", train)


@pytest.fixture
def untrained_library(untrained_original, tmp_path):
    """The synthetic cohort, indexed. Each test has its own copy."""
    return Library(shutil.copytree(untrained_original, tmp_path / "untrained"))


@pytest.fixture
def trained_library(trained_original, tmp_path):
    """The synthetic cohort, with a model in use. Each test has its own copy."""
    return Library(shutil.copytree(trained_original, tmp_path / "trained"))


@pytest.fixture(scope="session")
def features_original(built, cohort):
    """The cohort's features in `files`, and `library`, which has imported them. See `FORMS`."""
    return built("colour-features", partial(write_features_library, cohort))


@pytest.fixture
def features_library(features_original, tmp_path):
    """The synthetic cohort by imported features of every form. Each test has its own files."""
    return Library(shutil.copytree(features_original, tmp_path / "features") / "library")
