"""Exporting and importing paths."""
