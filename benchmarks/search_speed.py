"""Search in large synthetic archives.

    python benchmarks/search_speed.py [regions] [held] [slides] [fields]

regions: the search alone among 10,000 slides of 500 tiles, and how much of exact search it keeps.
held: a step's search in archives that are small enough to be held in memory.
slides, fields: through a real server, with those 10,000 slides, and with 100,000 of one tile.
"""

import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import psutil
from figures import Figures, seconds, watching_memory
from large_archive import LABELS, crop_views, generation_of, large_library, slide_key
from large_slide import MPP, large_slide
from PIL import Image

from napari_shir import Client, Library, open_slide
from napari_shir.api.managed import shir_command
from napari_shir.indexing.drawn import drawn_look
from napari_shir.library import CaseSource, import_cases
from napari_shir.library.embeddings.tissue_packs import IndexedSlide, PackEntry, PackSet, write_pack
from napari_shir.model.encoders.pretrained import default_encoder
from napari_shir.model.runtime.interface import fastest_runtime
from napari_shir.search.regions.boxes import Boxes, BoxLayout, Cells, Tiles, shapes_um, sides_of
from napari_shir.search.regions.looks import Look
from napari_shir.search.regions.places import PlaceSearch
from napari_shir.search.regions.projection import Projection
from napari_shir.slides import Rect

SLIDES, TILES, FIELDS = 10_000, 500, 100_000
TOP, QUERIES, FILTERED = 10, 20, 20
SHAPES_UM = [(100, 100), (200, 200), (300, 300), (200, 300), (900, 670)]


@contextmanager
def serving(root: Path) -> Iterator[tuple[Client, psutil.Process]]:
    """From the moment that the server has done its imports."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(shir_command("serve", root), **pipes) as server:
        try:
            server.stdout.readline()
            yield Client.for_library(root), psutil.Process(server.pid)
        finally:
            server.terminate()


def drawn_looks(library: Library, shape_um: tuple[int, int]) -> list[Look]:
    """Of the large slide's pixels, off the grid."""
    generation, slide = generation_of(library), open_slide(large_slide())
    runtime = fastest_runtime(default_encoder(library.cache_folder), library.cache_folder)
    projection, sides_px = Projection.from_arrays(generation.arrays), np.divide(shape_um, MPP)
    corners = np.random.default_rng([1, *shape_um]).integers(8192, size=(QUERIES, 2)).tolist()
    rects = [Rect(x, y, *sides_px.astype(int).tolist()) for x, y in corners]
    return [drawn_look(runtime, slide, x, (), generation.scale, projection).look for x in rects]


def exact_similarities(slide: IndexedSlide, queries: list[list[Look]]) -> np.ndarray:
    """shapes × looks, by every box. One product serves all looks of a shape."""
    cells, found = Cells(Tiles.of([slide.read()])), []
    cell_um = np.array([slide.tile_px * slide.mpp / slide.side_cells])
    for looks in queries:
        layouts = (
            BoxLayout.of(*cells.bounds(), sides_of(x, cell_um)) for x in {*shapes_um(looks[0])}
        )
        each = [Boxes(cells, layout) for layout in layouts]
        rows = np.vstack([look.vectors for look in looks])
        starts = np.cumsum([0] + [len(look.vectors) for look in looks[:-1]])
        tissue = np.concatenate([[look.tissue] * len(look.vectors) for look in looks])[:, None]
        best = [(rows @ x.vectors.T).max(1, where=x.limits >= tissue, initial=-1) for x in each]
        found.append(np.maximum.reduceat(np.max(best, 0), starts))
    return np.array(found)


def queries_and_answers() -> tuple[PackSet, list[IndexedSlide], list[list[Look]], np.ndarray]:
    """The answers (shapes × looks × slides) take minutes, so they are kept."""
    library = Library(large_library(SLIDES, TILES))
    generation = generation_of(library)
    slides = [generation.slides[slide_key(number)] for number in range(SLIDES)]
    if not (file := library.root.with_name(f"exact-{SLIDES}-{generation.name}.pickle")).exists():
        queries = [drawn_looks(library, shape) for shape in SHAPES_UM]
        answers = np.stack([exact_similarities(slide, queries) for slide in slides], -1)
        file.write_bytes(pickle.dumps((queries, answers)))
    return generation, slides, *pickle.loads(file.read_bytes())


def loaded(packs: PackSet) -> PlaceSearch:
    places = PlaceSearch(packs)
    places.follow()
    return places


def first_slots(places: PlaceSearch, look: Look, allowed: np.ndarray) -> tuple[np.ndarray, float]:
    """And the milliseconds that it takes to find them and their places."""
    start = time.perf_counter()
    slots = np.argsort(-places.similarities(look, allowed))[:TOP]
    places.best_places(look, slots.tolist())
    return slots, 1000 * (time.perf_counter() - start)


