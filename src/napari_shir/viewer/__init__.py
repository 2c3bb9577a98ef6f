"""The napari plugin. It loads no torch, and reaches the model only through `napari_shir.api`.

`models.py` builds the state, `panels/layout.py` lists what the dock shows of it, and
`blinding.py` stands between the two. docs/contributing/code-tour.md follows a view through them.
"""
