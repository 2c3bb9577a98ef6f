"""What the viewer and scripts need to talk to the engine, without loading torch.

Start with `types`, which has the requests, the results and the `Recommender` protocol. `client`
meets that protocol over HTTP, and `managed` adds starting the server, which both find through
`discovery`. `training` and `check_report` are the results of `shir train` and `shir check`.
"""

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
    TellingPlace,
    TellingPlaces,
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
    "TellingPlace",
    "TellingPlaces",
]
