"""Importing other viewers' camera logs as paths."""
