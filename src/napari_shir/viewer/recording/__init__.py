"""From the camera to views, and the reading that holds them with its journal and notes."""
