"""Libraries of any size for the speed benchmarks, built once under build/ or SHIR_BENCH_FOLDER.

Their cases are synthetic, and nothing is encoded for them: they say nothing of accuracy. The model
is a real one, trained on crops of the large slide under made-up labels. The tissue vectors have the
statistics of real ones where SHIR_TEST_DATA is set, and else those of the crops.
"""

import hashlib
import os
import shutil
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np
from large_slide import MPP, bench_folder, large_slide
from PIL import Image
from small_archive import train_on_fields
from synthetic_tissue import SyntheticTissue

from napari_shir import Engine, Library, View, open_slide
from napari_shir.atomic import staged
from napari_shir.library import CaseSource, import_cases
from napari_shir.library.catalogue.database import mark_archive_changed
from napari_shir.library.embeddings.tissue_packs import PackEntry, TileSpan, write_pack
from napari_shir.library.embeddings.tissue_store import Generation, tissue_stores
from napari_shir.search.regions.summaries import summarise
from napari_shir.slides import TILE_PX, Rect
from napari_shir.slides.identity import content_key

LABELS = [f"Label {letter}" for letter in "ABCDEFGHIJ"]
SITES = 20
_CROP_PX, _PATCH_PX = 448, 1024
_TILES_A_PACK = 4096
_DISTINCT_FIELDS = 2000  # slides of one tile repeat, or they would take minutes to make


def small_library() -> Path:
    """Forty real crops. The large slide is its slide 41, of an undiagnosed case of patient P0."""
    root = bench_folder() / "archive-small"
    if not root.exists():
        with staged(root) as unfinished:
            library = train_on_fields(
                unfinished, bench_folder() / "archive-crops", _crops(), "quick"
            )
            slide = library.add_slide(large_slide())
            with library.catalogue.write() as db:
                db.execute("INSERT INTO cases (id, patient_id) VALUES ('query', 'P0')")
                db.execute("UPDATE slides SET case_id = 'query' WHERE id = ?", (slide.id,))
    return root


def large_library(cases: int, tiles_a_slide: int) -> Path:
    root = bench_folder() / f"archive-{cases}-of-{tiles_a_slide}-tiles"
    if not root.exists():
        with staged(root) as unfinished:
            grow(Library(shutil.copytree(small_library(), unfinished)), cases, tiles_a_slide)
    return root


def generation_of(library: Library) -> Generation:
    return tissue_stores(library)[0].current()


def query_slide(library: Library) -> int:
    return library.case("query").slide_ids[0]


def crop_views(library: Library, count: int, seed: int) -> list[View]:
    """Views of 2 × 2 tiles, anywhere in the large slide's mosaic."""
    corners = np.random.default_rng(seed).integers(0, 100, (count, 2)) * _CROP_PX // 2
    slide_id = query_slide(library)
    return [View(slide_id, x, y, _CROP_PX, _CROP_PX) for x, y in corners]


def grow(library: Library, cases: int, tiles_a_slide: int) -> None:
    """A case has one slide and one label. Labels are unevenly common; a patient has two cases."""
    sample, [store] = generation_of(Library(_sample_library())), tissue_stores(library)
    fit = sample.fit._replace(archive_size=10**9)  # so that it is never outgrown
    store.serve(generation := store.add_generation(fit, sample.arrays, []))
    Engine(library).index()
    tissue = SyntheticTissue([own.read() for own in sample.slides.values() if own.tile_count])
    tile_px, span = round(TILE_PX * fit.scale / MPP), TileSpan(0, tiles_a_slide, tiles_a_slide)

    @lru_cache(_DISTINCT_FIELDS if tiles_a_slide == 1 else 0)
    def made(seed: int) -> PackEntry:
        slide = tissue.slide("", seed, tiles_a_slide, MPP, tile_px)
        return PackEntry(slide, summarise(slide), span)

    def entry(number: int) -> PackEntry:
        own = made(number % _DISTINCT_FIELDS if tiles_a_slide == 1 else number)
        return own._replace(vectors=replace(own.vectors, slide_key=slide_key(number)))

    for numbers in np.array_split(range(cases), -(-cases * tiles_a_slide // _TILES_A_PACK)):
        write_pack(generation.folder, map(entry, numbers.tolist()), store.folder.parent)
    store.announce()
    odds = 1 / np.arange(1, len(LABELS) + 1)
    _add_cases(library, np.random.default_rng(0).choice(len(LABELS), cases, p=odds / odds.sum()))


def slide_key(number: int) -> str:
    """Of a synthetic case's slide."""
    return content_key(_fingerprint(number), MPP)


def _fingerprint(number: int) -> str:
    """As long as a real one, and in as random an order."""
    return hashlib.sha256(str(number).encode()).hexdigest()[:32]


def _sample_library() -> Path:
    """Indexed slides, which lend their projection and their statistics."""
    if not (data := os.environ.get("SHIR_TEST_DATA")):
        return small_library()
    if not (root := bench_folder() / "archive-sample").exists():
        with staged(root) as unfinished:
            for cohort in ("tcga", "biopsies"):
                import_cases(unfinished, CaseSource(Path(data) / cohort / "cases.csv"))
            Engine(Library(unfinished)).index()
    return root


def _crops() -> Iterator[tuple[str, Image.Image]]:
    slide = open_slide(large_slide())
    for number in range(4 * len(LABELS)):
        x, y = (place * _PATCH_PX for place in divmod(number, 8))
        pixels = slide.read(Rect(x, y, _CROP_PX, _CROP_PX), _CROP_PX, _CROP_PX)
        yield LABELS[number // 4], Image.fromarray(pixels)


def _add_cases(library: Library, labels: np.ndarray) -> None:
    """In bulk, with the triggers set aside."""
    with library.catalogue.write() as db:
        db.execute("PRAGMA cache_size = -500000")  # in kB
        triggers = db.execute(
            "SELECT name, sql FROM sqlite_master WHERE type = 'trigger'"
        ).fetchall()
        for name, _ in triggers:
            db.execute(f"DROP TRIGGER {name}")
        first = 1 + db.execute("SELECT max(seq) FROM sqlite_sequence").fetchone()[0]
        ids = dict(db.execute("SELECT name, id FROM labels").fetchall())
        db.execute("CREATE TEMP TABLE new (n INTEGER PRIMARY KEY, label_id, id, fingerprint)")
        rows = ((n, ids[LABELS[x]], f"G{n:07}", _fingerprint(n)) for n, x in enumerate(labels))
        db.executemany("INSERT INTO new VALUES (?, ?, ?, ?)", rows)
        for statement in (
            f"""INSERT INTO cases (id, patient_id, columns)
            SELECT id, 'P' || (n / 2), json_object('site', 'S' || (n % {SITES})) FROM new""",
            "INSERT INTO case_labels SELECT id, label_id FROM new",
            f"""INSERT INTO slides (id, fingerprint, location, width, height, mpp, stain, case_id)
            SELECT {first} + n, fingerprint, id || '.svs', 100000, 80000, {MPP}, 'H&E', id
            FROM new""",
            "INSERT INTO case_changes SELECT NULL, id, 1 FROM new",
            *(sql for _, sql in triggers),
        ):
            db.execute(statement)
        mark_archive_changed(db)
