"""Every byte of a library is searched for what a removed case, slide or path had."""

import csv
import shutil
import sqlite3
import tarfile
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import mishaps
from mishaps import apart, as_a_user, killed_after, on_posix, read_only
from napari_shir import Engine, Library, SearchOptions, View
from napari_shir.library import CaseSource, import_cases
from napari_shir.library.backup import back_up
from napari_shir.library.cases.archive import case_paths
from napari_shir.library.embeddings.pack_files import read_rows
from napari_shir.library.embeddings.tissue_store import tissue_stores
from napari_shir.library.erasure.removal import remove_case, remove_path, remove_slide
from napari_shir.library.erasure.schedule import postponing_erasure
from napari_shir.library.models.store import delete_model, put_in_use, stored_model
from napari_shir.library.paths import Conclusion
from napari_shir.paths import Journal, Showing, Verdict
from napari_shir.paths.journal import ShowingKind, ShownMatch
from napari_shir.reports.analysis import text_digest
from napari_shir.upkeep import check_library
from napari_shir.upkeep.damage import feature_stores

CASE, REPORT = "Zoë-77 <b>", "Xanthogranulomatous quokka of the caecum."
WORDS = [b"Zo\xc3\xab-77", rb"Zo\u00eb-77", b"Zo%C3%AB-77", b"patient-okapi", b"quokka", b"narwhal"]
PATCHES = SearchOptions("patches", sampled_patches=2, kept_patches=2)


def found_in(folder, traces):
    """The files that hold any of these, each with the first that it holds."""
    files = {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}
    held = {file: [trace for trace in traces if trace in data] for file, data in files.items()}
    return {file.relative_to(folder).as_posix(): own[0][:40] for file, own in held.items() if own}


def cached(library, pattern, query):
    rows = set()
    for file in library.cache_folder.glob(pattern):
        with closing(sqlite3.connect(file)) as db:
            rows |= {value for (value,) in db.execute(query)}
    return rows


def vectors(library):
    """The start of each: a long value is split among pages."""
    found = cached(library, "*-patches-*", "SELECT substr(total, 1, 48) FROM slides")
    return found | cached(library, "reports-*", "SELECT substr(terms, 1, 48) FROM reports")


def tiles(library, case_id):
    regions = [r for path in case_paths(library, [case_id])[0].paths for r in path.regions]
    stores = [store for store in feature_stores(library) if not store.missing(regions)]
    found = [t for store in stores for view in store.read(regions) for t in view.quadrants]
    (index,) = tissue_stores(library)
    found += list(index.current().slides[regions[0].slide.content_key].read().vectors)
    return {tile.tobytes() for tile in found}


def shown(*case_ids):
    matches = tuple(ShownMatch(case_id, 0.5) for case_id in case_ids)
    showing = Showing(datetime.now(UTC), ShowingKind.MATCHES, 1, None, matches)
    return Journal(showings=(showing,), verdicts=tuple(Verdict(key, True) for key in case_ids))


def add_case(root):
    """With a neighbour, whose features share its pack."""
    random = np.random.default_rng(0)
    rows = [("case_id", "patient_id", "slide", "label", "report")]
    for name, case in (("narwhal", (CASE, "patient-okapi")), ("neighbour", ("next", "next"))):
        pixels = random.normal((170, 90, 170), 35, (256, 256, 3)).clip(0, 255).astype(np.uint8)
        Image.fromarray(pixels).save(root.parent / f"{name}.png")
        rows.append((*case, f"{name}.png", "Normal", REPORT if name == "narwhal" else "Benign."))
    with (table := root.parent / "more.csv").open("w", newline="", encoding="utf-8") as stream:
        csv.writer(stream).writerows(rows)
    import_cases(root, CaseSource(table, 1))


def search_every_way(library):
    engine = Engine(library)
    engine.index()
    mishaps.encode_views(library.root)
    engine.recommend([View(1, 0, 0, 200, 200)], options=PATCHES)


@pytest.fixture(scope="module")
def marked_lab(served_lab, tmp_path_factory):
    """A lab with one more case, and all that is stored of it."""
    lab = shutil.copytree(served_lab[0], tmp_path_factory.mktemp("marked") / "lab")
    search_every_way(library := Library(lab / "archive"))
    before = vectors(library)
    add_case(library.root)
    for labels in (["Polyp"], ["Normal"]):  # for the history
        library.set_case_labels(CASE, labels)
    search_every_way(library)
    reading = library.paths.record(None, [View(1, 0, 0, 50, 50)], "reader-3")
    library.journal.extend(reading, shown("next", CASE, "another library's"))
    probe = Library(shutil.copytree(library.root, lab / "probe"))
    with probe.catalogue.write() as db:  # so that its caches are built for the neighbour alone
        db.execute("DELETE FROM case_labels WHERE case_id = ?", (CASE,))
    for file in probe.cache_folder.glob("*.sqlite"):
        file.unlink()
    search_every_way(probe)
    own = vectors(library) - before - vectors(probe)
    shutil.rmtree(probe.root)
    slide = library.slide(library.case(CASE).slide_ids[0])
    of_slide = [slide.fingerprint.encode(), b"narwhal", *tiles(library, CASE)]
    traces = [*WORDS, text_digest(REPORT).encode(), *of_slide, *own]
    kinds = {name.split("-")[0].split("/")[-1][:7] for name in found_in(library.root, traces)}
    assert kinds >= {"library", "reports", "encoder", "tissue"}
    assert any("um-v" in name for name in found_in(library.root, traces))
    return lab, traces, of_slide, reading


