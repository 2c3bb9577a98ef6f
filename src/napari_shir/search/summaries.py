"""A few vectors that stand for all boxes of a slide, stored beside its cells."""

from napari_shir.slides.tissue_vectors import TissueVectors


def summarise(slide: TissueVectors) -> bytes:
    """What a large archive keeps in memory of a slide. Without one, the slide is always read."""
    return b""
