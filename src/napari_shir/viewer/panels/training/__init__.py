"""Training from the dock, and the choice of model.

Start with `state.py`, which holds all that the others draw. The first tab of `window.py` is in
`train_page.py`.
"""
