"""The history records what imports and edits changed, so that they can be undone.

Start with `store.py`, which is `Library.history`. `changes.py` defines a change and writes it to
the catalogue, and `undoing.py` puts the old values back.
"""
