"""Check each part of a library in turn, and then rebuild what had to be removed."""

import shutil
from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path

from napari_shir.api.check_report import CheckFinding, CheckReport
from napari_shir.atomic import is_locked
from napari_shir.errors import LibraryError, ShirError
from napari_shir.library import FeatureStore, Library
from napari_shir.library.embeddings.tissue_store import TissueStore, tissue_stores
from napari_shir.library.erasure.counts import count_removals
from napari_shir.library.erasure.schedule import erase, staging_leftovers
from napari_shir.library.slide_upgrade import upgrade_all_slides
from napari_shir.progress import Progress, no_progress
from napari_shir.upkeep import damage
from napari_shir.upkeep.damage import Damage
from napari_shir.upkeep.denied_files import denied_files
from napari_shir.upkeep.unsearched import label_damage, stain_damage, unsearched_slides

Store = FeatureStore | TissueStore

_UNCHECKED = "Nothing else was checked or changed."
_UNERASED = "Traces of what was removed are not all erased yet. Check again when no job is running."
_BUSY = "Indexing or training is under way, so the features that it writes were left alone."


def check_library(
    root: Path,
    slide_folder: Path | None = None,
    progress: Progress = no_progress,
    feature_folder: Path | None = None,
) -> CheckReport:
    """Check a library and repair what can be repaired. This is safe while it is in use.

    Slides that have moved are looked for under `slide_folder`, and files of features under
    `feature_folder` or else there too.
    """
    if slide_folder and not slide_folder.is_dir():
        raise LibraryError(f"The slides' folder {slide_folder} does not exist.")
    if feature_folder and not feature_folder.is_dir():
        raise LibraryError(f"The features' folder {feature_folder} does not exist.")
    progress("Checking the catalogue", 0, 1)
    library = Library(root, create=False)
    obstacles = chain(damage.catalogue_damage(library), denied_files(library))
    if findings := [each.try_repair(library) for each in obstacles]:
        # Only a sound catalogue and readable files can tell what is damaged or left over.
        return CheckReport(findings=findings, notes=[_UNCHECKED])
    stores: list[Store] = [*damage.feature_stores(library), *tissue_stores(library)]
    idle = [store for store in stores if library.is_read_only or not is_locked(store.lock_file)]
    found = chain(
        _find_damage(library, idle, slide_folder, progress),
        damage.feature_file_damage(library, feature_folder or slide_folder, progress),
        label_damage(library),
        stain_damage(library),
    )
    findings = [each.try_repair(library) for each in found]
    upgrade_all_slides(library, progress)  # after slides that had moved have been found
    findings += [each.try_repair(library) for each in _erasure_damage(library, progress)]
    removals = count_removals(library.catalogue)
    notes = [_UNERASED] * (not library.is_read_only and removals.compacted < removals.requested)
    has_removed = any(f.repaired and f.part not in ("leftovers", "labels") for f in findings)
    if len(idle) < len(stores):
        notes.insert(0, _BUSY)
    elif has_removed and stores:  # a library that was never indexed stays so
        try:
            notes += _rebuild(library, progress)
        except ShirError as error:
            failure = Damage("cache", f"Rebuilding stopped. {error}", "Then run `shir index`.")
            findings.append(failure.try_repair(library))
    return _report(library, findings, notes + damage.coarse_slide_notes(library), progress)


def _report(
    library: Library, findings: list[CheckFinding], notes: list[str], progress: Progress
) -> CheckReport:
    """Add to the findings the slides that give a search nothing, unless a finding names them."""
    empty, unreadable = unsearched_slides(library, progress)
    named = "\n".join(finding.problem for finding in findings if not finding.repaired)
    unread = [why for slide, why in unreadable.items() if str(slide.path) not in named]
    titles = [f"{slide.case_id}: {slide.path}" for slide in empty]
    return CheckReport(findings=findings, notes=notes + unread, without_tissue=sorted(titles))


def _find_damage(
    library: Library, stores: list[Store], slide_folder: Path | None, progress: Progress
) -> Iterator[Damage]:
    for leftover in staging_leftovers(library.root):
        problem = f"A stopped run had left {leftover}."
        yield Damage("leftovers", problem, "It was removed.", partial(shutil.rmtree, leftover))
    try:
        library.reports.rules()
    except ShirError as error:
        yield Damage("rules", str(error))
    yield from damage.slide_damage(library, slide_folder, progress)
    yield from damage.cache_damage(library)
    for store in stores:
        if isinstance(store, TissueStore):
            yield from damage.tissue_damage(store, progress)
        else:
            yield from damage.pack_damage(store, progress)
    state, has_encoder = library.state(), any(library.root.glob("cache/*.safetensors"))
    has_model = library.models_folder.exists() or state.active_model or state.active_text_model
    if has_encoder or has_model or state.encoder:
        from napari_shir.upkeep.networks import network_damage  # torch takes seconds to load

        yield from network_damage(library, progress)


def _erasure_damage(library: Library, progress: Progress) -> Iterator[Damage]:
    """Erase what removals have left. That counts as damage only if it fails."""
    progress("Erasing what was removed", 0, 1)
    try:
        erase(library, compacts_all=True)
    except LibraryError as error:
        yield Damage("leftovers", str(error))


def _rebuild(library: Library, progress: Progress) -> list[str]:
    from napari_shir.engine import Engine

    report = Engine(library, progress).index()
    left_out = f", but for {len(report.problems):,} that `shir index` names" * bool(report.problems)
    return [f"The slides are indexed again{left_out}."]
