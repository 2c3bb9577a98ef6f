"""Find damage in a library's catalogue, caches, slides, features and tissue index."""

import os
import shutil
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from functools import cache, partial
from itertools import chain
from pathlib import Path

import numpy as np
import zarr

from napari_shir.api.check_report import CheckFinding, Part
from napari_shir.errors import LibraryError, ShirError, SlideError
from napari_shir.library import FeatureStore, Library, SlideRecord, case_slides
from napari_shir.library.cache import is_damaged
from napari_shir.library.catalogue import slide_rows
from napari_shir.library.catalogue.database import CATALOGUE_NAME
from napari_shir.library.catalogue.locations import candidate_paths
from napari_shir.library.embeddings import tissue_store
from napari_shir.library.embeddings.features import FEATURE_VERSION, stored_features
from napari_shir.library.embeddings.pack_files import read_rows
from napari_shir.library.embeddings.tissue_packs import is_intact
from napari_shir.library.scale import coarse_slides, tissue_scale
from napari_shir.progress import Progress
from napari_shir.slides import FeatureFile, SlideFile
from napari_shir.slides.completeness import check_whole
from napari_shir.slides.features.finding import find_feature_files
from napari_shir.slides.fingerprints import long_fingerprints
from napari_shir.slides.folder_contents import folder_contents
from napari_shir.slides.identity import identify
from napari_shir.system.permissions import unreadable
from napari_shir.wording import counted

_RESTORE = "Keep a copy of the library as it is, and restore it from a backup."
_DENIED, _ASK = "was not checked.", "Ask its owner for permission to read it."
_READING_THREADS = 4
_ENCODED_AGAIN = "Their tiles are encoded again as they are needed."


@dataclass(frozen=True)
class Damage:
    """One thing that is wrong with a library, with the function that repairs it, if any."""

    part: Part
    problem: str
    remedy: str = ""  # what `repair` does; without one, what the user must do
    repair: Callable[[], object] | None = None

    def try_repair(self, library: Library) -> CheckFinding:
        """Run the repair if there is one, and report what happened."""
        repaired, remedy = False, self.remedy
        if self.repair:
            try:
                library.require_writable("this was not repaired")
                self.repair()
                repaired = True
            except (ShirError, OSError) as error:
                remedy = str(error)
        return CheckFinding(part=self.part, problem=self.problem, repaired=repaired, remedy=remedy)


def catalogue_damage(library: Library) -> Iterator[Damage]:
    """Find damage to the catalogue, which is never repaired.

    Not even an index is rebuilt, because where it disagrees with its table, either may be wrong.
    """
    file = library.root / CATALOGUE_NAME
    try:
        if fault := library.catalogue.integrity_fault():
            raise LibraryError(f"{file} is damaged ({fault}). {_RESTORE}")
        dangling = library.catalogue.dangling_rows()
    except LibraryError as error:
        yield Damage("catalogue", str(error))
        return
    for (table, parent), count in dangling.items():
        rows = counted(count, "row")
        problem = f"{file} has lost {parent} that are named by {rows} of {table}."
        yield Damage("catalogue", problem, _RESTORE)


def cache_damage(library: Library) -> Iterator[Damage]:
    """Find damaged databases in the cache. The repair deletes them, to be rebuilt."""
    for file in sorted(library.root.glob("cache/[!.]*.sqlite")):
        if is_damaged(file):
            problem = f"The search index {file} was damaged."
            yield Damage("cache", problem, "It was removed, to be built again.", file.unlink)


