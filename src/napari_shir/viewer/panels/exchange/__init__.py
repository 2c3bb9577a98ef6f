"""Exporting and importing paths.

`transfer.py` has what `export_window.py` and `import_window.py` share. `writer.py` lets napari's
own File menu save the Path layer.
"""
