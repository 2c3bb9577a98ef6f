"""The protocol that Engine meets, its request and result types, and the HTTP client."""

from napari_shir.api.client import Client
from napari_shir.api.managed import ManagedServer
from napari_shir.api.types import (
    Diagnosis,
    EvidenceMap,
    Match,
    Recommendation,
    Recommender,
    SimilarRegions,
    Status,
)
from napari_shir.options import Blinding, SearchOptions

__all__ = [
    "Blinding",
    "Client",
    "Diagnosis",
    "EvidenceMap",
    "ManagedServer",
    "Match",
    "Recommendation",
    "Recommender",
    "SearchOptions",
    "SimilarRegions",
    "Status",
]
