"""Indexing that starts by itself."""

import time
from types import SimpleNamespace

from napari_shir.viewer.chores import Chores

from napari_shir.library.library import LibraryState


def test_cancelled_indexing_waits_for_the_next_change(tmp_path):
    status, chores = SimpleNamespace(pending_cases=3), Chores(tmp_path)
    before, during, after = (LibraryState(revision, None, None) for revision in range(3))
    chores.tick(status, before)
    first = chores.job
    chores.tick(status, during)
    chores.cancel()
    while chores.job is first:
        time.sleep(0.01)
        chores.tick(status, during)
    assert chores.job is None
    chores.tick(status, after)
    assert chores.job is not None
    chores.close()
