"""Import other viewers' camera logs as paths.

`table.py` reads a log's rows as timed viewports, and `storing.py` turns those into paths.
`qupath_export.py` first repairs the log that QuPath writes without line breaks.
"""
