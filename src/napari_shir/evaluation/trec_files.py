"""Runs and judgements in TREC's text formats, so that trec_eval can check the figures."""

from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

from napari_shir.evaluation.query_results import is_relevant
from napari_shir.library import Case
from napari_shir.search.ranking import Hit

QRELS = "qrels.txt"


def append_run(folder: Path, method: str, query: Case, hits: Sequence[Hit]) -> None:
    """The score counts down from the top: trec_eval would order equal scores by their ids."""
    with (folder / f"{method}.run").open("a", encoding="ascii") as file:
        file.writelines(
            f"{_token(query)} Q0 {_token(hit.case)} {rank} {len(hits) - rank + 1} {method}\n"
            for rank, hit in enumerate(hits, 1)
        )


def append_judgements(folder: Path, query: Case, candidates: Sequence[Case]) -> None:
    with (folder / QRELS).open("a", encoding="ascii") as file:
        file.writelines(
            f"{_token(query)} 0 {_token(case)} {is_relevant(query, case):d}\n"
            for case in candidates
        )


def _token(case: Case) -> str:
    return quote(case.case_id, safe="")  # fields are divided by spaces
