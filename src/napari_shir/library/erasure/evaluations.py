"""What a library's evaluations say of single cases. Their figures stay as they were measured."""

import html
import re
from collections.abc import Collection
from pathlib import Path
from urllib.parse import unquote

from napari_shir.atomic import staged
from napari_shir.library.catalogue.database import Catalogue

_CASE_LIST = "cases.txt"  # kept, because TREC files grow with the square of the number of cases
_EXAMPLE = re.compile(r'<p><b>[^<]*</b> is [^<]*</p>\n<div class="strip">.*?\n</div>\n', re.DOTALL)
_NAME = re.compile(r'<b>([^<]*)</b>|<span class="quiet">([^<]*)</span>')


def erase_evaluations(catalogue: Catalogue, folder: Path, reduced_cases: Collection[str]) -> None:
    """Drop removed cases' lines of the TREC files, and the report's examples that show them."""
    results = [file.parent for file in folder.glob("[!.]*/results.json")]
    if not (results := [own for own in results if not own.is_symlink()]):
        return
    with catalogue.read() as db:
        listed = {case_id for (case_id,) in db.execute("SELECT id FROM cases")}
    whole = listed.difference(reduced_cases)  # a picture of any other may be of what was removed
    for own in results:
        _erase_rankings(own, listed)
        _erase_examples(own / "report.html", whole)


def _erase_rankings(folder: Path, listed: set[str]) -> None:
    files, case_list = [*folder.rglob("qrels.txt"), *folder.rglob("*.run")], folder / _CASE_LIST
    named = set(case_list.read_bytes().split()) if case_list.exists() else _named_in(files)
    removed = {token for token in named if unquote(token) not in listed}
    for file in files if removed else ():
        # Staged beside the evaluations, where a leftover is looked for.
        with (
            staged(file, staging_in=folder.parent) as copy,
            file.open("rb") as lines,
            copy.open("wb") as kept,
        ):
            kept.writelines(line for line in lines if removed.isdisjoint(_cases_of(line)))
    if removed or not case_list.exists():
        with staged(case_list, staging_in=folder.parent) as copy:
            copy.write_bytes(b"".join(token + b"\n" for token in sorted(named - removed)))


def _named_in(files: list[Path]) -> set[bytes]:
    named: set[bytes] = set()
    for file in files:
        with file.open("rb") as lines:
            named.update(token for line in lines for token in _cases_of(line))
    return named


def _cases_of(line: bytes) -> list[bytes]:
    """The query and the candidate, which are the first and third field in either format."""
    return line.split()[:3:2]


def _erase_examples(file: Path, whole: set[str]) -> None:
    def unless_removed(example: re.Match[str]) -> str:
        names = {html.unescape(query or match) for query, match in _NAME.findall(example[0])}
        return example[0] if names <= whole else ""

    page = file.read_text("utf-8", "replace") if file.exists() else ""
    if (kept := _EXAMPLE.sub(unless_removed, page)) != page:
        with staged(file, staging_in=file.parents[1]) as copy:
            copy.write_text(kept, "utf-8")
