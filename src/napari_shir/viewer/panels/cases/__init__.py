"""The worklist, and the windows that edit a case, the labels and the history.

Start with `worklist.py`, which `bar.py` and `page.py` draw. Each window in `windows.py` draws a
`LibraryEditor`: those, in `editors.py`, do all their reading and writing. `set_controls.py`
has the search and the controls for sets of cases, and `sets.py` makes their changes.
"""
