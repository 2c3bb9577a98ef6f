"""Searching by notes, narrowing the matches, and cases' reports.

The foot of the dock is `footer.py`, which opens the notes in `panel.py` and the filter in
`filter_dialog.py`, and narrows to one of `organs.py`'s organs. The Report tab is `report_page.py`.
It shows one `report_view.py` at a time, which `reports.py` reads and saves. `summaries.py` gives
the matches' cards their line.
"""
