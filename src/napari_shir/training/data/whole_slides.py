"""Whole slides and wide views as a model reads them: a few fields, chosen from the tissue index."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache, partial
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
_WIDE_VIEWS_A_READING = 12  # each becomes up to 16 fields, which all have to be encoded
_CACHED_SLIDES, _CACHED_AREAS = 2, 256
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
    """Replace proposed views and a reading's wide views with the fields that a query would read.

    No case's label affects the choice. The `scorer` must be of the encoder that made the index.
    """
    chooser, found = _FieldChooser(index, scorer), []
    whole_slides: dict[str, set[Region]] = {}
    for done, path in enumerate(paths, 1):
        if path.is_proposed:
            found.append(own := _slides_as_fields(path, chooser))
            whole_slides[path.case.case_id] = set(own.regions)
        else:
            own = _wide_views_as_fields(path, chooser)
            # A mere glance at a slide repeats its fields, and would double their part in training.
            if own is path or not whole_slides.get(path.case.case_id, set()) >= set(own.regions):
                found.append(own)
        progress("Choosing fields", done, len(paths))
    return [path for path in found if path.views]


class _FieldChooser:
    """Chooses the fields of wide regions. A case's readings share slides, and often a glance."""

    def __init__(self, index: ArchiveIndex, scorer: TileScorer | None) -> None:
        self.index, self._scorer = index, scorer
        self._tissue = lru_cache(_CACHED_SLIDES)(partial(_read, index=index))
        self.fields_of = lru_cache(_CACHED_AREAS)(self._choose)

    def is_wide(self, region: Region) -> bool:
        generation = self.index.generation
        return bool(generation and fields.is_wide(region, generation.scale))

    def _choose(self, region: Region) -> list[fields.TissueField] | None:
        """Return None for a slide that the index lacks. Encoding it will say why it is left out."""
        if not (self.index.projection and (tissue := self._tissue(region.slide))):
            return None
        area = region.rect.intersection(region.slide.bounds) or region.rect
        return fields.choose_fields(tissue, area, self.index.projection, self._scorer)


def _wide_views_as_fields(path: ArchivePath, chooser: _FieldChooser) -> ArchivePath:
    """Expand a reading's wide views in place. Each field keeps the view that it stands for."""
    wide = [n for n, region in enumerate(path.regions) if chooser.is_wide(region)]
    if not wide:
        return path
    spread = np.linspace(0, len(wide) - 1, min(len(wide), _WIDE_VIEWS_A_READING)).round()
    skipped = set(wide) - {wide[int(n)] for n in spread}
    views, regions, telling = list[View](), list[Region](), list[_SlideField]()
    for n, (view, region) in enumerate(zip(path.views, path.regions, strict=True)):
        if n in skipped:
            continue
        own = chooser.fields_of(region) if n in wide else None
        parts = [region] if own is None else [Region(region.slide, field.rect) for field in own]
        views += [view] * len(parts)
        regions += parts
        telling += [(region.slide, field) for field in own or () if field.is_telling]
    # Every wide view has telling fields, lesion or not, so only the best can be suspects.
    telling.sort(key=lambda each: -each[1].score)
    return replace(path, views=tuple(views), regions=tuple(regions), field_labels=_labels(telling))


def _slides_as_fields(path: ArchivePath, chooser: _FieldChooser) -> ArchivePath:
    ids = {r.slide: view.slide_id for r, view in zip(path.regions, path.views, strict=True)}
    by_slide, whole = list[list[_SlideField]](), list[Region]()
    for slide in ids:
        if not chooser.is_wide(all_of_it := Region(slide, slide.bounds)):
            whole.append(all_of_it)
        elif (own := chooser.fields_of(all_of_it)) is not None:
            by_slide.append([(slide, field) for field in own])
        else:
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
    return replace(path, views=views, regions=regions, field_labels=_labels(telling))


def _labels(telling: Iterable[_SlideField]) -> dict[str, str]:
    return {Region(slide, field.rect).key: field.label for slide, field in telling if field.label}


def _in_turn(slides: Iterable[list[_SlideField]]) -> list[_SlideField]:
    """List every slide's first field, then every slide's second, and so on."""
    return list(filter(None, chain(*zip_longest(*slides))))


def _is_wide(slide: SlideFile, index: ArchiveIndex) -> bool:
    whole = Region(slide, slide.bounds)
    return bool(index.generation and fields.is_wide(whole, index.generation.scale))


def _read(slide: SlideFile, index: ArchiveIndex) -> TissueVectors | None:
    stored = index.generation.slides.get(slide.content_key) if index.generation else None
    return stored.read() if stored else None
