"""Reading outlines from GeoJSON as QuPath writes it, in full-resolution pixels."""

import json
import os
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from napari_shir.errors import ShirError
from napari_shir.paths.outline import Outline, as_label, enclosed
from napari_shir.wording import counted

MAX_FILE_MB = 20
MAX_RINGS, MAX_CORNERS = 500, 100_000  # napari's Shapes layer is slow with more
_MAX_COORDINATE_PX = 2**31
_EXPORT_LESS = "In QuPath, select only the annotations that you need, and export those."
# QuPath's names for objects that are not annotations: since version 0.3, and before it.
_DETECTIONS = ("detection", "cell", "tile")
_OLD_DETECTIONS = ("PathDetectionObject", "PathCellObject", "PathTileObject")
_DAMAGED = "damaged shape"


@dataclass(frozen=True)
class FoundOutlines:
    """The outlines in a file, and counts of the shapes that were skipped."""

    outlines: tuple[Outline, ...]
    skipped: Mapping[str, int]  # by kind, such as "point"

    @property
    def skipped_text(self) -> str:
        """A sentence that lists what was skipped, or "" if nothing was."""
        kinds = ", ".join(counted(count, kind) for kind, count in self.skipped.items() if count)
        return f"Skipped: {kinds}." if kinds else ""


def read_outlines(file: str | os.PathLike[str]) -> FoundOutlines:
    """Read a feature, a geometry, or a collection or list of them. Classes become labels."""
    file = Path(file)
    outlines: list[Outline] = []
    skipped: Counter[str] = Counter()
    ring_count = corner_count = 0
    for kind, coordinates, properties in _shapes(_load(file)):
        if kind != "Polygon":
            skipped[kind] += 1
        elif (rings := _rings(coordinates)) is None:
            skipped[_DAMAGED] += 1
        else:
            ring_count, corner_count = ring_count + len(rings), corner_count + sum(map(len, rings))
            if ring_count > MAX_RINGS or corner_count > MAX_CORNERS:
                raise ShirError(
                    f"{file.name} has more than {MAX_RINGS:,} outlines and holes, or "
                    f"{MAX_CORNERS:,} corners. {_EXPORT_LESS}"
                )
            polygons, name = enclosed(rings), _text(properties.get("name"))
            outlines += [Outline(polygon, _label(properties), name) for polygon in polygons]
            skipped.update([] if polygons else ["empty shape"])
    found = FoundOutlines(tuple(outlines), dict(skipped))
    if not outlines:
        parts = (f"{file.name} has no outline of an area.", found.skipped_text, _EXPORT_LESS)
        raise ShirError(" ".join(filter(None, parts)))
    return found


def _load(file: Path) -> Any:
    try:
        if file.stat().st_size > MAX_FILE_MB * 1e6:
            raise ShirError(f"{file.name} is larger than {MAX_FILE_MB} MB. {_EXPORT_LESS}")
        return json.loads(file.read_bytes())
    except OSError as error:
        raise ShirError(f"Cannot read {file}: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise ShirError(
            f"{file.name} is not GeoJSON. In QuPath, use File > Export objects as GeoJSON, "
            "without compression."
        ) from error


def _shapes(document: Any) -> Iterator[tuple[str, Any, dict[str, Any]]]:
    """Yield each "Polygon" with its coordinates and properties, and the kind of all else."""
    waiting: list[tuple[Any, dict[str, Any]]] = [(document, {})]
    while waiting:
        node, properties = waiting.pop()
        match node:
            case [*parts] | {"features": [*parts]} | {"geometries": [*parts]}:
                waiting += [(part, properties) for part in reversed(parts)]
            case {"geometry": geometry}:
                own = node["properties"] if isinstance(node.get("properties"), dict) else {}
                kind = own.get("objectType") or own.get("object_type") or node.get("id")
                if kind in _DETECTIONS + _OLD_DETECTIONS:
                    yield "detection", None, own
                else:
                    waiting.append((geometry, own))
            case {"type": "Polygon", "coordinates": rings}:
                yield "Polygon", rings, properties
            case {"type": "MultiPolygon", "coordinates": [*polygons]}:
                yield from (("Polygon", rings, properties) for rings in polygons)
            case {"type": "Point" | "MultiPoint"}:
                yield "point", None, properties
            case {"type": "LineString" | "MultiLineString"}:
                yield "line", None, properties
            case _:
                yield _DAMAGED, None, properties


def _rings(coordinates: Any) -> list[Any] | None:
    try:
        rings = [np.array(ring, float)[:, [0, 1]] for ring in coordinates]
    except (ValueError, TypeError, IndexError, OverflowError):
        return None
    is_sound = all(ring.ndim == 2 and (abs(ring) < _MAX_COORDINATE_PX).all() for ring in rings)
    return rings if is_sound else None


def _label(properties: dict[str, Any]) -> str | None:
    match properties.get("classification"):
        case {"names": [*names]} | [*names]:  # a derived class, such as "Tumor: Positive"
            name = ": ".join(map(_text, names))
        case {"name": given} | given:
            name = _text(given)
    return as_label(name)


def _text(value: Any) -> str:
    return " ".join(value.split()) if isinstance(value, str) else ""
