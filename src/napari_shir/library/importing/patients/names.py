"""Read what the name of a slide's file or folder says about its patient."""

import re
from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple


class PatientBasis(StrEnum):
    """How a patient was inferred. Where several apply, the first gives the patient's id."""

    BARCODE = "TCGA barcode"
    SUBFOLDER = "subfolder"
    FILE_NAME = "file name"
    ACCESSION = "accession number"
    RESCAN = "new image at an old path"


class PatientHint(NamedTuple):
    """A patient that a name suggests. Slides with the same `key` are of one patient."""

    key: str
    patient_id: str
    basis: PatientBasis


def _pattern(text: str) -> re.Pattern[str]:
    return re.compile(text, re.IGNORECASE | re.VERBOSE)


_START, _GAP, _YEAR = r"(?<![a-z0-9])", r"[-_\ .]", r"(?P<year>(?:19|20)\d\d|\d\d)"
# What cameras, scanners and people put before a counter or a date.
_NO_PREFIX = (
    "img|im|dsc[fn]?|pxl|pic|scan|wsi|he|ihc|tma|roi|tile|set|run|box|test|file|fig|v|um|px"
    "|mag|size"
)
_PREFIX = rf"(?!(?:{_NO_PREFIX})(?![a-z]))(?P<prefix>[a-z]{{1,4}})"
_BLOCK = rf"(?={_GAP}*(?:\d\d?{_GAP}?)?(?:[a-z]{_GAP}?\d{{0,2}}|he)(?![a-z0-9]))"
_SERIAL = r"(?P<serial>\d{3,8})(?!\d)"
STAGE = r"(?-i:y?pT)[0-4](?!\d)"  # pT3 is not patient 3
IMMUNOSTAIN = r"(?:ki67|c[dk]\d{1,3}|p(?:16|40|53|57|63))"
# Many patients' slides share these. At a name's start or before four digits, P16 is an accession.
_DESCRIPTION = _pattern(
    rf"""{_START} (?: {STAGE} | (?:\d\d?|[1-6]00|1000)x (?![a-z0-9])
    | (?!^) (?:{IMMUNOSTAIN}|[xyz]\d+) (?![a-z0-9]|{_GAP}\d{{4}}) )"""
)
_BARCODE = _pattern(rf"{_START}TCGA[-_.]([a-z0-9]{{2}})[-_.]([a-z0-9]{{4}})(?![a-z0-9])")
_NUMBERED_PATIENT = _pattern(rf"{_START}(?:patient|pat|pt|subject|subj){_GAP}?(\d+)")
_ACCESSIONS = tuple(
    _pattern(text)
    for text in (
        rf"{_START}{_PREFIX}{_GAP}?{_YEAR}{_GAP}{_SERIAL}",  # S24-1234, SP-2024-01234
        rf"{_START}{_YEAR}{_GAP}?(?![xy](?![a-z])){_PREFIX}{_GAP}?{_SERIAL}",  # 24S1234, 24-SP-1234
        rf"{_START}{_PREFIX}{_GAP}?{_SERIAL}{_GAP}{_YEAR}(?!\d)",  # H1234-24
        # The rest could be any numbers, so a block must follow.
        rf"{_START}{_PREFIX}{_YEAR}-(?P<serial>\d\d?)(?!-\d){_BLOCK}",  # S24-12-A1
        rf"{_START}{_PREFIX}{_GAP}?(?!20\d\d[01]\d[0-3]\d\D)(?P<year>\d\d)(?=\d{{4}}){_SERIAL}{_BLOCK}",
        rf"^(?P<prefix>)(?!20\d\d.[01]\d[0-3]\d\D){_YEAR}{_GAP}(?=\d{{4}}){_SERIAL}{_BLOCK}",
        rf"^(?P<prefix>)(?!(?:19|20)\d\d\D)(?=\d{{4}}){_SERIAL}{_GAP}{_YEAR}{_BLOCK}",  # 1234-24 A
    )
)


def name_hint(name: str) -> PatientHint | None:
    """Find the TCGA barcode, numbered patient or accession number in one name."""
    if found := _BARCODE.search(name):
        barcode = "TCGA-{}-{}".format(*found.groups()).upper()
        return PatientHint(barcode, barcode, PatientBasis.BARCODE)
    name = _DESCRIPTION.sub("/", name)
    if found := _NUMBERED_PATIENT.search(name):
        return PatientHint(f"patient {int(found[1])}", found[0], PatientBasis.FILE_NAME)
    for pattern in _ACCESSIONS:
        if found := pattern.search(name):
            key = f"{found['prefix'].upper()}{found['year'][-2:]}-{int(found['serial'])}"
            return PatientHint(key, re.sub(_GAP, "-", found[0]).upper(), PatientBasis.ACCESSION)
    return None


def patients_in_names(names: Iterable[str]) -> set[str]:
    """Return the patient ids that an import would give files with these names."""
    return {hint.patient_id for hint in map(name_hint, names) if hint}
