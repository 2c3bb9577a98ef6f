"""Two stores of what encoders made of the slides, both kept as immutable Zarr packs.

- `features.py` has the full features of the tiles that training uses. `pack_files.py` reads and
  writes its packs.
- `tissue_store.py` has the tissue index, with compact vectors for all tissue. `tissue_packs.py`
  reads and writes its packs, and lists their slides in a `slide_table.py`.
"""
