"""A slide's outlines, and the labels that they give to views and paths.

Start with `store.py`, which holds and saves them. `tools.py` keeps them in step with the Shapes
layer of `layer.py`, `labelling.py` labels from them, and `panel.py` has the buttons.
"""