def regions() -> int:
    figures = Figures(f"Region search among {SLIDES:,} synthetic slides of {TILES} tiles")
    packs, slides, queries, answers = queries_and_answers()
    slots = packs.table.keys.find([slide.slide_key for slide in slides])
    steps = {"": 1, f", 1 in {FILTERED}": FILTERED}
    before, start = psutil.Process().memory_info().rss, time.perf_counter()
    with watching_memory() as sizes:
        places = loaded(packs)
        figures.note("Loading", [time.perf_counter() - start], " s")
        for (width, height), looks, exact in zip(SHAPES_UM, queries, answers, strict=True):
            for name, step in steps.items():
                allowed = np.isin(np.arange(len(places)), slots[::step])
                # The first time, tiles may come from the disk; the second, they are in its cache.
                pairs = [[first_slots(places, look, allowed) for _ in range(2)] for look in looks]
                uncached, found = zip(*pairs, strict=True)
                wanted = slots[::step][np.argsort(-exact[:, ::step])[:, :TOP]]
                kept = [np.isin(own, x) for own, (x, _) in zip(wanted, found, strict=True)]
                times_ms = [each for _, each in found]
                figures.check(f"{width} × {height} µm{name}", times_ms, "≤", 100, " ms")
                figures.note("  the first time", [each for _, each in uncached], " ms")
                figures.check("  of exact search's first ten", [np.mean(kept)], "≥", 0.95)
    figures.check("Most memory of the search", [(max(sizes) - before) / 1e9], "≤", 2, " GB")
    return figures.missed


def held() -> int:
    figures = Figures("A step's search of 8 × 6 cells, among synthetic slides held in memory")
    _, slides, queries, _ = queries_and_answers()
    looks = [replace(look, vectors=look.vectors[:1]) for look in queries[-1]]
    for count, tiles in ((48, 4), (1653, 1), (284, 16), (30, TILES)):
        whole = (slide.read() for slide in slides[:count])
        names = ("tiles", "corners_px", "vectors", "tissue")
        cut = (replace(x, **{n: getattr(x, n)[:tiles] for n in names}) for x in whole)
        with tempfile.TemporaryDirectory() as name:
            packs = PackSet([folder := Path(name)])
            write_pack(folder, (PackEntry(own, b"", slides[0].span) for own in cut), folder)
            packs.refresh()
            places = loaded(packs)
        first, *later = (first_slots(places, look, np.ones(count, bool))[1] for look in looks)
        figures.note(f"{count:,} slides of {tiles} tiles", later, " ms")
        figures.note("  the first view of that size", [first], " ms")
    return figures.missed


def served(cases: int, tiles: int) -> int:
    figures = Figures(f"{cases:,} synthetic slides of {tiles} tiles, through the server")
    library = Library(large_library(cases, tiles))
    with serving(library.root) as (client, process):
        figures.note("Ready after its imports", [seconds(client.prepare)], " s")
        views = crop_views(library, 2 * QUERIES, seed=1)
        times_ms = [1000 * seconds(partial(client.recommend, [x], TOP)) for x in views[:QUERIES]]
        figures.note("A step, with encoding its view of 224 µm", times_ms, " ms")
        times_ms = [1000 * seconds(partial(client.similar_regions, x)) for x in views[QUERIES:]]
        figures.note("A region search, with encoding 8 orientations", times_ms, " ms")
        figures.note("The server's memory", [process.memory_info().rss / 1e9], " GB")

        before = client.status().searchable_cases
        import_new_case(library)
        figures.note("A new case is searchable in", [seconds(client.prepare)], " s")
        figures.check("  cases added", [client.status().searchable_cases - before], "≥", 1)
    return figures.missed


def import_new_case(library: Library) -> None:
    """A field that the library has not seen. It stays there: the library is too large to copy."""
    name = f"new-{len(list(library.root.glob('new-*.png')))}"
    corner = np.random.default_rng([*name.encode()]).integers(8192, size=2).tolist()
    pixels = open_slide(large_slide()).read(Rect(*corner, 448, 448), 448, 448)
    Image.fromarray(pixels).save(library.root / f"{name}.png")
    (table := library.root / "new.csv").write_text(f"slide,label\n{name}.png,{LABELS[0]}\n")
    import_cases(library.root, CaseSource(table, MPP))


if __name__ == "__main__":
    parts = {"regions": regions, "held": held}
    parts |= {"slides": partial(served, SLIDES, TILES), "fields": partial(served, FIELDS, 1)}
    sys.exit(min(1, sum(parts[name]() for name in sys.argv[1:] or parts)))
