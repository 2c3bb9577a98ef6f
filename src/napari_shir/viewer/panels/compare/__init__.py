"""Slides outside napari's canvas, each drawn by a `widgets.slide_pane.SlidePane`.

- `match_panel.py` shows the open matches beside the reader's slide, each in a `match_pane.py`.
  `matched_case.py` reads one, and `snapshot.py` makes a picture of them all.
- `overview.py` is the map of the whole slide in the canvas' corner, and `overlay_popup.py`
  has the controls behind its button.
- `replay_window.py` plays a path with `player.py`, or compares two with `two_paths.py`.
  `replay.py` reads them, and `timeline.py` lays a path out in time.
"""
