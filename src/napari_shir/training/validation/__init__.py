"""Measuring a model on held-out patients, and deciding whether to put it to use."""
