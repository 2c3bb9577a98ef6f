"""Remove cases, slides and paths, and erase their traces from the library's files.

Start with `removal.py`. `references.py` clears the catalogue, `traces.py` clears the other files,
and `schedule.py` decides when that runs, by what `counts.py` says.

An erasure keeps what the catalogue lists and drops the rest. So nothing has to remember what was
removed, and an erasure that was stopped is simply run again.
"""
