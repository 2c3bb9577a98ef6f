"""Reads pathology reports, and turns them into what a search compares.

`text.py` reads a report's file. `analysis.py` then finds its search terms and adds its
categories, such as pT (`categories.py`). The rules for categories are the TOML files in `rules/`,
which `rule_files.py` reads.
"""

from napari_shir.reports.text import checked_report, decode_text, read_report

__all__ = ["checked_report", "decode_text", "read_report"]
