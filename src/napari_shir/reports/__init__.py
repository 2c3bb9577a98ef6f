"""Reads pathology reports, and turns them into what a search compares.

`text.py` reads a report's file. `analysis.py` then finds its search terms and adds its categories,
such as pT (`categories.py`). `diagnosis.py` finds the diagnosis line, with `phrases.py`, and
`organs.py` the organ. `summary.py` puts the findings on one line. The rules for all of these are
the TOML files in `rules/`, which `rule_files.py` reads and `patterns.py` compiles.
"""

from napari_shir.reports.text import checked_report, decode_text, read_report

__all__ = ["checked_report", "decode_text", "read_report"]
