"""Handling the slide: keys, measuring, the tray of a case's slides, and its scale and stain.

Start with `bar.py`, the toolbar, which starts the other parts. `measuring.py`, `correction.py` and
`linked_slide.py` hold the state, and know no Qt.
"""
