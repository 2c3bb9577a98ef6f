"""Recognising a slide by its content, so that it can be renamed or moved and found again.

`OpenSlides` keeps such slides open, for code that reads the same few many times.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path

from napari_shir.errors import SlideError, UnknownScaleError
from napari_shir.slides.features.file import FeatureFile
from napari_shir.slides.features.formats import is_feature_file
from napari_shir.slides.finding import is_ome_zarr
from napari_shir.slides.fingerprints import digest_every_byte, digest_files, sample_of
from napari_shir.slides.geometry import AS_STORED, Geometry
from napari_shir.slides.readers.dicom import dicom_members
from napari_shir.slides.readers.formats import as_slide_error, open_slide
from napari_shir.slides.rect import Rect
from napari_shir.slides.scale import supports
from napari_shir.slides.slide import Slide

# Where pixels are compressed, a change anywhere moves all that follows it, and the samples see it.
_UNCOMPRESSED_BYTES_PER_PX = 0.5


def content_key(
    slide_fingerprint: str, mpp: float, features_fingerprint: str | None = None, revision: int = 0
) -> str:
    """Return the name under which a slide's features are stored."""
    ending = f"+{features_fingerprint}" if features_fingerprint else ""
    ending += f"~{revision}" if revision else ""
    return f"{slide_fingerprint}@{mpp!r}{ending}"


@dataclass(frozen=True)
class SlideFile:
    """Describes a slide of known scale without holding it open.

    If it has `features`, searches and training read those and never its pixels. A slide that is
    known by its features alone has their file's path and fingerprint. Its `revision` rises when the
    same file comes to give other pixels, so that features of the earlier ones go unused.
    """

    path: Path
    fingerprint: str
    width: int
    height: int
    mpp: float
    features: FeatureFile | None = field(default=None, kw_only=True)
    geometry: Geometry = field(default=AS_STORED, kw_only=True)
    revision: int = field(default=0, kw_only=True)

    @property
    def has_image(self) -> bool:
        """Whether it has pixels to show, and not only features."""
        return not self.features or self.features.fingerprint != self.fingerprint

    @property
    def has_places(self) -> bool:
        """Whether its views can be told apart, which features without coordinates do not allow."""
        return not self.features or self.features.has_places

    @property
    def bounds(self) -> Rect:
        """The whole slide as a rectangle."""
        return Rect(0, 0, self.width, self.height)

    @property
    def stored_bounds(self) -> Rect:
        """The whole slide in its file's stored pixels, in which other programs count."""
        return self.geometry.stored_rect(self.bounds)

    @property
    def content_key(self) -> str:
        """The name under which its features are stored: all that they are made from."""
        imported = self.features.fingerprint if self.features else None
        return content_key(self.fingerprint, self.mpp, imported, self.revision)

    def supports(self, scale: float) -> bool:
        """Say whether it has enough detail for a scale. Imported features suit any."""
        return bool(self.features) or supports(self.mpp, scale)

    def open(self) -> Slide:
        """Open the slide, and refuse it if its content has changed since it was described."""
        if not self.has_image:
            raise SlideError(f"{self.path} holds only features. Import its slide to see it.")
        slide = open_slide(self.path, self.mpp)
        if slide.fingerprint != sample_of(self.fingerprint):
            raise SlideError(
                f"{self.path} has changed since it was added. Restore it, or import it again."
            )
        slide = slide.with_geometry(self.geometry)  # the one that its views were stored in
        if slide.bounds != self.bounds:
            raise SlideError(
                f"{self.path} was listed with another size by an earlier version. Run `shir check`."
            )
        return slide


@dataclass(frozen=True)
class Region:
    """A rectangle together with its slide, which is all that decides a view's features."""

    slide: SlideFile
    rect: Rect

    @property
    def searched(self) -> "Region":
        """The region itself, or all of its slide if that has no places."""
        return self if self.slide.has_places else Region(self.slide, self.slide.bounds)

    @cached_property
    def key(self) -> str:
        """A name for the region in caches and stores."""
        rect = self.rect
        return f"{self.slide.content_key}:{rect.x},{rect.y},{rect.width},{rect.height}"


KnownSlides = Callable[[str], Sequence[SlideFile]]  # those that have these samples


def by_sample(slides: Iterable[SlideFile]) -> KnownSlides:
    """Index slides by their samples, for the `known` argument of `describe_slide`."""
    grouped = defaultdict(list)
    for slide in slides:
        grouped[sample_of(slide.fingerprint)].append(slide)
    return lambda sample: grouped.get(sample, ())


