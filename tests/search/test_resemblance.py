from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest

from napari_shir.library.embeddings.tissue_packs import PackEntry, PackSet, TileSpan, write_pack
from napari_shir.search.regions.looks import look_at, refined
from napari_shir.search.regions.places import PlaceSearch
from napari_shir.search.regions.projection import Projection, normalised, parts
from napari_shir.search.resemblance import ResemblanceScale, path_likeness
from napari_shir.slides import Rect
from napari_shir.slides.tissue_vectors import TissueVectors

WIDTH, TILE, ONE = 48, Rect(0, 0, 224, 224), np.ones(1, np.float32)
KINDS = np.random.default_rng(0).normal(size=(8, WIDTH))


def slide_of(kind, seed):
    """Synthetic vectors of 3 × 3 tiles, scattered about one kind of tissue."""
    tiles = np.argwhere(np.ones((3, 3))).astype(np.int32)
    vectors = (kind + np.random.default_rng(seed).normal(size=(9, 2, 2, WIDTH))).astype(np.float16)
    tissue = np.ones((9, 2, 2), np.float16)
    return TissueVectors(str(seed), 1.0, 224, tiles, tiles * 224, vectors, tissue, True)


def look_like(kind, seed=1000):
    return look_at(slide_of(kind, seed), TILE)


