"""What each kind of tissue is made of. A new lesion is one more entry in `LESIONS`."""

from dataclasses import dataclass

from napari_shir.samples.stain import Dye


@dataclass(frozen=True)
class Shape:
    """An oval cell or fibre. `chromatin`, `rim` and `variation` are relative amounts."""

    length_um: float
    width_um: float
    dye: Dye
    chromatin: float
    rim: float = 0.0
    bend: float = 0.0
    variation: float = 0.14


LYMPHOCYTE = Shape(5.6, 5.1, Dye(1.5, 0.4), chromatin=0.16, variation=0.1)
PLASMA_CELL = Shape(7.5, 5.5, Dye(0.9, 0.38), chromatin=0.22, rim=0.3)
SPINDLE_NUCLEUS = Shape(14, 3.4, Dye(0.95, 0.42), chromatin=0.2, bend=0.5, variation=0.2)
PLUMP_FIBROBLAST = Shape(17, 5, Dye(0.75, 0.38), chromatin=0.2, bend=0.4, rim=0.3, variation=0.2)
LYMPHOMA_CELL = Shape(6, 5.4, Dye(1.15, 0.26), chromatin=0.18, rim=0.2)
CRYPT_NUCLEUS = Shape(9, 4.8, Dye(1.12, 0.38), chromatin=0.18, rim=0.2)
PENCIL_NUCLEUS = Shape(17, 4.6, Dye(1.12, 0.4), chromatin=0.17, rim=0.25)
VESICULAR_NUCLEUS = Shape(13, 8.5, Dye(0.86, 0.34), chromatin=0.24, rim=0.75, variation=0.2)
DARK_NUCLEUS = Shape(13, 7.5, Dye(1.35, 0.45), chromatin=0.2, variation=0.3)
GOBLET = Shape(20, 11.5, Dye(0.12, 0.08), chromatin=0.35, rim=0.6, variation=0.17)
SMALL_GOBLET = Shape(12, 8, Dye(0.13, 0.12), chromatin=0.3, rim=0.6, variation=0.22)
COLUMNAR_CELL = Shape(24, 4, Dye(0.25, 0.52), chromatin=0.12, rim=0.25)
COLLAGEN = Shape(38, 3, Dye(0.09, 0.72), chromatin=0.1, bend=2, variation=0.25)
COLLAGEN_BUNDLE = Shape(36, 8, Dye(0.08, 0.56), chromatin=0.09, bend=2, variation=0.25)
FINE_FIBRE = Shape(20, 2.2, Dye(0.13, 0.52), chromatin=0.15, bend=1.5, variation=0.25)
MUSCLE_FIBRE = Shape(48, 4.5, Dye(0.14, 0.76), chromatin=0.08, bend=0.8)
CLEFT = Shape(28, 2.6, Dye(0.03, 0.08), chromatin=0.1, bend=1.5, variation=0.3)
OEDEMA = Shape(9, 4.5, Dye(0.04, 0.1), chromatin=0.2, bend=1, variation=0.3)
RED_CELL = Shape(6, 4.8, Dye(0.05, 1.35), chromatin=0.05, rim=0.15, variation=0.08)
DEBRIS = Shape(3.5, 2.8, Dye(1.3, 0.7), chromatin=0.3, variation=0.35)


@dataclass(frozen=True)
class Scatter:
    """Cells or fibres scattered through stroma."""

    shape: Shape
    spacing_um: float
    disorder_rad: float = 0.25
    patchiness: float = 0.25


@dataclass(frozen=True)
class CellRow:
    """Cells standing on the basement membrane, at a range of heights above it."""

    shape: Shape
    spacing_um: float
    height_um: tuple[float, float]
    disorder_rad: float = 0.1


@dataclass(frozen=True)
class GlandStyle:
    """The size, spacing and epithelium of one kind of gland."""

    radius_um: tuple[float, float]
    spacing_um: float
    length_um: tuple[float, float]  # of the centre line: cut across the glands, and along them
    wander_rad: float
    gap_um: float  # of stroma between neighbours; at zero they fuse
    raggedness_um: float
    epithelium_um: float
    cytoplasm: Dye
    rows: tuple[CellRow, ...]
    cribriform: bool = False
    necrotic: bool = False


@dataclass(frozen=True)
class Pattern:
    """One kind of tissue: its background dye, its stromal cells and any glands."""

    matrix: Dye
    stroma: tuple[Scatter, ...]
    glands: GlandStyle | None = None
    invasive: bool = False
    blend_um: float = 14  # how far its stromal cells stray into the tissue next to it
    share: tuple[float, float] = (0.28, 0.42)  # the range of a slide's tissue that a lesion takes


