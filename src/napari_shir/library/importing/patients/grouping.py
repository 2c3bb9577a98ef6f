"""Group cases into patients by the names of their slides and of the folders above them."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from napari_shir.library.importing.entries import CaseEntry
from napari_shir.library.importing.patients import names
from napari_shir.library.importing.patients.names import PatientBasis, PatientHint, name_hint
from napari_shir.library.labels.names import label_key

_CASES_NAMED = 12
_RANKS = {basis: rank for rank, basis in enumerate(PatientBasis)}
Parts = tuple[str, ...]  # of a slide's path, its own name last

# A folder with more than this is a collection, unless its name says that it is a patient's.
_MOST_SLIDES = 60
_MOST_ACCESSIONS = 4
_SORTING_WORDS = re.compile(
    r"""(batch(es)?|(re)?scan(ned|ner)?|slide|image|img|picture|photo|wsi|file|data|(data|sub)?set
    |part|run|lot|box|tray|rack|group|round|series|cohort|study|project|site|cent(re|er)|lab|disk
    |hospital|clinic|folder|dir|archive|backup|copy|export(ed)?|import(ed)?|upload|download|raw
    |original|converted|processed|final|new|old|more|extra|other|misc|all|unsorted|done|te?mp
    |train(ing)?|test(ing)?|val(id|idation)?|holdout|fold|split|internal|external|sample|example
    |tile|patch(es)?|field|region|roi|crop|level|block|section|stain(ed)?|he|h.e|ihc|pas|ki.?67
    |her.?2|c[dk]\d+|frozen|ffpe|biops(y|ies)|resection|grade|stage|low|high|mag|version|v(?=\d)
    |\d+x|x(?=\d)|svs|ndpi|mrxs|tiff?|png|jpe?g|dicom|zarr|aperio|hamamatsu|leica|philips|ventana
    |tcga|year|month|week|day|q(?=[1-4]\b)|jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?
    |july?|aug(ust)?|sep(t|tember)?|oct(ober)?|nov(ember)?|dec(ember)?|cases|patients
    |benign|malignant|normal|tumou?r|cancer|positive|negative|colon|rectum|stomach|o?esophagus
    |duodenum|liver|pancreas|breast|lung|prostate|kidney|bladder|skin|brain|thyroid|lymph)
    s?(?![a-z])""",
    re.VERBOSE,
)
_PATIENT_WORD = re.compile(r"(?<![a-z])(patient|pat|pt|p|subject|subj|case|mrn|id)[\W_]*[a-z]?\d")
# Such a folder holds parts of one specimen.
_SPECIMEN = re.compile(r"(?:slide|sample|specimen|biopsy|block)[\W_]*(\d+)", re.IGNORECASE)
_YEAR, _TWO = r"(19[5-9]\d|20[0-4]\d)", r"[0-3]?\d"
_DATE = re.compile(
    rf"""{_YEAR} ( [01]\d([0-3]\d)? | ([-_.\ ]({_TWO}|{_YEAR}))* ) (?![a-z\d]|[-_]\d{{3}})
    | {_TWO} ([-_.]{_TWO})? [-_.]{_YEAR}$ | {_TWO} ([-_.]{_TWO}){{2}}$""",
    re.VERBOSE,
)


@dataclass(frozen=True)
class PatientGroup:
    """Cases that an import infers to be of one patient."""

    patient_id: str
    basis: PatientBasis
    case_ids: tuple[str, ...]

    def __str__(self) -> str:
        more = len(self.case_ids) - _CASES_NAMED
        named = ", ".join(self.case_ids[:_CASES_NAMED]) + (f" and {more:,} more" * (more > 0))
        return f"patient {self.patient_id} ({self.basis}): {named}"


def infer_patients(entries: Sequence[CaseEntry], paths: Sequence[Parts], labels: set[str]) -> None:
    """Give a patient to each entry that states none, if its slide's path suggests one.

    Slides that share any hint are of one patient, and take the id that a row states for one of
    them. `labels` holds the labels' keys.
    """
    hints = [
        # A patient's folder may be named by a barcode or an accession number too.
        list(filter(None, (name_hint(parts[-1]), folder, folder and name_hint(folder.patient_id))))
        for parts, folder in zip(paths, _folder_hints(paths, labels), strict=True)
    ]
    linked = _DisjointSets()
    for own in hints:
        for hint in own[1:]:
            linked.join(own[0].key, hint.key)
    best: dict[str, PatientHint] = {}
    stated: dict[str, str] = {}
    for entry, own in zip(entries, hints, strict=True):
        for hint in own:
            group = linked.root(hint.key)
            best[group] = min(best.get(group, hint), hint, key=lambda each: _RANKS[each.basis])
            if entry.patient_id:
                stated.setdefault(group, entry.patient_id)
    for entry, own in zip(entries, hints, strict=True):
        if own and not entry.patient_id:
            group = linked.root(own[0].key)
            entry.patient_id = stated.get(group, best[group].patient_id)
            entry.patient_basis = best[group].basis


class _DisjointSets:
    """Groups keys into sets that can be joined (union-find)."""

    def __init__(self) -> None:
        self._parents: dict[str, str] = {}

    def root(self, key: str) -> str:
        while (parent := self._parents.get(key, key)) != key:
            self._parents[key] = key = self._parents.get(parent, parent)
        return key

    def join(self, one: str, other: str) -> None:
        self._parents[self.root(other)] = self.root(one)


def _folder_hints(paths: Sequence[Parts], labels: set[str]) -> list[PatientHint | None]:
    """Infer each slide's patient from its subfolder, where there is one.

    Beneath a label's folder, any name can be a patient's. Elsewhere the name must look like an id.
    """
    patient_folder = cache(_FolderTree(paths, labels).patient_folder)
    chosen = [patient_folder(parts[:-1]) for parts in paths]
    restarts = _count_from_one({folder for folder in chosen if folder})

    def hint(folder: Parts) -> PatientHint:
        name = "/".join(folder) if restarts and _number(folder[-1]) is not None else folder[-1]
        return PatientHint(f"/{label_key(name)}", name, PatientBasis.SUBFOLDER)

    return [hint(folder) if folder else None for folder in chosen]


class _FolderTree:
    """Tells a patient's subfolder from one that only sorts slides, such as `2024` or `batch1`."""

    def __init__(self, paths: Sequence[Parts], labels: set[str]) -> None:
        self._labels, self._total = labels, len(paths)
        self._slides: Counter[Parts] = Counter()
        self._hints: defaultdict[Parts, dict[str, PatientBasis]] = defaultdict(dict)
        for parts in paths:
            hint = name_hint(parts[-1]) if len(parts) > 1 else None
            for depth in range(1, len(parts)):
                self._slides[parts[:depth]] += 1
                if hint:
                    self._hints[parts[:depth]][hint.key] = hint.basis
        # Among patients 2317 and 3005, the folder 2024 is a patient too.
        self._id_lengths = {
            (len(folder), len(folder[-1]))
            for folder in self._slides
            if folder[-1].isdecimal() and not _DATE.match(folder[-1])
        }

    def patient_folder(self, above: Parts) -> Parts | None:
        """Find the patient's folder among the folders above a slide."""
        named: list[Parts] = []
        is_beneath_label = False
        for depth, name in enumerate(map(label_key, above), 1):
            folder = above[:depth]
            if name in self._labels:
                is_beneath_label = True
            elif not self._could_be_patients(folder, name):
                continue
            elif _PATIENT_WORD.search(name) or name_hint(name):
                return folder
            elif not is_beneath_label and self._slides[folder] == self._total:
                continue  # it holds every slide, so it tells no patient from another
            elif re.search(r"\d{3}", name) and not (named and _SPECIMEN.fullmatch(name)):
                return folder
            elif is_beneath_label:
                named.append(folder)
        return named[0] if named else None

    def _could_be_patients(self, folder: Parts, name: str) -> bool:
        bases = Counter(self._hints[folder].values())
        if bases[PatientBasis.BARCODE] > 1 or bases[PatientBasis.FILE_NAME] > 1:
            return False
        if re.match(names.STAGE, folder[-1]):
            return False
        if (_PATIENT_WORD.match(name) or name_hint(name)) and not re.fullmatch(
            names.IMMUNOSTAIN, name
        ):
            return True
        if self._slides[folder] > _MOST_SLIDES or bases[PatientBasis.ACCESSION] > _MOST_ACCESSIONS:
            return False
        if _DATE.match(name):
            return name.isdecimal() and (len(folder), len(name)) in self._id_lengths
        words = (word.start() for word in re.finditer(r"(?<![a-z])[a-z]|(?<!\d)\d+x", name))
        is_sorting = any(_SORTING_WORDS.match(name, start) for start in words)
        return not is_sorting or bool(_PATIENT_WORD.search(name) or _SPECIMEN.fullmatch(name))


def _number(name: str) -> int | None:
    """Return the number of a folder that is only numbered or lettered."""
    if name.isdecimal():
        return int(name)
    if specimen := _SPECIMEN.fullmatch(name):
        return int(specimen[1])
    return ord(name.lower()) - ord("a") + 1 if re.fullmatch("[A-Za-z]", name) else None


def _count_from_one(folders: set[Parts]) -> bool:
    """Tell whether each label numbers its patients afresh, so that Polyp/1 is not Carcinoma/1."""
    numbers = defaultdict(set)
    for folder in folders:
        if (number := _number(folder[-1])) is not None:
            numbers[folder[:-1]].add(number)
    return all(min(own) <= 1 for own in numbers.values())
