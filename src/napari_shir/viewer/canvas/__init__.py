"""What happens on napari's canvas: the camera, overlays, drawing and keys."""
