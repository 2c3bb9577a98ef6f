"""Take what identifies people out of an export."""

import hmac
from datetime import UTC, datetime
from typing import TypeVar

from pydantic import BaseModel

from napari_shir.exchange.document import Document, ExportedPath
from napari_shir.library import Library, patient_key
from napari_shir.paths import Origin

EPOCH = datetime(2000, 1, 1, tzinfo=UTC)
_DIGITS = 12

Part = TypeVar("Part", bound=BaseModel)


class Pseudonyms:
    """Makes pseudonyms that are stable for one library, and unguessable without its catalogue."""

    def __init__(self, library: Library) -> None:
        self._key = library.catalogue.secret()

    def of(self, kind: str, identifier: str) -> str:
        """Return the pseudonym of an identifier of some kind, such as "case". Empty stays empty."""
        digest = hmac.digest(self._key, f"{kind}:{identifier}".encode(), "sha256")
        return f"{kind}-{digest.hex()[:_DIGITS]}" if identifier else ""


def pseudonym_table(library: Library) -> list[tuple[str, str]]:
    """List each of a library's pseudonyms with what it stands for."""
    names, cases = Pseudonyms(library), library.cases()
    readers = {p.reader for p in library.paths.all() if p.origin is not Origin.PROPOSED}
    return [
        *((names.of("case", case.case_id), case.case_id) for case in cases),
        *{names.of("patient", c.patient_key): c.patient_id for c in cases}.items(),
        *((names.of("slide", slide.fingerprint), str(slide.path)) for slide in library.slides()),
        *((names.of("reader", reader), reader) for reader in sorted(filter(None, readers))),
    ]


def with_pseudonyms(document: Document, names: Pseudonyms) -> Document:
    """Replace an export's identifiers by pseudonyms, and start each path at `EPOCH`."""
    cases = [
        _with(
            case,
            case_id=names.of("case", case.case_id),
            patient_id=names.of("patient", patient_key(case.patient_id)),
        )
        for case in document.cases
    ]
    slides = [
        _with(
            slide,
            name=names.of("slide", slide.fingerprint),
            case_id=slide.case_id and names.of("case", slide.case_id),
            location=None,
        )
        for slide in document.slides
    ]
    paths = [_masked_path(path, names) for path in document.paths]
    return _with(document, pseudonymised=True, cases=cases, slides=slides, paths=paths)


def without_free_text(document: Document) -> Document:
    """Remove an export's notes, outlines' names and table columns."""
    return _with(
        document,
        cases=[_with(case, columns={}) for case in document.cases],
        slides=[
            _with(s, outlines=[_with(o, name="") for o in s.outlines]) for s in document.slides
        ],
        paths=[_with(p, views=[_with(view, note="") for view in p.views]) for p in document.paths],
    )


def _masked_path(path: ExportedPath, names: Pseudonyms) -> ExportedPath:
    start = path.started_at or EPOCH

    def moved(time: datetime | None) -> datetime | None:
        return EPOCH + (time - start) if time else None

    showings = [
        _with(
            showing,
            at=moved(showing.at),
            model=showing.model and names.of("model", showing.model),  # its name has a date
            matches=[_with(m, case_id=names.of("case", m.case_id)) for m in showing.matches],
        )
        for showing in path.showings
    ]
    return _with(
        path,
        reader=names.of("reader", path.reader),
        finished_at=moved(path.finished_at),
        amended_at=moved(path.amended_at),
        views=[_with(view, seen_at=moved(view.seen_at)) for view in path.views],
        camera=[_with(sample, at=moved(sample.at)) for sample in path.camera],
        showings=showings,
        verdicts=[_with(v, case_id=names.of("case", v.case_id)) for v in path.verdicts],
    )


def _with(part: Part, **changes: object) -> Part:
    return part.model_copy(update=changes)
