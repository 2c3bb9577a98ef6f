"""Whole slides as a model reads them: a few fields, chosen from the tissue index."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain, zip_longest

import numpy as np

from napari_shir.indexing import fields
from napari_shir.library import ArchivePath, Case
from napari_shir.model.codes import Floats
from napari_shir.model.heads.tile_scorer import TileScorer
from napari_shir.paths import View
from napari_shir.progress import Progress, no_progress
from napari_shir.search.archive_index import ArchiveIndex
from napari_shir.slides import Region, SlideFile, TissueVectors
from napari_shir.training.first_fit import TILES_A_CASE, FirstFit, fit_scorer

_SLIDES_WORTH_OF_FIELDS = 3  # in one case, however many slides it has
_SlideField = tuple[SlideFile, fields.TissueField]


def make_first_fit(
    paths: Sequence[ArchivePath], index: ArchiveIndex, seed: int, progress: Progress
) -> FirstFit | None:
    """Make the first fit on these paths' cases. None if no slide is wide enough to need it."""
    slides: defaultdict[str, dict[SlideFile, None]] = defaultdict(dict)
    for path in paths:
        slides[path.case.case_id] |= dict.fromkeys(region.slide for region in path.regions)
    projection = index.projection
    if projection is None or not any(_is_wide(s, index) for own in slides.values() for s in own):
        return None

    def tiles_of(case: Case) -> Floats:
        """Sample a case's tissue evenly, by keeping the tiles with the lowest random priority."""
        random, priorities = np.random.default_rng(seed), np.empty(0)
        vectors = np.empty((0, projection.width), np.float32)
        for slide in slides[case.case_id]:
            if tissue := _read(slide, index):
                new = fields.scored_vectors(tissue, slide.bounds)
                vectors = np.concatenate([vectors, new])
                priorities = np.concatenate([priorities, random.random(len(new))])
                kept = priorities.argsort()[:TILES_A_CASE]
                vectors, priorities = vectors[kept], priorities[kept]
        return vectors

    cases = list({path.case.case_id: path.case for path in paths}.values())
    return fit_scorer(cases, tiles_of, projection, seed, progress)


def with_fields(
    paths: Sequence[ArchivePath],
    index: ArchiveIndex,
    scorer: TileScorer | None = None,
    progress: Progress = no_progress,
) -> list[ArchivePath]:
    """Replace each slide's proposed views with the fields that a query of it would read.

    No case's label affects the choice. The `scorer` must be of the encoder that made the index.
    """
    found = []
    for done, path in enumerate(paths, 1):
        found.append(_with_fields(path, index, scorer) if path.is_proposed else path)
        progress("Choosing fields", done, len(paths))
    return [path for path in found if path.views]


def _with_fields(path: ArchivePath, index: ArchiveIndex, scorer: TileScorer | None) -> ArchivePath:
    ids = {r.slide: view.slide_id for r, view in zip(path.regions, path.views, strict=True)}
    by_slide, whole = list[list[_SlideField]](), list[Region]()
    for slide in ids:
        if not _is_wide(slide, index):
            whole.append(Region(slide, slide.bounds))
        elif index.projection and (tissue := _read(slide, index)):
            own = fields.choose_fields(tissue, slide.bounds, index.projection, scorer)
            by_slide.append([(slide, field) for field in own])
        else:  # encoding them will say why the slide is left out
            whole += [region for region in path.regions if region.slide == slide]
    telling = _in_turn([(s, f) for s, f in own if f.is_telling] for own in by_slide)
    if len(by_slide) > 1:
        telling.sort(key=lambda each: -each[1].score)
    covering = _in_turn([(s, f) for s, f in own if not f.is_telling] for own in by_slide)
    telling = telling[: _SLIDES_WORTH_OF_FIELDS * fields.TELLING_FIELDS]
    chosen = telling + covering[: _SLIDES_WORTH_OF_FIELDS * fields.COVERING_FIELDS]
    regions = (*(Region(slide, field.rect) for slide, field in chosen), *whole)
    if regions == path.regions:
        return path
    views = tuple(View.of(ids[region.slide], region.rect) for region in regions)
    field_labels = {Region(slide, f.rect).key: f.label for slide, f in telling if f.label}
    return replace(path, views=views, regions=regions, field_labels=field_labels)


def _in_turn(slides: Iterable[list[_SlideField]]) -> list[_SlideField]:
    """List every slide's first field, then every slide's second, and so on."""
    return list(filter(None, chain(*zip_longest(*slides))))


def _is_wide(slide: SlideFile, index: ArchiveIndex) -> bool:
    whole = Region(slide, slide.bounds)
    return bool(index.generation and fields.is_wide(whole, index.generation.scale))


def _read(slide: SlideFile, index: ArchiveIndex) -> TissueVectors | None:
    stored = index.generation.slides.get(slide.content_key) if index.generation else None
    return stored.read() if stored else None
