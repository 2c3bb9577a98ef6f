"""Slides outside napari's canvas, each drawn by a `widgets.slide_pane.SlidePane`.

- `match_panel.py` shows the open matches beside the reader's slide, each in a `match_pane.py`.
  `matched_case.py` reads one, and `snapshot.py` makes a picture of them all.
- `overview.py` is the map of the whole slide in the canvas' corner.
- `replay_window.py` compares two paths, or plays one with `player.py`. `replay.py` reads them,
  and `timeline.py` lays a path out in time.
"""
