"""Outlines in a Shapes layer, and the labels that they give."""
