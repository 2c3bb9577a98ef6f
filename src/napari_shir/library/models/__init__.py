"""The trained models that a library keeps. Nothing here loads a network.

Start with `store.py`, which lists, switches and deletes models. `files.py` describes a model's
folder, `learned_cases.py` lists its cases, and `migration.py` upgrades older folders.
"""
