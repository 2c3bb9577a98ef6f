"""Notes, the filter, and reports."""
