"""Diagnoses: their spelling, the library's list of them, and renaming them."""
