"""The cases as lists, counts and archives to search, and edits to them."""
