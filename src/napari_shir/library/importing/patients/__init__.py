"""Infer patients from the names of slides and folders, where no table states them.

`names.py` reads one name, `grouping.py` groups an import's slides by their names and folders, and
`known.py` joins those groups to the library's patients.
"""
