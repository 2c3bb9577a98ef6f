"""The part of the catalogue's second migration that concerns history."""

STATEMENTS: tuple[str, ...] = ()
