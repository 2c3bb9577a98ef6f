"""Find a library's damage, and repair what can be rebuilt. This is `shir check`.

Start with `check.py`, which runs the checks in order. They are in `damage.py`, except those that
need torch, which are in `networks.py`.
"""

from napari_shir.upkeep.check import check_library

__all__ = ["check_library"]
