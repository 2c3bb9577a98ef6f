"""The foot of the dock: searching by notes, filtering the matches, and cases' reports.

Start with `panel.py`, which has the notes and the footer. The footer's menu opens the filter in
`filter_dialog.py`, and `report_window.py` (with `reports.py`).
"""
