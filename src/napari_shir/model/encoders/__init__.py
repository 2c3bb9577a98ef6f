"""The networks that turn tiles into features."""
