"""The part of the catalogue's second migration that concerns removal."""

STATEMENTS: tuple[str, ...] = ()
