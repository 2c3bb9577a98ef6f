"""From slides to their features and the tissue index, on local threads or a Dask cluster."""
