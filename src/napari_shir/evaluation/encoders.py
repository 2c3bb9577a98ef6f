"""Compares encoders on a sample of an archive: the same cases and tiles, and no fine-tuning."""

import time
import uuid
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from napari_shir.atomic import scratch_folder
from napari_shir.errors import ModelError, ShirError
from napari_shir.evaluation.dataset import groups_by_column, load_dataset
from napari_shir.evaluation.encoder_scores import Figures, SampleSplit, sample_cases
from napari_shir.library import Case, Library, case_slides, have_two_diagnoses, postponing_erasure
from napari_shir.library.models.encoders import require_choice
from napari_shir.library.models.indexing_time import archive_size
from napari_shir.library.scale import first_tissue_scale
from napari_shir.library.sites import site_column, sites_in
from napari_shir.metrics.labels import labels_of
from napari_shir.model.codes import Floats, unit
from napari_shir.model.encoders.encoder import Encoder
from napari_shir.model.runtime.devices import device_name
from napari_shir.model.runtime.interface import fastest_runtime
from napari_shir.model.runtime.torch_runtime import THREADS
from napari_shir.model.trained import frozen_encoder
from napari_shir.options import COMPARED_CASES
from napari_shir.progress import Progress, no_progress
from napari_shir.slides import Pixels, Region, SlideFile
from napari_shir.slides.scale import check_model_scale
from napari_shir.training.data.sampling import CaseRegions, TileSampler
from napari_shir.training.encoder_choice import named_encoder
from napari_shir.training.job import model_in_use
from napari_shir.wording import counted

TILES_A_CASE = 16
FEWEST_CASES, MOST_CASES = 4, 2000


@dataclass(frozen=True)
class CompareOptions:
    """The settings of `compare_encoders`, which are those of `shir evaluate` with several encoders.

    Args:
        sample: At most how many cases are encoded, with 16 tiles of each.
        scale: The tiles' µm/px. By default, the finest at which any of the encoders would index.
        exclude_same: The column that names the cases' sites. By default it is found by its header.
        relevance: A report category, such as "pT", to judge matches by in place of the labels.
    """

    sample: int = COMPARED_CASES
    scale: float | None = None
    exclude_same: str | None = None
    relevance: str | None = None


class ComparedEncoder(BaseModel, frozen=True):
    """How one encoder did, and what it costs."""

    name: str
    licence: str
    in_use: bool
    tiles_per_second: float  # of the encoder alone, as measured
    index_scale: float
    index_seconds: float | None  # for the whole archive, at that speed and scale
    by_patient: Figures
    across_sites: Figures | None


class EncoderComparison(BaseModel, frozen=True):
    """The result of `compare_encoders`. The library's own encoder comes first."""

    format_version: int = 1
    cases: int
    patients: int
    labels: tuple[str, ...]
    tiles: int
    scale: float
    device: str
    site_column: str | None  # None if there are no figures across sites
    chance: float  # the P@5 of a random ranking
    chance_across_sites: float | None
    encoders: list[ComparedEncoder]
    notes: list[str]


class _Candidate(NamedTuple):
    """An encoder that has been checked. Only one is held in memory at a time."""

    given: str | None  # as the user named it; None for the library's own
    name: str
    licence: str
    index_scale: float


def compare_encoders(
    library: Library,
    names: Sequence[str],
    options: CompareOptions | None = None,
    progress: Progress = no_progress,
) -> EncoderComparison:
    """Cross-validate these encoders and the library's own on a sample. The library is unchanged.

    Args:
        library: The library whose cases are sampled.
        names: The encoders, as `shir import --encoder` takes them.
        options: The sample's size, its scale, and what counts as relevant.
        progress: Called with `(stage, done, total)`. Raise in it to cancel.

    Returns:
        Each encoder's figures by cosine and by probe, its speed, and its time for the archive.

    Raises:
        ModelError: An encoder cannot be loaded, or the library has imported features.
        ShirError: An option is invalid, or the cases are too few to split.
    """
    options = options or CompareOptions()
    require_choice(library)
    if not FEWEST_CASES <= options.sample <= MOST_CASES:
        raise ShirError(
            f"--sample must be from {FEWEST_CASES} to {MOST_CASES:,} cases, not {options.sample}."
        )
    scale = None if options.scale is None else check_model_scale(options.scale)
    slides, relevance = case_slides(library), options.relevance
    every = load_dataset(library, relevance, progress).cases if relevance else library.cases()
    every = [case for case in every if case.labels and slides[case.case_id]]
    column, sites = _sites(every, options.exclude_same)
    sampled = sample_cases(every, options.sample)
    _require_enough(sampled, "The library has too few with H&E slides.")
    files = [slide for case in every for slide in slides[case.case_id]]
    candidates = _candidates(library, names, files, progress)
    scale = scale or min(each.index_scale for each in candidates)
    with postponing_erasure(library), scratch_folder("shir-encoders-") as scratch:
        tiles = _saved_tiles(sampled, slides, scale, scratch, progress)
        cases = [case for case in sampled if case.case_id in tiles]
        advice = "Check that the slides' drive is connected, or give a coarser --scale."
        _require_enough(cases, f"Too few gave a tile at {scale:g} µm/px. {advice}")
        saved = [tiles[case.case_id] for case in cases]
        tile_count = sum(len(np.load(file, mmap_mode="r")) for file in saved)
        encoded = [_encode(_load(library, x.given), saved, scratch, progress) for x in candidates]
    by_patient = SampleSplit.by_patient(cases)
    by_site = SampleSplit.by_site(cases, [sites[case.case_id] for case in cases])
    has_sites, means = by_site.is_answerable, [own.means for own in encoded]
    figures = _figures(by_patient, means)
    across = _figures(by_site, means) if has_sites else None
    size, compared = archive_size(library), []
    for number, (each, own) in enumerate(zip(candidates, encoded, strict=True)):
        rate = tile_count / own.seconds
        compared.append(
            ComparedEncoder(
                name=each.name,
                licence=each.licence,
                in_use=each.given is None,
                tiles_per_second=rate,
                index_scale=each.index_scale,
                index_seconds=size.seconds(each.index_scale, rate, own.on_gpu) if size else None,
                by_patient=figures[number],
                across_sites=across[number] if across else None,
            )
        )
    notes = _notes(candidates, scale, every, sampled, cases)
    if column and not has_sites:
        notes.append(
            f"No label of the sample is at two sites ({column}), so no figure is across them."
        )
    return EncoderComparison(
        cases=len(cases),
        patients=len({case.patient_key for case in cases}),
        labels=labels_of(cases),
        tiles=tile_count,
        scale=scale,
        device=device_name(),
        site_column=column if has_sites else None,
        chance=by_patient.chance(),
        chance_across_sites=by_site.chance() if has_sites else None,
        encoders=compared,
        notes=notes,
    )


