"""What a row of a table runs. The defaults are those of `--recipe paper`."""

from dataclasses import dataclass, fields
from typing import Literal

from napari_shir.training.recipes import RECIPES, Recipe, Tuning

PUBLISHED = RECIPES["paper"]
PIXEL_TUNING = Tuning(tile_budget=400)
_ADAMW = {"optimiser": "adamw", "learning_rate": 1e-3, "weight_decay": 0.05}


@dataclass(frozen=True)
class Variant:
    """The settings of one run: its method, its input, its network, its labels and its training."""

    method: Literal["network", "cosine", "binary-codes", "default", "frozen"] = "network"

    scale: float | None = None  # by default the command's, or the product's own choice
    windows: Literal["quadrants", "exact", "tiles"] = "quadrants"  # tiles: a stride of 224
    erased: float = 0.0  # the share of each path's views
    shuffled: bool = False

    view: Literal["gcn", "no-edges", "unnormalised", "bilstm"] = "gcn"
    summary: Literal["gru", "lstm", "simple", "mean", "nearest", "linear", "collection"] = "gru"
    attention: bool = True
    bits: int = PUBLISHED.architecture.hash_bits

    pixel_labels: bool = False
    view_labels: bool = False
    path_labels: bool = True

    he_initialised: bool = False
    standardised: bool = PUBLISHED.standardises
    hash_loss: Literal["hardest", "all", "pairwise", "none"] = "hardest"
    quantisation_weight: float = PUBLISHED.quantisation_weight
    label_weight: float = PUBLISHED.label_weight
    optimiser: Literal["sgd", "adamw"] = PUBLISHED.optimiser
    epochs: int = PUBLISHED.epochs
    seed: int = PUBLISHED.seed

    validates: bool = False  # asks with patients held out of the archive, not with the fold
    scores_regions: bool = False  # by their ROI labels

    @property
    def key(self) -> str:
        """The name of its stored results, made of the fields that differ from the defaults."""
        values = {field: getattr(self, field.name) for field in fields(self)}
        changes = [f"{f.name}={value}" for f, value in values.items() if value != f.default]
        return ",".join(changes)

    @property
    def needs_annotations(self) -> bool:
        """Whether it trains or scores with labels finer than a case's."""
        return self.pixel_labels or self.view_labels or self.scores_regions

    @property
    def is_product(self) -> bool:
        """Whether it runs one of the product's own recipes."""
        return self.method in RECIPES

    @property
    def recipe(self) -> Recipe:
        """The settings that the fields above leave open."""
        if self.is_product:
            return RECIPES[self.method]
        return PUBLISHED.model_copy(update=_ADAMW if self.optimiser == "adamw" else {})
