"""Slides that are missing or changed, and finding them again by their content."""

from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import cache, partial
from itertools import chain
from pathlib import Path

from napari_shir.library import Library, SlideRecord
from napari_shir.library.cases.archive import case_slides
from napari_shir.library.catalogue.locations import places
from napari_shir.library.catalogue.slide_rows import move_slides, needed_slides, slide_locations
from napari_shir.library.embeddings.tissue_store import tissue_stores
from napari_shir.library.scale import coarse_slides, tissue_scale
from napari_shir.progress import Progress
from napari_shir.slides import find_slides
from napari_shir.slides.fingerprints import long_fingerprints
from napari_shir.slides.identity import identify
from napari_shir.upkeep.damage import Damage

_READING_THREADS = 4


def slide_damage(library: Library, folder: Path | None, progress: Progress) -> Iterator[Damage]:
    with library.catalogue.read() as db:
        slides, locations = needed_slides(db), slide_locations(db)
    read = partial(identify, long_ones=long_fingerprints(slide.fingerprint for slide in slides))
    prints = _fingerprints("Checking slides", [slide.path for slide in slides], read, progress)
    held = {slide.id: own for slide, (_, own) in zip(slides, prints, strict=True)}
    lost = [slide for slide in slides if held[slide.id] != slide.fingerprint]
    owners = {slide.fingerprint: slide.case_id for slide in slides}
    candidates = [path for slide in lost for path in places(locations[slide.id], library.root)]
    if lost and folder:
        names = {slide.path.name for slide in lost}
        candidates += sorted(find_slides(folder.resolve()), key=lambda path: path.name not in names)
    found = _find(lost, candidates, read, progress)
    moves = {slide.id: found[slide.fingerprint] for slide in lost if slide.fingerprint in found}
    move = cache(partial(_move, library, moves))  # all of them, once
    for slide in lost:
        name = f"The slide {slide.path}{f' of case {slide.case_id}' if slide.case_id else ''}"
        if slide.id in moves:
            yield Damage("slides", f"{name} had moved.", f"It is now {moves[slide.id]}.", move)
        elif slide.replaced:
            continue  # its file is known to be gone
        elif (owner := owners.get(held[slide.id])) and owner != slide.case_id:
            # Importing it again would change nothing.
            remedy = "Check again and give a folder that has a copy, or remove the old slide."
            yield Damage("slides", f"{name} was overwritten by a slide of case {owner}.", remedy)
        elif slide.path.exists():
            remedy = "Restore it from its source. If it is a rescan, import it with its case_id."
            yield Damage("slides", f"{name} has changed, or cannot be read.", remedy)
        else:
            remedy = "Connect its drive, or check again and give the folder where it is now."
            yield Damage("slides", f"{name} is missing.", remedy)


def coarse_slide_notes(library: Library) -> list[str]:
    """Names each slide that is too coarse for the tissue index. That is no damage."""
    slides = {key: own for key, own in case_slides(library).items() if key}
    generations = filter(None, (store.newest() for store in tissue_stores(library)))
    current = next((generation.scale for generation in generations), None)
    scale = tissue_scale(chain.from_iterable(slides.values()), current)
    cases = (coarse_slides(key, own, scale) for key, own in slides.items())
    return [note for own in cases for note in own.values()]


def _find(
    lost: list[SlideRecord], paths: list[Path], read: Callable[[Path], str], progress: Progress
) -> dict[str, Path]:
    wanted, found = {slide.fingerprint for slide in lost}, dict[str, Path]()
    with closing(_fingerprints("Looking for slides", paths, read, progress)) as prints:
        for path, own in prints:
            if own in wanted:
                found.setdefault(own, path.resolve())
            if len(found) == len(wanted):
                break
    return found


def _fingerprints(
    stage: str, paths: Sequence[Path], read: Callable[[Path], str], progress: Progress
) -> Generator[tuple[Path, str], None, None]:
    pool = ThreadPoolExecutor(_READING_THREADS)
    try:
        for done, pair in enumerate(zip(paths, pool.map(read, paths), strict=True), 1):
            progress(stage, done, len(paths))
            yield pair
    finally:
        pool.shutdown(cancel_futures=True)


def _move(library: Library, moves: dict[int, Path]) -> None:
    with library.catalogue.write() as db:
        move_slides(db, moves)