class Archive:
    def __init__(self, kinds, copies=1):
        slides = (
            replace(slide_of(kind, number // copies), slide_key=f"{number:03}")
            for number, kind in enumerate(kinds)
        )
        with TemporaryDirectory() as name:  # so few slides are held in memory
            packs = PackSet([folder := Path(name)])
            write_pack(folder, (PackEntry(own, b"", TileSpan(0, 9, 9)) for own in slides), folder)
            packs.refresh()
            self.places, self.everyone = PlaceSearch(packs), np.ones(len(kinds), bool)
            self.places.follow()
        self.scale = ResemblanceScale(self.places, np.arange(len(kinds)))

    def best(self, look, allowed=None):
        found = self.places.similarities(look, self.everyone if allowed is None else allowed)
        return np.nanmax(found, keepdims=True)

    def is_unfamiliar(self, look, allowed=None):
        allowed = self.everyone if allowed is None else allowed
        return self.scale.is_unfamiliar([look], self.best(look, allowed), ONE, allowed)


def similarity(one, other):
    return (one.vectors @ other.vectors[0]).max()


@pytest.mark.parametrize(
    ("rows", "groups"),
    [
        (1, [range(8)]),
        (4, [range(4096)]),
        (300, [range(8)]),
        (50, [range(200), range(200, 350)]),
        (500, [range(200), range(200, 350)]),
    ],
)
@pytest.mark.parametrize("variation", [0, 1e-4, 1])
def test_any_sample_gives_one_projection_whose_vectors_fit_half_precision(rows, groups, variation):
    random = np.random.default_rng(0)
    samples, later = 5 + random.normal(size=(2, rows, groups[-1].stop)).astype(np.float32)
    samples = samples[:1] + variation * samples
    projection = Projection.fit(samples, groups)
    again = Projection.from_arrays(Projection.fit(samples.copy(), groups).arrays())
    np.testing.assert_array_equal(projection(later), again(later))
    assert np.abs(projection(later)).max() < np.finfo(np.float16).max
    vectors = normalised(projection(samples))
    if variation == 1 and rows > 1:
        np.testing.assert_array_equal((vectors @ vectors.T).argmax(1), np.arange(rows))
        np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-5)


def test_the_detail_is_of_the_texture_alone():
    samples = np.random.default_rng(0).normal(size=(100, 30)).astype(np.float32)
    projection = Projection.fit(samples, [range(20), range(20, 30)])
    kind, detail = parts(projection(samples + (np.arange(30) < 20)) - projection(samples))
    assert np.abs(kind).max() > 0.1 > 1e-4 > np.abs(detail).max()


def test_marks_move_a_query_towards_the_right_tissue_and_away_from_the_wrong():
    query, right, wrong = (
        look_like(KINDS[0] + KINDS[1]),
        look_like(KINDS[0], 1),
        look_like(KINDS[1], 2),
    )

    def lead(look):
        return similarity(look, look_like(KINDS[0], 3)) - similarity(look, look_like(KINDS[1], 4))

    both = lead(refined(query, [right], [wrong]))
    assert both > lead(refined(query, [right], [])) > lead(query) + 0.1
    assert both > lead(refined(query, [], [wrong])) > lead(query) + 0.1


def test_no_number_of_marks_loses_the_query():
    query = look_like(KINDS[0])
    near, far = ([look_like(kind, seed) for seed in range(100)] for kind in KINDS[:2])
    assert similarity(refined(query, [], near), query) > 0.3
    assert similarity(refined(query, far, []), query) > 0.3


def test_one_view_ranks_by_its_best_pair_and_a_path_also_by_the_rest_of_the_case():
    best, mean = np.array([[0.7, 0.6]] * 2), np.array([[0.1, 0.6]] * 2)
    assert path_likeness(best[:1], mean[:1], ONE).tolist() == [0.7, 0.6]
    assert path_likeness(best, mean, np.ones(2)).argmax() == 1


@pytest.mark.parametrize("patients", [0, 1, 2, 40])
def test_resemblance_rises_from_0_to_1_in_an_archive_of_any_size(patients):
    scale, look = Archive([KINDS[0]] * patients).scale, look_like(KINDS[0])
    ranks = [scale.resemblance(look, value) for value in np.linspace(-0.2, 0.9, 12)]
    assert 0 <= ranks[0] < 0.01 < 0.5 < scale.resemblance(look, 1) <= 1
    assert (np.diff(ranks) > 0).all()


def test_a_new_patients_best_match_has_a_resemblance_of_about_a_half():
    archive = Archive([*KINDS[:4]] * 10)
    looks = [look_like(KINDS[seed % 4], seed) for seed in range(100, 140)]
    ranks = [archive.scale.resemblance(look, archive.best(look)[0]) for look in looks]
    assert np.mean(ranks) == pytest.approx(0.5, abs=0.1)
    assert not any(map(archive.is_unfamiliar, looks))


def test_far_tissue_is_unfamiliar_and_unlike_even_at_a_usual_angle():
    archive = Archive([*KINDS[:4]] * 10)
    for look in (look_like(KINDS[5]), look_like(3 * KINDS[0] + 2 * KINDS[6])):
        assert archive.is_unfamiliar(look)
        assert archive.scale.resemblance(look, archive.best(look)[0]) < 0.1


def test_copies_filed_as_other_patients_do_not_make_a_new_patient_unfamiliar():
    archive = Archive([KINDS[0]] * 40, copies=4)
    new = (look_at(slide_of(KINDS[0], seed), Rect(0, 0, 672, 672)) for seed in range(100, 110))
    assert not any(map(archive.is_unfamiliar, new))
    assert archive.is_unfamiliar(look_like(KINDS[5]))


def test_under_five_patients_there_is_no_verdict():
    look = look_like(KINDS[5])
    assert not Archive([KINDS[0]] * 4).is_unfamiliar(look)
    assert Archive([KINDS[0]] * 5).is_unfamiliar(look)


def test_an_excluded_patient_does_not_make_tissue_familiar():
    archive, look = Archive([KINDS[5], *[KINDS[0]] * 20]), look_like(KINDS[5])
    assert not archive.is_unfamiliar(look)
    assert archive.is_unfamiliar(look, np.arange(21) > 0)


def test_a_rare_tissue_is_familiar_though_a_large_archives_sample_misses_it():
    rare = 2 * np.random.default_rng(1).normal(size=(8, WIDTH))
    archive = Archive([*rare, *[KINDS[0]] * 1000])
    assert not any(archive.is_unfamiliar(look_like(kind, 5000)) for kind in rare)
