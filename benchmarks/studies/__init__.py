"""The DRA-Net paper's experiments, on any library. See docs/studies/ablations.md.

Start with `catalogue.py`, where each table's rows are `Variant`s. `runner.py` runs a variant on a
fold, and `tables.py` prints the stored results.
"""

import napari_shir.model  # noqa: F401  (its settings must precede any import of torch)
