"""The dock's panels and windows. `layout.py` lists them, and `host.py` builds and draws them."""
