"""A library's cache folder, in which everything can be rebuilt.

`tables.py` keeps rows in SQLite files there. `read_only.py` gives a user their own copy of the
cache of a library that they may not write to.
"""
