"""The part of the catalogue's second migration that concerns slides."""

STATEMENTS: tuple[str, ...] = ()
