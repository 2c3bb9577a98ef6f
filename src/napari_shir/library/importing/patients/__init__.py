"""Inferring patients from the names of slides and folders, where no table states them."""
