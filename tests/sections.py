"""Synthetic sections on glass, quick to paint, for the tests of tissue, ink and stain."""

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from napari_shir.slides import Rect, describe_slide

MPP, SIDE_PX, GLASS = 2.0, 896, (244, 244, 244)
SECTION = Rect(224, 224, 448, 448)

# The colour between the nuclei, the nuclei's, and the share that they cover.
HE = (225, 150, 195), (95, 55, 140), 0.25
DAB = (215, 205, 205), (125, 80, 50), 0.3


def speckled(rect, ground, nuclei, share):
    """Nuclei of 6 µm, with clear gaps between some cells."""
    draws = np.random.default_rng(0).random((rect.height // 3 + 1, rect.width // 3 + 1, 1))
    cells = np.select([draws < share, draws > 0.93], [nuclei, GLASS], ground).astype(np.uint8)
    return Image.fromarray(cells.repeat(3, 0).repeat(3, 1)[: rect.height, : rect.width])


def section(stain=HE, parts=(), side_px=SIDE_PX):
    """`parts` are further rectangles, each with its stain."""
    image = Image.new("RGB", (side_px, side_px), GLASS)
    for rect, its_stain in [(SECTION, stain), *parts]:
        image.paste(speckled(rect, *its_stain), (rect.x, rect.y))
    return image


def with_pen(image, colour, opacity, *lines):
    """Strokes 100 µm wide, with soft edges."""
    ink = Image.new("L", image.size)
    for line in lines:
        ImageDraw.Draw(ink).line(line, round(255 * opacity), 50)
    return Image.composite(
        Image.new("RGB", image.size, colour), image, ink.filter(ImageFilter.BoxBlur(5))
    )


def saved(image, path, mpp=MPP):
    image.save(path, compress_level=0)
    return describe_slide(path, mpp)
