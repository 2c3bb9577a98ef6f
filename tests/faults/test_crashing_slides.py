"""No slide takes a process down with it unnamed."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
import tifffile

import mishaps
from cohorts import shir
from desks import wait_for
from mishaps import on_posix
from napari_shir import Client, View, open_slide
from napari_shir.api import ManagedServer
from napari_shir.errors import ShirError, SlideError
from napari_shir.slides.readers.crash_report import slide_crash
from napari_shir.viewer.background.events import EventLoop
from napari_shir.viewer.background.tasks import Job
from servers import serving
from slide_files import smooth, write_scn, write_svs

PIXELS = smooth(256, 256)


def write_crashing(path):
    """OpenSlide 4.0 follows a null pointer where a Leica file names no objective."""
    return write_scn(path, PIXELS, names_objective=False)


def openslide_processes():
    children = psutil.Process().children()
    return [p for p in children if p.status() != "zombie" and "openslide" in " ".join(p.cmdline())]


def test_an_import_names_it_and_takes_the_rest(tmp_path):
    write_crashing(tmp_path / "bad.scn")
    write_svs(tmp_path / "good.svs", PIXELS, compression="lzw")
    done = shir("import", tmp_path / "library", tmp_path, "--skip-bad-rows")
    assert "Added 1 case" in done.stdout
    assert "bad.scn cannot be opened: it crashes OpenSlide" in done.stdout + done.stderr


def test_indexing_and_the_server_name_it_and_go_on(unindexed, lab):
    write_crashing(lab / "bad.scn")
    with unindexed.catalogue.write() as db:  # as if OpenSlide had opened it when it was imported
        db.execute("UPDATE slides SET location = ? WHERE id = 4", (str(lab / "bad.scn"),))
    (problem,) = mishaps.apart(mishaps.index, unindexed.root).problems
    assert "bad.scn" in problem
    with serving(unindexed.root):
        client = Client.for_library(unindexed.root)
        with pytest.raises(ShirError, match=r"bad\.scn.*crashes"):
            client.recommend([View(4, 0, 0, 224, 224)])
        assert client.recommend([View(1, 0, 0, 224, 224)]).matches


def test_other_slides_are_read_all_the_while(tmp_path):
    slide = open_slide(write_svs(tmp_path / "a.svs", PIXELS, compression="lzw"))
    crashing = write_crashing(tmp_path / "bad.scn")

    def read_or_crash(number):
        if number % 40 == 5:
            with pytest.raises(SlideError, match="crashes"):
                open_slide(crashing)
        return np.array_equal(slide.read(slide.bounds, 256, 256), PIXELS)

    with ThreadPoolExecutor(4) as threads:
        assert all(threads.map(read_or_crash, range(80), timeout=mishaps.PATIENCE_S))


def test_a_slide_reads_on_after_openslides_process_is_killed(tmp_path):
    slide = open_slide(write_svs(tmp_path / "a.svs", PIXELS, compression="lzw"))
    processes = openslide_processes()
    assert processes
    for process in processes:
        process.kill()
    assert np.array_equal(slide.read(slide.bounds, 256, 256), PIXELS)


def test_slides_that_are_dropped_are_not_kept_in_openslides_memory(tmp_path):
    path = write_svs(tmp_path / "a.svs", smooth(1024, 1024), factors=(1,), compression="lzw")

    def megabytes_after(openings):
        for _ in range(openings):
            open_slide(path).read_level(0, 0, 0, 1024, 1024)  # leaves 4 MB in the slide's cache
        return sum(process.memory_info().rss for process in openslide_processes()) / 1e6

    before = megabytes_after(5)
    assert megabytes_after(25) < before + 60


@pytest.fixture
def jpeg_slide(library, lab, tmp_path, monkeypatch):
    """A slide of the library, whose decoder crashes in any process that starts from now on."""
    tifffile.imwrite(file := lab / "jpeg.tif", PIXELS, tile=(64, 64), compression="jpeg")
    (lab / "more.csv").write_text("slide,label\njpeg.tif,Polyp")
    (tmp_path / "sitecustomize.py").write_text(
        "import ctypes, simplejpeg\nsimplejpeg.decode_jpeg = lambda *_, **__: ctypes.string_at(0)"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    return library.add_slide(file, 1)


@on_posix
def test_a_crash_in_another_decoder_names_the_slide(jpeg_slide):
    script = "import sys, napari_shir as s; s.open_slide(sys.argv[1]).read_level(0, 0, 0, 9, 9)"
    command = [sys.executable, "-c", script, jpeg_slide.path]
    done = subprocess.run(command, capture_output=True, text=True, timeout=mishaps.PATIENCE_S)
    assert done.returncode < 0
    assert str(slide_crash(done.stderr)).startswith(f"{jpeg_slide.path} crashes")


@on_posix
def test_the_viewer_is_told_which_slide_ended_its_job_or_its_server(library, lab, jpeg_slide):
    server = ManagedServer(library.root)
    try:
        with pytest.raises(SlideError, match=r"jpeg\.tif crashes"):
            server.recommend([View(jpeg_slide.id, 0, 0, 224, 224)])
        assert server.recommend([View(1, 0, 0, 224, 224)]).matches
    finally:
        server.close()
    mishaps.import_table(library.root, lab / "more.csv")
    job = Job(EventLoop(float), "Indexing", "index", library.root)
    wait_for(lambda: not job.is_running)
    assert "jpeg.tif crashes" in str(job.failure)