def _sites(cases: Sequence[Case], column: str | None) -> tuple[str | None, dict[str, set[str]]]:
    """Return the column that names the sites, if any does, and each case's sites by its id."""
    if column or not (found := site_column(cases)):
        return column, groups_by_column(cases, column)
    return found, {case.case_id: set(sites_in(case, found)) for case in cases}


def _require_enough(cases: Sequence[Case], cause: str) -> None:
    if not (have_two_diagnoses(cases) and SampleSplit.by_patient(cases).is_answerable):
        raise ModelError(
            f"Comparing encoders needs cases of two diagnoses, with several patients each. {cause}"
        )


def _load(library: Library, name: str | None) -> Encoder:
    if name is None:
        return frozen_encoder(library, model_in_use(library))
    return named_encoder(library, name)


def _candidates(
    library: Library, names: Sequence[str], slides: Sequence[SlideFile], progress: Progress
) -> list[_Candidate]:
    """Load each encoder once, so that one that is refused costs no wait for the others."""
    found: dict[str, _Candidate] = {}
    for done, given in enumerate(every := [None, *dict.fromkeys(names)]):
        progress("Loading the encoders", done, len(every))
        encoder = _load(library, given)
        card, scale = encoder.card, first_tissue_scale(slides, encoder.card.scale)
        is_taken = any(other.name == card.name for other in found.values())  # as files' may be
        name = given if given and is_taken else card.name
        found.setdefault(encoder.digest, _Candidate(given, name, card.licence, scale))
    progress("Loading the encoders", len(every), len(every))
    return list(found.values())


def _saved_tiles(
    cases: Sequence[Case],
    slides: Mapping[str | None, Sequence[SlideFile]],
    scale: float,
    folder: Path,
    progress: Progress,
) -> dict[str, Path]:
    """Read a sample of each case's tissue once, into a file for each case, by its id."""

    def save(tiles: Pixels, _: np.random.Generator) -> Path:
        np.save(file := folder / f"{uuid.uuid4().hex}.npy", tiles)
        return file

    regions = [CaseRegions(c, [Region(s, s.bounds) for s in slides[c.case_id]]) for c in cases]
    sampler = TileSampler(scale, TILES_A_CASE * len(cases), TILES_A_CASE, 0, THREADS)
    sample = sampler.take(regions, save, "Sampling tiles", progress)
    return {own.case.case_id: own.kept for own in sample}


class _EncodedSample(NamedTuple):
    means: Floats  # of each case's unit tile vectors, itself of unit length
    seconds: float
    on_gpu: bool


def _encode(
    encoder: Encoder, files: Sequence[Path], cache_folder: Path, progress: Progress
) -> _EncodedSample:
    progress(stage := f"Encoding with {encoder.card.name}", 0, len(files))
    runtime = fastest_runtime(encoder, cache_folder)

    def mean(file: Path) -> Floats:
        tiles = runtime(np.load(file)).mean((1, 2), np.float32)
        return unit(unit(tiles[:, : encoder.network_channels]).sum(0))

    runtime(np.load(files[0])[:1])  # the first call is slower, and is not timed
    pool, means, start_s = ThreadPoolExecutor(runtime.threads), [], time.perf_counter()
    try:
        for done, own in enumerate(pool.map(mean, files), 1):
            means.append(own)
            progress(stage, done, len(files))
    finally:
        pool.shutdown(cancel_futures=True)
    return _EncodedSample(np.stack(means), time.perf_counter() - start_s, runtime.device != "cpu")


def _figures(split: SampleSplit, means: Sequence[Floats]) -> list[Figures]:
    scores = list(map(split.score, means))
    return [split.figures(own, scores[0]) for own in scores]


def _notes(
    candidates: Sequence[_Candidate],
    scale: float,
    every: Sequence[Case],
    sampled: Sequence[Case],
    used: Sequence[Case],
) -> list[str]:
    notes = [
        f"{each.name} was compared at {scale:g} µm/px, and would index at {each.index_scale:g}. "
        f"To compare there, add --scale {each.index_scale:g}."
        for each in candidates
        if each.index_scale != scale
    ]
    if lost := len(sampled) - len(used):
        notes.append(f"No tile could be read at {scale:g} µm/px for {counted(lost, 'case')}.")
    if rare := len(labels_of(every)) - len(labels_of(sampled)):
        notes.append(
            f"The sample leaves out {counted(rare, 'rarer label')}; a larger one has more."
        )
    return notes
