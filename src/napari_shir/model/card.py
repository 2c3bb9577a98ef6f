"""A model's `model.json`: everything about it but its weights, and nothing about any one case."""

from datetime import datetime
from typing import Any

from pydantic import BaseModel

from napari_shir.library.model_files import FORMAT_VERSIONS, SLIDES_CARD
from napari_shir.model.dranet import Architecture


class Tuned(BaseModel, frozen=True):
    """What the encoder was fine-tuned on."""

    labels: tuple[str, ...]
    archive_cases: int


class Validation(BaseModel, frozen=True):
    """How a trial model, fitted without some patients, ranked the rest of the archive for them."""

    metrics: dict[str, float]


class ModelCard(BaseModel, frozen=True):
    format_version: int = FORMAT_VERSIONS[SLIDES_CARD]
    created: datetime
    scale: float
    scale_was_chosen: bool  # by the user or by a probe; later models then keep it
    evidence_scale: float
    labels: tuple[str, ...]
    label_revision: int = 0  # the library's, when they were read; later renamings apply to them
    architecture: Architecture
    dranet_vote: float  # its part in the shares and the attention; the read-outs have the rest
    ranks_by_hash: bool = False  # as in the paper: cases are ranked by Hamming distance alone
    telling_labels: tuple[str, ...] = ()  # those that its `TileScorer` scores
    temperature: float = 1.0
    recipe: dict[str, Any]  # a record of the settings; nothing reads it back
    tuned: Tuned | None = None
    validation: Validation | None = None  # None in an archive too small to hold patients out

    @property
    def is_calibrated(self) -> bool:
        """Whether held-out patients set the temperature."""
        return self.validation is not None
