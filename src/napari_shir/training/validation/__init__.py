"""Measures a model on held-out patients, and decides whether to put it to use.

Start with `acceptance.py`, which makes that decision. `trial.py` calibrates and scores the trial
model, `rankings.py` ranks the archive as the engine and the baselines would, and `chance.py` tests
against chance.
"""
