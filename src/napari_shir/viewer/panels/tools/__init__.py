"""Handling the slide: measuring, the tray of a case's slides, and its scale and stain."""
