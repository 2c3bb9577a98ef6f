"""Each study's rows, with the figures that the paper gives for them."""

from dataclasses import dataclass, replace
from functools import partial

from benchmarks.studies.methods import PATH_LENGTHS, PATHS, REAL, REGIONS, first
from benchmarks.studies.product import DRANET_ALONE, WITHOUT_DRANET
from benchmarks.studies.variants import Variant

PAPER = Variant(windows="exact")
# The two losses are weighted as in the `default` recipe.
BASE = Variant(epochs=60, label_weight=20.0, optimiser="adamw", standardised=True)
base = partial(replace, BASE)
changed = partial(replace, PAPER, validates=True)

DPATH_NET = base(attention=False)
dpath_net = partial(replace, DPATH_NET)
ALL_LABELS = base(view_labels=True, pixel_labels=True)
VIEW_VECTORS = base(scores_regions=True)
GCN_HASH = replace(VIEW_VECTORS, view_labels=True, path_labels=False, hash_loss="pairwise")
BILSTM = replace(GCN_HASH, view="bilstm", windows="tiles", hash_loss="none")
BINARY_CODES = Variant(method="binary-codes", scores_regions=True)
DEFAULT = Variant(method="default")


@dataclass(frozen=True)
class Row:
    """One row of a table: the variant to run, and which of its rankings to score."""

    name: str
    variant: Variant
    in_paper: tuple[float, ...] = ()  # P@5, MAP, then as many of the study's columns as it gives
    asked: str = PATHS


@dataclass(frozen=True)
class Study:
    """One of the paper's tables or figures."""

    title: str
    rows: list[Row]  # the others are compared with the first
    columns: tuple[str, ...] = ("MRR",)  # beside P@5 and MAP
    remark: str = ""
    is_by_length: bool = False
    challengers: int = 0  # so many of the other studies' best rows are added


DRA_NET = Row("DRA-Net", BASE, (0.810, 0.836, 0.816))
_SYMPTOMS = ("Codes", "Loss", "Gap")

