"""Most of these tests spoil the stored library of format 1: its tiny encoder makes them quick."""

import shutil
import tarfile
from pathlib import Path

import pytest

from mishaps import encode_views, ranking
from napari_shir.library import Library

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture(scope="session")
def served_lab(tmp_path_factory):
    """The folder, with its caches built, and how it ranks the archive for its first slide."""
    with tarfile.open(FIXTURES / "library-v1.tar.xz") as archive:
        archive.extractall(folder := tmp_path_factory.mktemp("lab"), filter="data")
    encode_views(folder / "archive")
    return folder, ranking(folder / "archive", folder / "slides" / "0.png")


@pytest.fixture
def lab(served_lab, tmp_path):
    return shutil.copytree(served_lab[0], tmp_path / "lab")


@pytest.fixture
def library(lab):
    return Library(lab / "archive")


@pytest.fixture
def answers_as_before(served_lab, lab):
    return lambda root=lab / "archive": ranking(root, lab / "slides" / "0.png") == served_lab[1]


@pytest.fixture
def unindexed(library):
    """With its models, and nothing that was made from them but the exported encoder."""
    from napari_shir.upkeep.damage import feature_stores

    for store in feature_stores(library):
        store.clear()
    for folder in library.features_folder.glob("tissue-*/"):
        shutil.rmtree(folder)
    return library