def slide_damage(library: Library, folder: Path | None, progress: Progress) -> Iterator[Damage]:
    """Find slides that are missing, incomplete or changed, and look for copies under `folder`."""
    with library.catalogue.read() as db:
        slides, locations = slide_rows.needed_slides(db), slide_rows.slide_locations(db)
    slides = [slide for slide in slides if slide.has_image]
    read = partial(identify, long_ones=long_fingerprints(slide.fingerprint for slide in slides))
    prints = _read_each("Checking slides", [slide.path for slide in slides], read, progress)
    held = {slide.id: own for slide, (_, own) in zip(slides, prints, strict=True)}
    # Unlike `Path.exists`, this raises nothing in a folder that is denied.
    present = [x.path for x in slides if os.path.exists(x.path) and not x.replaced]  # noqa: PTH110
    faults = dict(_read_each("Checking that slides are whole", present, _fault, progress))
    lost = [slide for slide in slides if held[slide.id] != slide.fingerprint]
    for slide in slides:
        if held[slide.id] == slide.fingerprint and (fault := faults.get(slide.path)):
            yield Damage("slides", f"{_title(slide)} cannot be used.", fault)
    owners = {slide.fingerprint: slide.case_id for slide in slides}
    elsewhere = folder_contents(folder.resolve()).slides if lost and folder else []
    files = {slide.id: slide for slide in lost}
    moves = _new_places(library, files, locations, elsewhere, read, progress)
    move = cache(partial(slide_rows.move_slides, library.catalogue, moves))  # saves all, once
    for slide in lost:
        name = _title(slide)
        if slide.id in moves:
            yield Damage("slides", f"{name} had moved.", f"It is now {moves[slide.id]}.", move)
        elif slide.replaced:
            continue  # its file is known to be gone
        elif (owner := owners.get(held[slide.id])) and owner != slide.case_id:
            # Importing it again would change nothing.
            remedy = "Check again and give a folder that has a copy, or remove the old slide."
            yield Damage("slides", f"{name} was overwritten by a slide of case {owner}.", remedy)
        elif any(unreadable(slide.path)):
            yield Damage("slides", f"{name} {_DENIED}", _ASK)
        elif fault := faults.get(slide.path):
            yield Damage("slides", f"{name} cannot be used.", fault)
        elif slide.path.exists():
            remedy = "Restore it from its source. If it is a rescan, import it with its case_id."
            yield Damage("slides", f"{name} has changed, or cannot be read.", remedy)
        else:
            remedy = "Connect its drive, or check again and give the folder where it is now."
            yield Damage("slides", f"{name} is missing.", remedy)


def _title(slide: SlideRecord) -> str:
    return f"The slide {slide.path}{f' of case {slide.case_id}' if slide.case_id else ''}"


def _fault(path: Path) -> str:
    """Say what a slide lacks and what to do about it, or return "" if it is whole."""
    try:
        check_whole(path)
    except SlideError as error:
        return str(error).replace(str(path), "It", 1)
    return ""


def feature_file_damage(
    library: Library, folder: Path | None, progress: Progress
) -> Iterator[Damage]:
    """Find imported features that are missing or changed, and look for them under `folder`."""
    with library.catalogue.read() as db:
        slides, locations = slide_rows.needed_slides(db), slide_rows.feature_locations(db)
    files = [(slide, slide.features) for slide in slides if slide.features and not slide.replaced]
    read, stage = partial(identify, long_ones=()), "Checking files of features"
    held = dict(_read_each(stage, [file.path for _, file in files], read, progress))
    lost = [(slide, file) for slide, file in files if held[file.path] != file.fingerprint]
    elsewhere = find_feature_files(folder) if lost and folder else []
    by_slide = {slide.id: file for slide, file in lost}
    moves = _new_places(library, by_slide, locations, elsewhere, read, progress)
    move = cache(partial(slide_rows.move_features, library.catalogue, moves))  # saves all, once
    for slide, file in lost:
        name = (
            f"The file of features {file.path}{f' of case {slide.case_id}' * bool(slide.case_id)}"
        )
        if slide.id in moves:
            yield Damage("slides", f"{name} had moved.", f"It is now {moves[slide.id]}.", move)
        elif any(unreadable(file.path)):
            yield Damage("slides", f"{name} {_DENIED}", _ASK)
        elif file.path.exists():
            remedy = "Restore it, or import its table again to take the new features."
            yield Damage("slides", f"{name} has changed, or cannot be read.", remedy)
        else:
            remedy = "Connect its drive, or check again with --features and its new folder."
            yield Damage("slides", f"{name} is missing.", remedy)


def coarse_slide_notes(library: Library) -> list[str]:
    """Write a note for each slide that is too coarse for the tissue index, which is no damage."""
    slides = {key: own for key, own in case_slides(library).items() if key}
    generations = filter(None, (store.newest() for store in tissue_store.tissue_stores(library)))
    current = next((generation.scale for generation in generations), None)
    scale = tissue_scale(chain.from_iterable(slides.values()), current)
    cases = (coarse_slides(key, own, scale) for key, own in slides.items())
    return [note for own in cases for note in own.values()]


