"""Viewers in processes of their own."""

import subprocess
import sys

import pytest
from PIL import Image

from cohorts import CARCINOMA, shir
from napari_shir.api.discovery import ServerDiscovery

IN_PROCESS = """
import sys
from pathlib import Path

from napari_shir import cli
from napari_shir.viewer import launch, tour

launch.run = lambda dock: print(tour.tour(dock, Path(sys.argv[-1]).with_name("window.png")).trained)
cli.main()
"""


def python(*arguments):
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=900, check=False)
    assert done.returncode == 0, done.stderr[-3000:]
    return done


def test_the_demo_recommends_other_patients_and_its_viewer_never_imports_torch(
    display, cohort, tmp_path
):
    rows = [f"{name},{cohort.table.parent / name}.tiff,{CARCINOMA}" for name in ("C2", "C3", "C4")]
    table, picture = tmp_path / "cases.csv", tmp_path / "demo.png"
    table.write_text("\n".join(["case_id,slide,label", *rows]))
    done = python(
        "-X", "importtime", "-m", "napari_shir", "demo", "--cases", table, "--screenshot", picture
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "napari_shir.viewer.models" in imported
    assert not imported & {"torch", "timm", "torch_geometric"}
    assert "Unseen case" in done.stdout
    assert [done.stdout.count(name) for name in ("C2", "C3", "C4")] == [1, 1, 1]
    assert Image.open(picture).width > 600


def test_a_viewer_in_process_recommends_with_no_server(display, trained_library, cohort, tmp_path):
    slide = tmp_path / "slide.tiff"
    slide.write_bytes(cohort.unseen.read_bytes())
    done = python("-c", IN_PROCESS, "view", "--in-process", trained_library.root, slide)
    assert done.stdout.strip() == "True"
    assert not ServerDiscovery(trained_library.root).log_file.exists()


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_view_without_a_display_says_so(monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    monkeypatch.delenv("WAYLAND_DISPLAY", raising=False)
    done = shir("view", check=False)
    assert done.returncode == 1
    assert done.stderr.startswith("Error: There is no display")
