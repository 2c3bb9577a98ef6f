"""The DRA-Net paper's experiments, on any library. See docs/studies/ablations.md."""

import napari_shir.model  # noqa: F401  (its settings must precede any import of torch)