LAMINA_PROPRIA = (
    Scatter(OEDEMA, 13, 1.0),
    Scatter(FINE_FIBRE, 12, 0.5),
    Scatter(SPINDLE_NUCLEUS, 25),
    Scatter(PLASMA_CELL, 16, 2.0),
    Scatter(LYMPHOCYTE, 17, 2.0, patchiness=0.5),
)
CRYPTS = GlandStyle(
    radius_um=(37, 49),
    spacing_um=84,
    length_um=(0, 520),
    wander_rad=0.035,
    gap_um=13,
    raggedness_um=1.5,
    epithelium_um=35,
    cytoplasm=Dye(0.3, 0.45),
    rows=(
        CellRow(COLUMNAR_CELL, 7, (16, 19)),
        CellRow(GOBLET, 9, (19, 28)),
        CellRow(CRYPT_NUCLEUS, 4.4, (4.5, 7), 0.2),
    ),
)
MUCOSA = Pattern(Dye(0.11, 0.29), LAMINA_PROPRIA, CRYPTS)
MUSCULARIS = Pattern(
    Dye(0.11, 0.52),
    (Scatter(MUSCLE_FIBRE, 11, 0.1), Scatter(CLEFT, 20, 0.1), Scatter(SPINDLE_NUCLEUS, 21, 0.1)),
)
SUBMUCOSA = Pattern(
    Dye(0.035, 0.13),
    (
        Scatter(FINE_FIBRE, 15, 0.6),
        Scatter(COLLAGEN_BUNDLE, 19, 0.3, patchiness=0.8),
        Scatter(COLLAGEN, 18, 0.35, patchiness=0.6),
        Scatter(CLEFT, 19),
        Scatter(SPINDLE_NUCLEUS, 40),
        Scatter(LYMPHOCYTE, 60, 2.0, patchiness=0.8),
    ),
)
ADENOMA = Pattern(
    Dye(0.13, 0.33),
    LAMINA_PROPRIA,
    GlandStyle(
        radius_um=(52, 70),
        spacing_um=102,
        length_um=(130, 650),
        wander_rad=0.16,
        gap_um=9,
        raggedness_um=5,
        epithelium_um=42,
        cytoplasm=Dye(0.34, 0.5),
        rows=(
            CellRow(COLUMNAR_CELL, 6, (28, 32)),
            CellRow(SMALL_GOBLET, 36, (30, 36)),
            CellRow(PENCIL_NUCLEUS, 4.6, (8, 12)),
            CellRow(PENCIL_NUCLEUS, 6.5, (14, 25)),
        ),
    ),
)
CARCINOMA = Pattern(
    Dye(0.13, 0.36),
    (
        Scatter(COLLAGEN, 12, 0.14),
        Scatter(CLEFT, 22, 0.14),
        Scatter(PLUMP_FIBROBLAST, 20, 0.18),
        Scatter(LYMPHOCYTE, 30, 2.0, patchiness=0.8),
    ),
    GlandStyle(
        radius_um=(42, 105),
        spacing_um=142,
        length_um=(160, 480),
        wander_rad=0.3,
        gap_um=0,
        raggedness_um=11,
        epithelium_um=88,
        cytoplasm=Dye(0.3, 0.48),
        rows=(
            CellRow(COLUMNAR_CELL, 9, (14, 84), 0.4),
            CellRow(VESICULAR_NUCLEUS, 7, (7, 10), 0.3),
            CellRow(VESICULAR_NUCLEUS, 8.4, (16, 84), 0.5),
            CellRow(DARK_NUCLEUS, 22, (8, 80), 0.7),
        ),
        cribriform=True,
        necrotic=True,
    ),
    invasive=True,
)
LYMPHOMA = Pattern(
    Dye(0.22, 0.27),
    (
        Scatter(OEDEMA, 22, 2.0),
        Scatter(FINE_FIBRE, 24),
        Scatter(LYMPHOMA_CELL, 6.6, 2.0, patchiness=0.12),
        Scatter(LYMPHOCYTE, 19, 2.0, patchiness=0.6),
        Scatter(VESICULAR_NUCLEUS, 70, 2.0),
    ),
    invasive=True,
    blend_um=55,
)

LESIONS: dict[str, Pattern | None] = {
    "Synthetic normal": None,
    "Synthetic adenoma": ADENOMA,
    "Synthetic carcinoma": CARCINOMA,
    "Synthetic lymphoma": LYMPHOMA,
}
LABELS: tuple[str, ...] = tuple(LESIONS)
