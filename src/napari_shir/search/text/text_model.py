"""What a library's labels teach about its reports: a linear model of terms and categories."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
from pydantic import BaseModel
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file
from scipy import sparse
from scipy.special import softmax

from napari_shir.atomic import staged
from napari_shir.errors import ModelError
from napari_shir.library import Library
from napari_shir.library.models.files import (
    FORMAT_VERSIONS,
    TEXT_CARD,
    TEXT_WEIGHTS,
    read_card,
    require_unaltered,
)
from napari_shir.reports.analysis import Analysis
from napari_shir.search.fusion import EVEN_TEXT_WEIGHT, PAPER_TEXT_WEIGHT
from napari_shir.search.present_labels import summed_shares
from napari_shir.search.ranking import Vectors
from napari_shir.search.text.vocabulary import Vocabulary
from napari_shir.system.permissions import require_readable


class TextCard(BaseModel, frozen=True):
    """The settings of a text model, which are stored as JSON beside its weights."""

    format_version: int = FORMAT_VERSIONS[TEXT_CARD]
    labels: tuple[str, ...]
    label_revision: int = 0  # the library's, when they were read; later renamings apply to them
    findings: dict[str, float]  # the size of each "category=value" feature
    temperature: float
    is_calibrated: bool = False  # whether cross-validation set the temperature
    is_balanced: bool = False  # whether fusion allows for its having weighed every label alike
    score_text_weight: float = EVEN_TEXT_WEIGHT
    rank_text_weight: float = PAPER_TEXT_WEIGHT


def text_features(
    vocabulary: Vocabulary, findings: dict[str, float], reports: Sequence[Analysis]
) -> sparse.csr_array:
    """Make the model's input: each report's tf-idf vector, and the findings that it states."""
    stated = [{f"{key}={value}" for key, value in r.categories.items()} for r in reports]
    dense = [[size * (name in own) for name, size in findings.items()] for own in stated]
    columns = sparse.csr_array(np.array(dense, np.float32).reshape(len(reports), len(findings)))
    return sparse.hstack([vocabulary.vectors(reports), columns], format="csr")


@dataclass(frozen=True)
class TextModel:
    """A trained linear classifier from a report to the labels' shares."""

    name: str
    card: TextCard
    vocabulary: Vocabulary
    weight: Vectors  # features × labels
    bias: Vectors

    def logits(self, reports: Sequence[Analysis]) -> Vectors:
        """Compute the uncalibrated scores: reports × labels."""
        return text_features(self.vocabulary, self.card.findings, reports) @ self.weight + self.bias

    def shares(self, report: Analysis) -> dict[str, float] | None:
        """Give a report's differential. None for a few words: it has learned from whole reports."""
        if not report.is_whole_report:
            return None
        shares = softmax(self.logits([report])[0] / self.card.temperature)
        return summed_shares(self.card.labels, shares.tolist())

    def under_present_names(self, library: Library) -> "TextModel":
        """Return the model with its labels under the names that they have now."""
        labels = library.label_list.renamed(self.card.labels, self.card.label_revision)
        return replace(self, card=self.card.model_copy(update={"labels": labels}))

    def save(self, models_folder: Path) -> None:
        """Write the model to a folder of its own name, all at once."""
        arrays = asdict(self.vocabulary) | {"weight": self.weight, "bias": self.bias}
        arrays = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
        with staged(models_folder / self.name) as folder:
            folder.mkdir()
            save_file(arrays, folder / TEXT_WEIGHTS)
            (folder / TEXT_CARD).write_text(self.card.model_dump_json(indent=2), "utf-8")

    @classmethod
    def load(cls, folder: Path) -> "TextModel":
        """Read a model's folder. Raises `ModelError` if it is missing or damaged."""
        require_readable(folder)
        try:
            card = TextCard.model_validate(read_card(folder / TEXT_CARD))
            require_unaltered(folder)
            arrays = load_file(folder / TEXT_WEIGHTS)
            vocabulary = Vocabulary(arrays["terms"], arrays["idf"])
            return cls(folder.name, card, vocabulary, arrays["weight"], arrays["bias"])
        except (OSError, KeyError, TypeError, ValueError, SafetensorError) as error:
            raise ModelError(
                f"The model in {folder} is missing or damaged. Restore it, or train again."
            ) from error


def text_weight_for(fusion: str, model: TextModel | None) -> float:
    """Return how much the text counts in one of the `FUSIONS`: as validated, or else as usual."""
    if fusion == "ranks":
        return model.card.rank_text_weight if model else PAPER_TEXT_WEIGHT
    return model.card.score_text_weight if model else EVEN_TEXT_WEIGHT
