"""Reusable widgets. They draw what they are given and emit signals, and hold no model."""
