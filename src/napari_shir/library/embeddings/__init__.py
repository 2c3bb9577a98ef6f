"""What encoders made of the slides: the feature store and the tissue index, as Zarr packs."""
