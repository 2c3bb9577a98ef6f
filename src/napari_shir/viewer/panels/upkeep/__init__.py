"""Checking and backing up the library from the dock."""
