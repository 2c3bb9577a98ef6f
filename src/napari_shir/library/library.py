"""Open the folder that holds one archive, and look up its slides and cases."""

import json
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from napari_shir.errors import LibraryError, SlideError
from napari_shir.library.cache import copy_cache
from napari_shir.library.cases.edits import edit_case
from napari_shir.library.cases.sets import CaseSets
from napari_shir.library.catalogue import slide_rows
from napari_shir.library.catalogue.case_rows import require_case, select_cases
from napari_shir.library.catalogue.database import CATALOGUE_NAME, Catalogue, mark_archive_changed
from napari_shir.library.erasure.counts import count_removals
from napari_shir.library.erasure.schedule import erase_if_idle
from napari_shir.library.history.store import HistoryStore
from napari_shir.library.journal import JournalStore
from napari_shir.library.labels.label_list import LabelList
from napari_shir.library.models.migration import migrate_models
from napari_shir.library.outlines import OutlineStore
from napari_shir.library.paths import PathStore
from napari_shir.library.records import DEFAULT_STAIN, OTHER_STAIN, Case, SlideRecord, checked_stain
from napari_shir.library.reports import ReportStore
from napari_shir.library.slide_edits import edit_slide
from napari_shir.library.slide_upgrade import upgrade_slide, upgrade_some_slides
from napari_shir.slides import FeatureKind, SlideFile, describe_slide
from napari_shir.slides.features.describing import describe_features, features_at_scale
from napari_shir.slides.features.formats import is_feature_file
from napari_shir.slides.scale import check_mpp
from napari_shir.system.path_length import LIBRARY_PATH_CHARACTERS, why_too_long
from napari_shir.system.permissions import may_write, require_readable

STATE_COLUMNS = f"""archive_revision, active_model, active_text_model, encoder,
    ({slide_rows.FEATURE_KIND})"""


@dataclass(frozen=True)
class LibraryState:
    """The values that change whenever recommendations could."""

    archive_revision: int
    active_model: str | None
    active_text_model: str | None
    encoder: str | None = None  # the one that was chosen; None for the default
    features: FeatureKind | None = None  # if the slides' features were made elsewhere

    @classmethod
    def of(cls, row: Sequence[Any]) -> "LibraryState":
        """Make it from the values of `STATE_COLUMNS`."""
        revision, model, text_model, encoder, kind = row
        features = FeatureKind(*json.loads(kind)) if kind else None
        return cls(revision, model, text_model, encoder, features)


