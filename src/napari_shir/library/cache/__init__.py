"""A library's cache folder. Whatever it holds can be made again."""