STUDIES = {
    "paper": Study(
        "The recipe as published",
        [
            Row("Eq. 11 alone", PAPER, (0.810, 0.836)),
            Row("With the classification loss", replace(PAPER, label_weight=1.0)),
        ],
        _SYMPTOMS,
    ),
    "least-change": Study(
        "One change to it, on validation patients",
        [
            Row("Classification loss", changed(label_weight=1.0)),
            Row("No quantisation term", changed(quantisation_weight=0.0)),
            Row("All triplets, not the hardest", changed(hash_loss="all")),
            Row("Standardised features", changed(standardised=True)),
            Row("AdamW", changed(optimiser="adamw")),
            Row("He's initialisation", changed(he_initialised=True)),
        ],
        _SYMPTOMS,
    ),
    "base": Study(
        "With the classification loss, in 60 epochs, on validation patients",
        [
            Row("Nothing more", changed(label_weight=1.0, epochs=60)),
            Row("AdamW", changed(label_weight=1.0, epochs=60, optimiser="adamw")),
            Row("AdamW, standardised", base(label_weight=1.0, validates=True)),
            Row("The same, with that loss × 20 (the base)", base(validates=True)),
        ],
        _SYMPTOMS,
    ),
    "seeds": Study(
        "The base with other seeds",
        [Row(f"Seed {seed}", base(seed=seed)) for seed in range(3)],
    ),
    "ablation": Study(
        "Table I: without one part",
        [
            DRA_NET,
            Row("Without RNN", base(summary="mean"), (0.773, 0.813, 0.779)),
            Row("Without attention (DPath-Net)", DPATH_NET, (0.778, 0.799, 0.791)),
            Row("Without triplet loss", base(hash_loss="pairwise"), (0.777, 0.825, 0.782)),
            Row("Ranked before the sign is taken", BASE, asked=REAL),
        ],
    ),
    "graph": Study(
        "Table I and the discussion: the graph",
        [
            DRA_NET,
            Row("Without GCN (no edges)", base(view="no-edges"), (0.782, 0.812, 0.812)),
            Row("Unnormalised embedding", base(view="unnormalised"), (0.801, 0.829)),
        ],
    ),
    "summary": Study(
        "Table II: in place of the RNN, without attention",
        [
            Row("GRU", DPATH_NET, (0.778, 0.799, 0.791)),
            Row("Nearest interpolation", dpath_net(summary="nearest"), (0.596, 0.544, 0.602)),
            Row("Linear interpolation", dpath_net(summary="linear"), (0.626, 0.571, 0.621)),
            Row("Collection distance", dpath_net(summary="collection"), (0.731, 0.706, 0.748)),
        ],
    ),
    "rnn": Study(
        "Table III: the kind of RNN",
        [
            replace(DRA_NET, name="GRU"),
            Row("Simple RNN", base(summary="simple"), (0.768, 0.807, 0.775)),
            Row("LSTM", base(summary="lstm"), (0.797, 0.818, 0.804)),
        ],
    ),
    "supervision": Study(
        "Table IV and Fig. 5: stronger supervision",
        [
            replace(DRA_NET, name="Path"),
            Row("Path and ROI", base(view_labels=True), (0.805, 0.847, 0.809)),
            Row("Path and pixel", base(pixel_labels=True), (0.806, 0.843, 0.808)),
            Row("Path, ROI and pixel", ALL_LABELS, (0.813, 0.851, 0.815)),
        ],
    ),
    "scale": Study(
        "Table V: scale and stride",
        [
            Row("1 µm/px, stride 112", base(scale=1.0), (0.781, 0.819, 21.31)),
            Row("1 µm/px, stride 112, exact windows", base(scale=1.0, windows="exact")),
            Row("1 µm/px, stride 224", base(scale=1.0, windows="tiles"), (0.760, 0.796, 10.14)),
            Row("2 µm/px, stride 112", base(scale=2.0)),
            Row("2 µm/px, stride 224", base(scale=2.0, windows="tiles")),
            Row("0.5 µm/px, stride 112", base(scale=0.5), (0.810, 0.836, 72.79)),
            Row("0.5 µm/px, stride 224", base(scale=0.5, windows="tiles"), (0.789, 0.810, 24.85)),
            Row("0.25 µm/px, stride 112", base(scale=0.25), (0.817, 0.835, 258.49)),
            Row("0.25 µm/px, stride 224", base(scale=0.25, windows="tiles"), (0.806, 0.822, 76.95)),
        ],
        ("GFLOP", "Nodes"),
    ),
    "bits": Study(
        "Table VI: the length of the code",
        [
            replace(DRA_NET, name="32 bits"),
            Row("16 bits", base(bits=16), (0.795, 0.835, 0.800)),
            Row("48 bits", base(bits=48), (0.805, 0.841, 0.807)),
            Row("64 bits", base(bits=64), (0.791, 0.832, 0.800)),
        ],
    ),
    "compared": Study(
        "Table VII: other methods",
        [
            replace(DRA_NET, in_paper=(*DRA_NET.in_paper, 0.800)),
            Row("Mean cosine", Variant(method="cosine"), (0.647, 0.663, 0.691, 0.635)),
            Row("Yan's BiLSTM (ROI labels)", BILSTM, (0.701, 0.721, 0.732, 0.684)),
            Row("GCN-Hash (ROI labels)", GCN_HASH, (0.712, 0.735, 0.716, 0.693)),
            Row("DPath-Net", DPATH_NET, (0.778, 0.799, 0.791, 0.760)),
            Row("`default`", DEFAULT),
        ],
        ("MRR", "P@20"),
    ),
    "regions": Study(
        "Table VIII: region search",
        [
            Row(
                "DRA-Net's view vectors", VIEW_VECTORS, (0.692, 0.739, 0.849, 0.755, 0.695), REGIONS
            ),
            Row("Multi-binary-code", BINARY_CODES, (0.610, 0.658, 0.805, 0.709, 0.671), REGIONS),
            Row("GCN-Hash (ROI labels)", GCN_HASH, (0.725, 0.798, 0.735, 0.743, 0.731), REGIONS),
        ],
        ("R@5", "MRR", "Vote"),
    ),
    "order": Study(
        "Table IX: erased and shuffled views",
        [
            replace(DRA_NET, name="Whole paths"),
            Row("20% erased", base(erased=0.2), (0.755, 0.791, 0.781)),
            Row("50% erased", base(erased=0.5), (0.676, 0.751, 0.660)),
            Row("Shuffled", base(shuffled=True), (0.809, 0.832, 0.812)),
        ],
    ),
    "length": Study(
        "Fig. 6: accuracy against the number of views",
        [
            Row(name, variant, asked=first(count))
            for name, variant in (("DRA-Net", BASE), ("`default`", DEFAULT))
            for count in PATH_LENGTHS
        ],
        remark="In the paper, P@5 passes 0.93 at 17 views, and then changes little.",
        is_by_length=True,
    ),
    "default": Study(
        "Against the product's `default`",
        [
            Row("`default`", DEFAULT),
            Row("Without DRA-Net", DEFAULT, asked=WITHOUT_DRANET),
            Row("DRA-Net alone", DEFAULT, asked=DRANET_ALONE),
            Row("Without fine-tuning (`frozen`)", Variant(method="frozen")),
            Row("The base of the studies", BASE),
        ],
        remark="The last rows are the best in MAP of the other studies that have run.",
        challengers=3,
    ),
    "default-scale": Study(
        "`default` at the paper's scale",
        [
            Row("The scale that it chooses", DEFAULT),
            Row("0.5 µm/px", replace(DEFAULT, scale=0.5)),
        ],
    ),
}
