"""The small linear models that work on tile features. The three are independent.

`readout.py` predicts a path's diagnosis beside DRA-Net. `evidence.py` maps the evidence for a
label. `tile_scorer.py` finds the places of a whole slide that are worth reading.
"""
