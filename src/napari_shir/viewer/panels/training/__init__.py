"""Training from the dock, and the choice of model.

Start with `state.py`, which holds all that the others draw. Two tabs of `window.py` are in
`train_page.py` and `figures_page.py`.
"""
