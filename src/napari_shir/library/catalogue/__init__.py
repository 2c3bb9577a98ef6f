"""The catalogue is the library's SQLite file.

Start with `database.py`, which opens transactions on it. `schema/` defines its tables. The three
`*_rows.py` modules read and write cases, slides and paths within a caller's transaction.
`locations.py` says where a slide's file is.
"""