@pytest.fixture
def lab(marked_lab, tmp_path):
    return shutil.copytree(marked_lab[0], tmp_path / "lab")


@pytest.fixture
def traces(marked_lab):
    return marked_lab[1]


def test_a_removed_case_is_in_no_file_and_no_new_backup(library, lab, traces):
    remove_case(library, CASE)
    assert found_in(library.root, traces) == {}
    back_up(library, lab / "copy")
    assert found_in(lab / "copy", traces) == {}


def test_the_other_cases_lose_nothing(library, lab, marked_lab):
    engine, query = Engine(library), [View(1, 0, 0, 200, 200)]
    before = {m.case_id: m.score for m in engine.recommend(query, top=20).matches}
    features, kept = tiles(library, "next"), vectors(library) - set(marked_lab[1])
    remove_case(library, CASE)
    del before[CASE]
    assert (tiles(library, "next"), vectors(library)) == (features, kept)
    for asked in (engine, Engine(library)):
        after = {m.case_id: m.score for m in asked.recommend(query, top=20).matches}
        assert after == pytest.approx(before, abs=1e-6)
    assert engine.index().encoded_tiles == 0
    assert check_library(library.root).findings == []


def test_a_journal_keeps_its_ranks_and_takes_no_late_word_of_the_case(library, marked_lab, traces):
    remove_case(library, CASE)
    library.journal.extend(marked_lab[3], shown(CASE, "next"))
    journal = library.journal.of(marked_lab[3])
    assert [[match.case_id for match in showing.matches] for showing in journal.showings] == [
        ["next", "(removed)", "another library's"],
        ["(removed)", "next"],
    ]
    assert {verdict.case_id for verdict in journal.verdicts} == {"next", "another library's"}
    assert found_in(library.root, traces) == {}


def test_an_earlier_report_and_what_a_model_noted_go_with_the_case(library, lab, traces):
    (table := lab / "again.csv").write_text(f"case_id,report\n{CASE},Wombat.", "utf-8")
    import_cases(library.root, CaseSource(table))
    mishaps.train(library.root)
    remove_case(library, CASE)
    assert found_in(library.root, [*traces, b"Wombat"]) == {}


def test_an_import_that_is_undone_is_in_no_file(library, traces):
    remove_case(library, CASE)
    add_case(library.root)
    Engine(library).index()
    assert len(found_in(library.root, traces)) > 2
    library.history.undo()
    assert found_in(library.root, traces) == {}


def test_a_case_that_comes_back_is_encoded_again(library):
    features = tiles(library, CASE)
    remove_case(library, CASE)
    add_case(library.root)
    assert Engine(library).index().encoded_tiles > 0
    assert mishaps.encode_views(library.root).encoded_tiles > 0
    assert tiles(library, CASE) == features


def test_a_removed_slide_is_in_no_file(library, marked_lab, traces):
    of_report = cached(library, "reports-*", "SELECT substr(terms, 1, 48) FROM reports")
    of_slide = {*marked_lab[2], *(vectors(library) & set(traces) - of_report)}
    remove_slide(library, library.case(CASE).slide_ids[0])
    assert found_in(library.root, of_slide) == {}
    assert library.reports.texts([CASE]) == {CASE: REPORT}


def test_a_removed_path_is_in_no_file(library):
    before, view = vectors(library), View(library.case(CASE).slide_ids[0], 13, 17, 101, 103)
    path_id = library.paths.record(None, [view], "reader-pangolin")
    library.paths.finish(path_id, Conclusion(("Axolotl",)))
    mishaps.encode_views(library.root)
    traces = [b"pangolin", b"xolotl", b"13,17,101,103", b"13, 17, 101, 103"]
    assert all(found_in(library.root, [trace]) for trace in traces[:3])
    remove_path(library, path_id)
    assert found_in(library.root, traces) == {}
    assert Engine(library).index().encoded_tiles == 0
    assert vectors(library) == before


