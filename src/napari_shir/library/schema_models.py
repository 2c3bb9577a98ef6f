"""The part of the catalogue's second migration that concerns models."""

STATEMENTS: tuple[str, ...] = ()