class Library:
    """One archive of cases, slides, paths and models, in a folder. Any thread may use it.

    Args:
        root: The library's folder.
        create: Whether to make a library there if there is none.
        read_only: Whether to leave a library of an older format unmigrated on disk. A folder that
            cannot be written to is always opened this way.

    Attributes:
        root: The folder, as an absolute path.
        paths: The browsing paths.
        journal: Each path's camera log, showings and verdicts.
        outlines: The outlines that were drawn on slides.
        reports: The cases' reports and their categories.
        label_list: The diagnoses that the library offers.
        sets: The named sets of cases.
        history: The imports and edits, which can be undone.

    Raises:
        LibraryError: There is no library and none may or can be made, or the library is damaged or
            was written by a newer version.
    """

    def __init__(
        self, root: str | os.PathLike[str], create: bool = True, read_only: bool = False
    ) -> None:
        self.root = Path(root).resolve()
        if why := why_too_long(self.root, LIBRARY_PATH_CHARACTERS):
            raise LibraryError(why)
        require_readable(self.root / CATALOGUE_NAME)
        if not self.exists(self.root):
            if not create:
                raise LibraryError(f"{root} is not a library. Make one with `shir import`.")
            try:
                self.root.mkdir(parents=True, exist_ok=True)
                (self.root / CATALOGUE_NAME).touch()
            except OSError as error:
                raise LibraryError(f"Cannot make a library at {root}: {error.strerror}.") from error
        file = self.root / CATALOGUE_NAME
        self.models_folder = self.root / "models"
        self.features_folder = self.root / "features"
        # SQLite would take an empty file for a new library.
        if not file.stat().st_size and any(self.root.glob("features/*-v[0-9]*")):
            raise LibraryError(f"{file} is damaged (it is empty). Restore it from a backup.")
        self.is_read_only = read_only or not may_write(file)
        self.catalogue = Catalogue(file, self.is_read_only)
        self.paths = PathStore(self.catalogue)
        self.journal = JournalStore(self.catalogue)
        self.outlines = OutlineStore(self.catalogue)
        self.sets = CaseSets(self.catalogue)
        self.history = HistoryStore(self)
        self.label_list = LabelList(self.catalogue)
        self.reports = ReportStore(self.catalogue, self.root / "rules")
        if not self.is_read_only:
            migrate_models(self.root, self.catalogue, self.reports)
            with suppress(LibraryError):  # `shir check` must be able to open a damaged catalogue
                upgrade_some_slides(self.catalogue)
        erase_if_idle(self)

    @cached_property
    def cache_folder(self) -> Path:
        """The folder for files that can be rebuilt. A read-only library's is the user's own."""
        if self.is_read_only:
            return copy_cache(self.root / "cache", count_removals(self.catalogue).finished)
        return self.root / "cache"

    def require_writable(self, refused: str) -> None:
        """Raise if the library is read-only. `refused` completes "…is read-only, so"."""
        if self.is_read_only:
            raise LibraryError(
                f"{self.root} is read-only, so {refused}. Ask for permission to write to it, or "
                "work on a copy."
            )

    @staticmethod
    def exists(root: Path) -> bool:
        """Tell whether this folder holds a library."""
        return (root / CATALOGUE_NAME).is_file()

    def add_slide(self, path: str | os.PathLike[str], mpp: float | None = None) -> SlideRecord:
        """Register a slide, so that views can use its id. It need not belong to a case.

        Its stain is detected from its image, unless a table has stated it. A slide that the library
        already has keeps its id.

        Args:
            path: The slide's file or, in a library of features, a file of features.
            mpp: Its scale in µm/px, to override the one in the file.

        Returns:
            The slide as the library now lists it.

        Raises:
            SlideError: The file cannot be opened, has no believable scale, or has features of
                another kind than the library's.
            LibraryError: The slide is new and the library is read-only.
        """
        file = self._describe(Path(path), mpp)
        known = self.find_slide(file.fingerprint)
        if self.is_read_only and known:
            return known
        self.require_writable("it cannot take in a new slide")
        stain = known.stain if known else DEFAULT_STAIN
        with suppress(SlideError):  # the sound parts of a damaged slide can still be read
            stain = checked_stain(stain, file)
        with self.catalogue.write() as db:
            slide_id = slide_rows.save_slide(db, file).id
            if stain == OTHER_STAIN:
                slide_rows.mark_other_stain(db, slide_id)
        upgrade_slide(self.catalogue, slide_id)
        return self.slide(slide_id)

    def correct_slide(
        self, slide_id: int, mpp: float | None = None, stain: str | None = None, reader: str = ""
    ) -> SlideRecord:
        """Correct a slide's scale, its stain or both. The history can undo this.

        Its views keep their places, and their magnifications follow the scale.

        Args:
            slide_id: The slide's `id`.
            mpp: Its scale in µm/px. By default, that stays as it is.
            stain: The name of its stain, which stands whatever the image looks like. By default,
                that stays as it is.
            reader: Who corrects it, for the history.

        Returns:
            The slide as the library now lists it.

        Raises:
            SlideError: The scale is not a microscope's, the stain has no name, or the slide's file
                cannot be read.
            LibraryError: The library has no such slide, or is read-only.
        """
        self.require_writable("its slides cannot be corrected")
        return edit_slide(self.catalogue, slide_id, mpp, stain, reader)

    def list_slide(self, path: Path) -> SlideRecord:
        """Give a slide its id at once. Its stain is not checked until `add_slide` or a query."""
        file = self._describe(path, None)
        if known := self.find_slide(file.fingerprint):
            return known
        self.require_writable("it cannot take in a new slide")
        with self.catalogue.write() as db:
            return slide_rows.save_slide(db, file)

    def _describe(self, path: Path, mpp: float | None) -> SlideFile:
        """Describe a slide with the features that it has here, or the slide of a file of them."""
        if not is_feature_file(path):
            file = describe_slide(path, mpp, self.slides_with_sample)
            known = self.find_slide(file.fingerprint)
            file = replace(file, features=known.features) if known else file
            return replace(file, features=features_at_scale(file))
        file = describe_features(path, mpp=mpp and check_mpp(mpp))
        assert file.features
        own, kind = file.features, self.state().features
        if known := self.slide_with_features(own.fingerprint):
            assert known.features
            moved = replace(known.features, path=own.path)
            place = known.path if known.has_image else own.path
            file = replace(known, path=place, mpp=mpp or known.mpp, features=moved)
            return replace(file, features=features_at_scale(file))
        if not (kind and own.kind.agrees_with(kind)):
            used = f"those of {kind.title}" if kind else "slides by their pixels"
            raise SlideError(
                f"{path} has features of {own.kind.title}, and the library compares {used}. "
                f"Give {'features of that kind' if kind else 'the slide itself'}."
            )
        return replace(file, features=replace(own, kind=kind))

    def slide(self, slide_id: int) -> SlideRecord:
        """Look up one slide.

        Args:
            slide_id: The slide's `id`.

        Returns:
            The slide, with its `path`, `mpp`, `stain` and `case_id`.

        Raises:
            LibraryError: The library has no such slide.
        """
        return self.catalogue.load(slide_rows.require_slide, slide_id)

    def has_slide(self, slide_id: int) -> bool:
        """Tell whether the library lists a slide with this id."""
        return bool(self.catalogue.load(slide_rows.select_slides, "id = ?", slide_id))

    def find_slide(self, slide_fingerprint: str) -> SlideRecord | None:
        """Look up a slide by the fingerprint of its content."""
        return self.catalogue.load(slide_rows.find_slide, slide_fingerprint)

    def slide_with_features(self, features_fingerprint: str) -> SlideRecord | None:
        """Look up a slide, with or without an image, by the fingerprint of its features."""
        return self.catalogue.load(slide_rows.slide_with_features, features_fingerprint)

    def slides_with_sample(self, sample: str) -> list[SlideRecord]:
        """List the slides that a file may be, given the digest of a sample of its bytes."""
        return self.catalogue.load(slide_rows.select_slides, "substr(fingerprint, -32) = ?", sample)

    def case_at(self, path: Path) -> str | None:
        """Find the case that lists a slide at this path. A new file there is probably a rescan."""
        slides = self.catalogue.load(slide_rows.slides_at, path, "case_id IS NOT NULL")
        return slides[0].case_id if slides else None

    def case_named_like(self, name: str) -> str | None:
        """Find a case of the same patient, by the barcode or accession number in a file's name."""
        return self.catalogue.load(slide_rows.case_named_like, name)

    def slides(self) -> list[SlideRecord]:
        """List every slide, including those that belong to no case.

        Returns:
            The slides, in the order of their ids.

        Raises:
            LibraryError: The catalogue cannot be read.
        """
        return self.catalogue.load(slide_rows.select_slides)

    def cases(self) -> list[Case]:
        """List every case, diagnosed or not.

        Returns:
            The cases, in the order of their ids.

        Raises:
            LibraryError: The catalogue cannot be read.
        """
        return self.catalogue.load(select_cases)

    def case(self, case_id: str) -> Case:
        """Look up one case.

        Args:
            case_id: The case's id.

        Returns:
            The case, with its patient, labels, slides and columns.

        Raises:
            LibraryError: The library has no such case.
        """
        return self.catalogue.load(require_case, case_id)

    def set_case_labels(self, case_id: str, labels: Iterable[str]) -> None:
        """Set a case's labels as a reader's correction, which a later import keeps.

        Args:
            case_id: The case's id.
            labels: Its new labels. With none, the case is no longer recommended.

        Raises:
            LibraryError: The library has no such case, or cannot be written to.
        """
        with self.catalogue.write() as db:
            require_case(db, case_id)
            edit_case(db, case_id, labels)
            mark_archive_changed(db)

    def labels(self) -> list[str]:
        """List the diagnoses that cases have.

        Returns:
            Their names, in alphabetical order.

        Raises:
            LibraryError: The catalogue cannot be read.
        """
        query = "SELECT name FROM labels WHERE id IN (SELECT label_id FROM case_labels)"
        return self.catalogue.column(f"{query} ORDER BY key")

    def state(self) -> LibraryState:
        """Read the archive's revision and the names of the models and the encoder in use."""
        return LibraryState.of(self.catalogue.rows(f"SELECT {STATE_COLUMNS} FROM state")[0])
