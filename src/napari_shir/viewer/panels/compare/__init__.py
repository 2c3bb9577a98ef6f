"""Slides outside napari's canvas: a match beside it, the overview, and replay."""
