"""A model's `model.json`: everything about it but its weights, and nothing about any one case."""

from datetime import datetime
from typing import Any

from pydantic import BaseModel

from napari_shir.library.model_files import FORMAT_VERSION
from napari_shir.model.dranet import Architecture


class Blend(BaseModel, frozen=True):
    # How much each part of the path vector counts in a case's score. These three sum to 1.
    diagnosis: float = 0.88
    code: float = 0.01
    appearance: float = 0.11
    is_binary: bool = False  # the code counts by its signs, so it ranks by Hamming distance
    region_diagnosis: float = 0.2  # in a region's score; the rest is appearance
    dranet_vote: float = 0.15  # in the diagnosis and the attention; the read-outs share the rest


class Tuned(BaseModel, frozen=True):
    """What the encoder was fine-tuned on."""

    labels: tuple[str, ...]
    archive_cases: int


class Validation(BaseModel, frozen=True):
    """How a trial model, fitted without some patients, ranked the rest of the archive for them."""

    metrics: dict[str, float]


class ModelCard(BaseModel, frozen=True):
    format_version: int = FORMAT_VERSION
    created: datetime
    scale: float
    scale_was_chosen: bool  # by the user or by a probe; later models then keep it
    evidence_scale: float
    labels: tuple[str, ...]
    label_revision: int = 0  # the library's, when they were read; later renamings apply to them
    architecture: Architecture
    blend: Blend
    temperature: float = 1.0
    recipe: dict[str, Any]  # a record of the settings; nothing reads it back
    tuned: Tuned | None = None
    validation: Validation | None = None  # None in an archive too small to hold patients out

    @property
    def is_calibrated(self) -> bool:
        """Whether held-out patients set the temperature."""
        return self.validation is not None
