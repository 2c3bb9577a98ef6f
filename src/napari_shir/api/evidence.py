"""A fine map of the evidence for one label."""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from napari_shir.paths import View

# A list of every fault in a long request would take gigabytes.
Views = Annotated[tuple[View, ...], Field(fail_fast=True)]


class EvidenceRequest(BaseModel, frozen=True, extra="forbid"):
    slide_id: int
    label: str
    views: Views | None = None
    most_tiles: int | None = None


class EvidenceMap(BaseModel, frozen=True, ser_json_bytes="base64", val_json_bytes="base64"):
    """A raster that spans the whole slide, whatever part of it was asked for."""

    label: str
    rows: int
    columns: int
    levels: bytes  # row by row; 0 is glass or not mapped, and 1 to 255 is rising evidence
    done: int  # tiles; when it is less than `total`, the same request takes the map further
    total: int
    notes: list[str] = []

    @property
    def values(self) -> NDArray[np.float32]:
        """rows × columns, from 0 to 1."""
        levels = np.frombuffer(self.levels, np.uint8).reshape(self.rows, self.columns)
        return np.divide(levels, 255, dtype=np.float32)
