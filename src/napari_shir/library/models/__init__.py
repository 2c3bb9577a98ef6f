"""The trained models that a library keeps. Nothing here loads a network."""
