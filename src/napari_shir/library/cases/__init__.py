"""Lists, counts and edits of a library's cases.

Start with `archive.py`, which loads the cases and paths that are searched and trained on.
`case_list.py` is the viewer's quick list, and `edits.py` applies readers' changes. `sets.py`
keeps named sets of cases, and `marked_places.py` finds what readers have starred or outlined.
"""
