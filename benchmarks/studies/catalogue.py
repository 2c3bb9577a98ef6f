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
GCN_HASH = base(view_labels=True, path_labels=False, hash_loss="pairwise")
BILSTM = replace(GCN_HASH, view="bilstm", windows="tiles", hash_loss="none")
DEFAULT = Variant(method="default")


@dataclass(frozen=True)
class Row:
    name: str
    variant: Variant
    in_paper: tuple[float, float] | None = None  # P@5 and MAP
    asked: str = PATHS


@dataclass(frozen=True)
class Study:
    title: str
    rows: list[Row]  # the others are compared with the first
    columns: tuple[str, ...] = ("MRR",)  # beside P@5 and MAP


DRA_NET = Row("DRA-Net", BASE, (0.810, 0.836))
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
            Row("Without RNN", base(summary="mean"), (0.773, 0.813)),
            Row("Without attention (DPath-Net)", DPATH_NET, (0.778, 0.799)),
            Row("Without triplet loss", base(hash_loss="pairwise"), (0.777, 0.825)),
            Row("Ranked before the sign is taken", BASE, asked=REAL),
        ],
    ),
    "graph": Study(
        "Table I and the discussion: the graph",
        [
            DRA_NET,
            Row("Without GCN (no edges)", base(view="no-edges"), (0.782, 0.812)),
            Row("Unnormalised embedding", base(view="unnormalised"), (0.801, 0.829)),
        ],
    ),
    "summary": Study(
        "Table II: in place of the RNN, without attention",
        [
            Row("GRU", DPATH_NET, (0.778, 0.799)),
            Row("Nearest interpolation", replace(DPATH_NET, summary="nearest"), (0.596, 0.544)),
            Row("Linear interpolation", replace(DPATH_NET, summary="linear"), (0.626, 0.571)),
            Row("Collection distance", replace(DPATH_NET, summary="collection"), (0.731, 0.706)),
        ],
    ),
    "rnn": Study(
        "Table III: the kind of RNN",
        [
            replace(DRA_NET, name="GRU"),
            Row("Simple RNN", base(summary="simple"), (0.768, 0.807)),
            Row("LSTM", base(summary="lstm"), (0.797, 0.818)),
        ],
    ),
    "supervision": Study(
        "Table IV and Fig. 5: stronger supervision",
        [
            replace(DRA_NET, name="Path"),
            Row("Path and ROI", base(view_labels=True), (0.805, 0.847)),
            Row("Path and pixel", base(pixel_labels=True), (0.806, 0.843)),
            Row("Path, ROI and pixel", base(view_labels=True, pixel_labels=True), (0.813, 0.851)),
        ],
    ),
    "scale": Study(
        "Table V: scale and stride",
        [
            Row("1 µm/px, stride 112", base(scale=1.0), (0.781, 0.819)),
            Row("1 µm/px, stride 112, exact windows", base(scale=1.0, windows="exact")),
            Row("1 µm/px, stride 224", base(scale=1.0, windows="tiles"), (0.760, 0.796)),
            Row("2 µm/px, stride 112", base(scale=2.0)),
            Row("2 µm/px, stride 224", base(scale=2.0, windows="tiles")),
            Row("0.5 µm/px, stride 112", base(scale=0.5), (0.810, 0.836)),
            Row("0.5 µm/px, stride 224", base(scale=0.5, windows="tiles"), (0.789, 0.810)),
            Row("0.25 µm/px, stride 112", base(scale=0.25), (0.817, 0.835)),
            Row("0.25 µm/px, stride 224", base(scale=0.25, windows="tiles"), (0.806, 0.822)),
        ],
        ("Nodes", "GFLOP"),
    ),
    "bits": Study(
        "Table VI: the length of the code",
        [
            replace(DRA_NET, name="32 bits"),
            Row("16 bits", base(bits=16), (0.795, 0.835)),
            Row("48 bits", base(bits=48), (0.805, 0.841)),
            Row("64 bits", base(bits=64), (0.791, 0.832)),
        ],
    ),
    "compared": Study(
        "Table VII: other methods",
        [
            DRA_NET,
            Row("Mean cosine", Variant(method="cosine"), (0.647, 0.663)),
            Row("Yan's BiLSTM (ROI labels)", BILSTM, (0.701, 0.721)),
            Row("GCN-Hash (ROI labels)", GCN_HASH, (0.712, 0.735)),
            Row("DPath-Net", DPATH_NET, (0.778, 0.799)),
            Row("`default`", DEFAULT),
        ],
        ("P@20", "MRR"),
    ),
    "regions": Study(
        "Table VIII: region search",
        [
            Row("DRA-Net's view vectors", BASE, (0.692, 0.739), REGIONS),
            Row("Multi-binary-code", Variant(method="binary-codes"), (0.610, 0.658), REGIONS),
            Row("GCN-Hash (ROI labels)", GCN_HASH, (0.725, 0.798), REGIONS),
        ],
        ("R@5", "MRR", "Vote"),
    ),
    "order": Study(
        "Table IX: erased and shuffled views",
        [
            replace(DRA_NET, name="Whole paths"),
            Row("20% erased", base(erased=0.2), (0.755, 0.791)),
            Row("50% erased", base(erased=0.5), (0.676, 0.751)),
            Row("Shuffled", base(shuffled=True), (0.809, 0.832)),
        ],
    ),
    "length": Study(
        "Fig. 6: accuracy against the number of views",
        [
            Row(f"{name}, {first(count)}", variant, asked=first(count))
            for name, variant in (("DRA-Net", BASE), ("`default`", DEFAULT))
            for count in PATH_LENGTHS
        ],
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
    ),
}