def describe_slide(
    path: str | os.PathLike[str],
    mpp: float | None = None,
    known: KnownSlides = lambda sample: (),
    fallback_mpp: float | None = None,
) -> SlideFile:
    """Open a slide to find its fingerprint, size and scale.

    The scale is the first that exists of: `mpp`, that of the same slide among the `known` ones, the
    file's own, and `fallback_mpp`. With none of them, this raises `UnknownScaleError`.
    """
    slide = open_slide(path, mpp)
    alike = known(slide.fingerprint)
    own = fingerprint_among(slide.path, slide.fingerprint, alike)
    stored = next((each for each in alike if each.fingerprint == own), None)
    mpp = mpp or (stored.mpp if stored else slide.mpp) or fallback_mpp
    if mpp is None:
        raise UnknownScaleError(
            f"{path} states no believable scale. Give its µm/px, with --mpp or an mpp column."
        )
    revision = max(slide.revision, int(slide.geometry != AS_STORED))  # also if it is not listed
    if stored:
        has_moved = (stored.bounds, stored.geometry) != (slide.bounds, slide.geometry)
        revision = max(revision, stored.revision + has_moved)
    described = slide.path.resolve(), own, slide.width, slide.height, float(mpp)
    return SlideFile(*described, geometry=slide.geometry, revision=revision)


def fingerprint(path: Path) -> str:
    """Digest samples of a slide, or all of a file of features. Its name and place do not count."""
    with as_slide_error(path):
        if is_feature_file(path):
            return digest_every_byte([path])
        if is_ome_zarr(path):
            return open_slide(path).fingerprint
        return digest_files((dicom_members(path) or [path])[:1])


def fingerprint_among(path: Path, sample: str, alike: Sequence[SlideFile]) -> str:
    """Return a file's fingerprint, given the known slides that have the same samples.

    If the file is one of them it gets that slide's fingerprint, and otherwise a new one. Only a
    file that shares its samples with a known slide in another place is read whole.
    """
    if here := [slide for slide in alike if slide.path == path.resolve()]:
        return here[0].fingerprint
    if not (alike and _samples_can_miss(path, alike[0])):
        return sample
    whole = _digest_whole(path)
    first = next((slide for slide in alike if slide.fingerprint == sample), None)
    if first is None or any(slide.fingerprint == whole + sample for slide in alike):
        return whole + sample
    # With the first out of reach there is nothing to compare, and this is taken for it, moved.
    is_another = holds_slide(first.path, sample) and _digest_whole(first.path) != whole
    return whole + sample if is_another else sample


def identify(path: Path, long_ones: Collection[str]) -> str:
    """Return the fingerprint that a library would list this file under, or "" if it is unreadable.

    `long_ones` are the library's `long_fingerprints`.
    """
    with suppress(SlideError, OSError):
        sample = fingerprint(path)
        is_shared = sample in map(sample_of, long_ones)
        return own if is_shared and (own := _digest_whole(path) + sample) in long_ones else sample
    return ""


def holds_slide(path: Path, slide_fingerprint: str) -> bool:
    """Say whether a file exists and has this slide's samples."""
    with suppress(SlideError):
        return fingerprint(path) == sample_of(slide_fingerprint)
    return False


def _samples_can_miss(path: Path, slide: SlideFile) -> bool:
    if is_ome_zarr(path):  # each chunk is a file of its own
        return True
    least_bytes = _UNCOMPRESSED_BYTES_PER_PX * slide.width * slide.height
    return _content_files(path)[0].stat().st_size >= least_bytes


def _digest_whole(path: Path) -> str:
    with as_slide_error(path):
        return digest_every_byte(_content_files(path))


def _content_files(path: Path) -> list[Path]:
    if is_ome_zarr(path):
        return sorted(filter(Path.is_file, path.rglob("[!.]*")), key=Path.as_posix)
    return (dicom_members(path) or [path])[:1]


class OpenSlides:
    """Keeps open the `most` slides that were used last. Any thread may call it.

    A file that changes or goes is still noticed, because a `Slide` checks before every read.
    """

    def __init__(self, most: int) -> None:
        self._open = lru_cache(most)(lambda file: file.open())

    def open(self, file: SlideFile) -> Slide:
        """Return the slide, opening it unless it is open already."""
        return self._open(file)

    def clear(self) -> None:
        """Let go of every slide, so that its file is released and is opened afresh next time."""
        self._open.cache_clear()
