"""A viewer that is killed in the middle of a reading."""

import subprocess
import sys
import threading

from desks import PATIENCE_S
from napari_shir.paths import DwellRule, Origin, derive_views

READER = """
import sys
from qtpy.QtCore import QTimer
from napari_shir import Library
from napari_shir.slides import Rect
from napari_shir.viewer.launch import open_viewer, run

dock = open_viewer(Library(sys.argv[1]), sys.argv[2])
dock.models.reading.set_reader("reader-1", blinded=False)

def move_on():
    if reading := dock.models.reading.reading:
        count = len(reading.views)
        dock.models.camera.go_to(Rect(count % 4 * 200, count // 4 * 200, 160, 120))
        print(count, flush=True)

timer = QTimer(timeout=move_on)
timer.start(100)
run(dock)
"""


def test_the_reading_resumes_in_the_next_viewer(open_window, untrained_library, cohort):
    command = [sys.executable, "-c", READER, untrained_library.root, cohort.unseen]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as viewer:
        watchdog = threading.Timer(PATIENCE_S, viewer.kill)
        watchdog.start()
        seen = next(count for count in map(int, viewer.stdout) if count >= 3)
        viewer.kill()
        watchdog.cancel()

    window = open_window()  # told nothing: it remembers the library, the reader and the slide
    window.wait_until(lambda: window.reading)
    reading = window.reading
    kept = list(reading.views)
    assert seen - 1 <= len(kept) <= seen
    assert (reading.reader, reading.slide.path) == ("reader-1", cohort.unseen)

    window.zoom_in(window.viewer.scene.camera.zoom * 2)
    window.wait_until(lambda: len(reading.views) > len(kept))
    window.dock.shut_down()
    (path,) = [p for p in untrained_library.paths.all() if p.origin is Origin.RECORDED]
    assert list(path.views) == reading.views
    assert list(path.views[: len(kept)]) == kept
    log = untrained_library.journal.of(path.id).camera
    assert kept[0].rect in [view.rect for view in derive_views(log, DwellRule())]
