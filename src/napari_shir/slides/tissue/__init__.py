"""Finds a slide's tissue, ink and stain from a low-power overview.

Start with `find_tissue` in `detection.py`. It takes the measurements of `overview.py`, and asks
`ink.py` for the pen marks. `masks.py` has the morphology that they all use.
"""
