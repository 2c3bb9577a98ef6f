"""The foot of the dock: searching by notes, filtering the matches, and cases' reports.

Start at `footer.py`, whose menu opens the rest: the notes in `panel.py`, the filter in
`filter_dialog.py`, and `report_window.py` (with `reports.py`).
"""
