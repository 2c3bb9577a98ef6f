"""Searching the archive: by the tissue index, by reports, and by both."""
