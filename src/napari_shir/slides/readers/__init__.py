"""One reader for each slide format. `formats.py` has the table of them."""
