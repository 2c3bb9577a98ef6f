"""The gallery: large pairs of the reader's tissue and the matches', beside the slide.

- `panel.py` opens and closes it, and binds its keys.
- `board.py` is its bar and its scrolling rows, each of which is a `row.py`.
- `contents.py` sorts an answer into rows, and `pictures.py` reads and draws a pair.
"""