def _new_places(
    library: Library,
    lost: Mapping[int, SlideFile | FeatureFile],
    locations: Mapping[int, str],
    elsewhere: Sequence[Path],
    read: Callable[[Path], str],
    progress: Progress,
) -> dict[int, Path]:
    """Find lost files by their content, at their stored locations or `elsewhere`, by slide id."""
    names = {file.path.name for file in lost.values()}
    paths = [x for key in lost for x in candidate_paths(locations[key], library.root)]
    paths += sorted(elsewhere, key=lambda path: path.name not in names)
    wanted, found = {file.fingerprint for file in lost.values()}, dict[str, Path]()
    with closing(_read_each("Looking for slides", paths, read, progress)) as prints:
        for path, own in prints:
            if own in wanted:
                found.setdefault(own, path.resolve())
            if len(found) == len(wanted):
                break
    return {key: found[own.fingerprint] for key, own in lost.items() if own.fingerprint in found}


def _read_each(
    stage: str, paths: Sequence[Path], read: Callable[[Path], str], progress: Progress
) -> Generator[tuple[Path, str], None, None]:
    pool = ThreadPoolExecutor(_READING_THREADS)
    try:
        for done, pair in enumerate(zip(paths, pool.map(read, paths), strict=True), 1):
            progress(stage, done, len(paths))
            yield pair
    finally:
        pool.shutdown(cancel_futures=True)


def feature_stores(library: Library) -> list[FeatureStore]:
    """List the feature stores to check. Those of another version are left to that version."""
    return [store for store in stored_features(library) if store.spec.version == FEATURE_VERSION]


def pack_damage(store: FeatureStore, progress: Progress) -> Iterator[Damage]:
    """Find feature packs that are damaged, lost, or not listed in the catalogue."""
    listed = store.listed_packs()
    on_disk = {folder.name for folder in store.folder.glob("*/")}
    damaged, present = [], sorted(listed & on_disk)
    for done, name in enumerate(present, 1):
        if not _is_feature_pack_intact(store.folder / name):
            damaged.append(store.folder / name)
        progress("Checking features", done, len(present))
    if damaged:
        problem = f"{store.folder} had {counted(len(damaged), 'damaged pack')} of features."
        repair = partial(_remove_folders, damaged, store.sweep)
        yield Damage("features", problem, _ENCODED_AGAIN, repair)
    if lost := listed - on_disk:
        problem = f"{store.folder} had lost {counted(len(lost), 'pack')} of features."
        yield Damage("features", problem, _ENCODED_AGAIN, store.sweep)
    if strays := on_disk - listed:
        problem = f"A stopped run had left {counted(len(strays), 'folder')} in {store.folder}."
        yield Damage("leftovers", problem, "That was cleared away.", store.sweep)


def _is_feature_pack_intact(folder: Path) -> bool:
    """Check a pack by reading all of it, which a search never does."""
    try:
        pack = zarr.open_array(folder, mode="r")
        read_rows(folder, range(0, pack.shape[0], pack.chunks[0]))
        return bool(np.isfinite(pack[:]).all())
    except PermissionError:  # being denied access does not mean damage
        raise
    except (LibraryError, OSError, ValueError, KeyError, TypeError):
        return False


def tissue_damage(store: tissue_store.TissueStore, progress: Progress) -> Iterator[Damage]:
    """Find damaged packs and projections in the tissue index.

    A lost pack is no damage, because its slides wait to be indexed as new ones do.
    """
    remove = partial(_remove_folders, afterwards=store.announce)
    for folder in store.pack_folders():
        projection = folder / tissue_store.PROJECTION_FILE
        if folder.name[0].isdigit() and not tissue_store.is_sound_projection(projection):
            problem = f"The projection of the tissue index in {folder} was damaged."
            remedy = "That index was removed, to be built again."
            yield Damage("features", problem, remedy, partial(remove, [folder]))
            continue
        damaged, packs = [], sorted(folder.glob("*.zarr"))
        for done, pack in enumerate(packs, 1):
            if not is_intact(pack) and pack.exists():  # an erasure may have replaced it
                damaged.append(pack)
            progress("Checking the tissue index", done, len(packs))
        if damaged:
            problem = f"The tissue index in {folder} had {counted(len(damaged), 'damaged pack')}."
            remedy = "Their slides are indexed again."
            yield Damage("features", problem, remedy, partial(remove, damaged))


def _remove_folders(folders: list[Path], afterwards: Callable[[], None]) -> None:
    for folder in folders:
        shutil.rmtree(folder)
    afterwards()
