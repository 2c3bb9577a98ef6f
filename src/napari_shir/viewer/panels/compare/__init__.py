"""Slides outside napari's canvas, each drawn by a `widgets.slide_pane.SlidePane`.

- `match_panel.py` shows the open match beside the reader's slide, from `matched_case.py`.
- `overview.py` is the map of the whole slide in the canvas' corner.
- `replay_window.py` replays a path (`player.py`, `chart.py`) or compares two (`two_paths.py`).
  Its model is `replay.py`, which reads them as `replayed_path.py` and `timeline.py` describe.
"""