def test_a_removed_case_is_in_no_stopped_run_and_no_list_of_slides_left_out(unindexed, lab, traces):
    def stop(stage, done, total):
        if stage.startswith("Fitting"):
            raise InterruptedError

    with pytest.raises(InterruptedError):
        Engine(unindexed, stop).index()
    (store,) = tissue_stores(unindexed)
    key = unindexed.slide(unindexed.case(CASE).slide_ids[0]).content_key
    store.note_left_out({key: "narwhal.png is damaged."})
    assert len(found_in(store.folder, traces)) == 2
    remove_case(unindexed, CASE)
    assert found_in(unindexed.root, traces) == {}


def test_a_tissue_index_goes_with_the_last_model_of_its_encoder(library):
    name = library.state().active_model
    shutil.copytree(library.models_folder / name, library.models_folder / "other")
    delete_model(library, "other")
    assert tissue_stores(library)
    put_in_use(library, stored_model(library, "untrained"))
    delete_model(library, name)
    assert tissue_stores(library) == []


def test_sqlite_keeps_no_copy_of_a_row_that_it_once_moved(tmp_path):
    library, random = Library(tmp_path / "a"), np.random.default_rng(0)
    ids = [f"case-{number:x}-" for number in random.integers(2**40, size=3000)]
    with library.catalogue.write() as db:
        rows = ((key, "x" * random.integers(10, 900)) for key in ids)
        db.executemany("INSERT INTO cases (id, patient_id, report) VALUES (?, 'p', ?)", rows)
        db.executemany("DELETE FROM cases WHERE id = ?", zip(ids[1:1000]))
    remove_case(library, ids[0])
    assert found_in(library.root, [key.encode() for key in ids[:1000]]) == {}


@on_posix
@pytest.mark.parametrize(
    "fatal",
    [
        "napari_shir.library.erasure.schedule.count_removals",
        "napari_shir.library.embeddings.pack_files.flush",
        "napari_shir.library.erasure.traces.blank_rows",
        "napari_shir.library.embeddings.tissue_packs.write_pack",
        "napari_shir.library.erasure.schedule.erase_caches",
    ],
)
def test_a_killed_removal_is_finished_when_the_library_is_opened(library, traces, fatal):
    features, call = tiles(library, "next"), 2 if fatal.endswith("count_removals") else 1
    assert apart(killed_after, fatal, call, mishaps.remove_case, library.root, CASE) is None
    assert CASE not in [case.case_id for case in Library(library.root).cases()]
    assert found_in(library.root, traces) == {}
    assert tiles(library, "next") == features
    assert check_library(library.root).findings == []


def test_a_removal_during_indexing_stops_nothing_and_leaves_nothing(unindexed, traces):
    def remove_once(stage, done, total):
        if stage.startswith("Sampling") and unindexed.reports.texts([CASE]):
            remove_case(unindexed, CASE)

    assert Engine(unindexed, remove_once).index().problems == []
    assert found_in(unindexed.root, traces) == {}


@on_posix
def test_a_reader_of_a_read_only_library_drops_their_copy_of_its_caches(
    library, traces, tmp_path, monkeypatch
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "own"))

    def borrowed():
        with read_only(library.root):
            return found_in(as_a_user(lambda: Library(library.root).cache_folder), traces)

    assert borrowed()
    remove_case(library, CASE)
    assert borrowed() == {}


@on_posix
def test_a_job_whose_lock_may_not_be_opened_keeps_nobody_from_the_library(library, traces):
    with postponing_erasure(library):
        remove_case(library, CASE)
        (lock,) = library.cache_folder.glob("job-*.lock")
        lock.chmod(0o444)  # as another user's is
        assert as_a_user(lambda: len(Library(library.root).cases())) == len(library.cases())
    assert found_in(library.root, traces) == {}


@on_posix
def test_a_case_that_version_1_removed_is_erased(tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "fixtures" / "library-v1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    root = tmp_path / "archive"
    with closing(sqlite3.connect(root / "library.sqlite")) as db, db:
        db.execute("PRAGMA foreign_keys = ON")
        db.execute("PRAGMA secure_delete = OFF")
        case_id, fingerprint = db.execute("SELECT case_id, fingerprint FROM slides").fetchone()
        query = "SELECT spec, pack, position FROM stored_tiles WHERE instr(slide_key, ?)"
        spec, pack, position = db.execute(query, (fingerprint,)).fetchone()
        db.execute("DELETE FROM slides WHERE case_id = ?", (case_id,))
        db.execute("DELETE FROM cases WHERE id = ?", (case_id,))
        db.execute("DELETE FROM paths WHERE id NOT IN (SELECT path_id FROM views)")
    tile = read_rows(root / "features" / spec / pack, [position])[position].tobytes()
    traces = [case_id.encode(), fingerprint.encode(), tile]
    assert len(found_in(root, traces)) == 2
    with read_only(root):
        as_a_user(lambda: back_up(Library(root), tmp_path / "copy"))
    assert found_in(tmp_path / "copy", traces) == {}
    assert check_library(root).findings == []
    assert found_in(root, traces) == {}
