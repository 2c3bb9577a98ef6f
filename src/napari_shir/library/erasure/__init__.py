"""Erasing from a library's files whatever belongs to a removed case, slide or path.

An erasure keeps what the catalogue lists and drops the rest. So nothing has to remember what was
removed, and one that was stopped is simply run again.
"""
