"""Searching the archive by the text of its reports."""
