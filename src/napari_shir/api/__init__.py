"""What the viewer and scripts need to talk to the engine, without loading torch.

Start with `types`, which has the requests, the results and the `Recommender` protocol. `client`
meets that protocol over HTTP, and `managed` adds starting the server, which both find through
`discovery`. `commands` is how the command line asks a running server, and `printout` is what it
prints. `training` and `check_report` are the results of `shir train` and `shir check`.
"""

from typing import TYPE_CHECKING

from napari_shir.lazy_names import lazy_names

if TYPE_CHECKING:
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
else:  # a command that asks the server needs neither NumPy nor httpx
    __getattr__ = lazy_names(
        __name__,
        {
            ".types": [
                "Diagnosis",
                "EvidenceMap",
                "Match",
                "Recommendation",
                "Recommender",
                "SimilarRegions",
                "Status",
                "TellingPlace",
                "TellingPlaces",
            ],
            "napari_shir.options": ["Blinding", "SearchOptions"],
            ".client": ["Client"],
            ".managed": ["ManagedServer"],
        },
    )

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
