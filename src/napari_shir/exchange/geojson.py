"""Export views and outlines as QuPath annotations, in full-resolution pixels."""

import colorsys
import json
import re
import uuid
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from napari_shir.exchange.document import FORMAT, Document, ExportedPath, ExportedView

Feature = dict[str, Any]


def features_by_slide(document: Document) -> dict[int, list[Feature]]:
    """Make a GeoJSON feature of each view and outline, grouped by slide id."""
    slides = {slide.id: slide for slide in document.slides}
    found: dict[int, list[Feature]] = {}

    def add(slide_id: int, key: str, rings: object, label: str | None, own: Feature) -> None:
        slide = slides[slide_id]
        source = {"slide": slide.name, "fingerprint": slide.fingerprint, "case_id": slide.case_id}
        # QuPath's metadata are text, and a null stops its import.
        metadata = {k: str(v) for k, v in (source | own.get("metadata", {})).items() if v}
        properties = {"objectType": "annotation", "isLocked": True, **own, "metadata": metadata}
        if label:
            properties["classification"] = {"name": label, "color": _colour(label)}
        found.setdefault(slide_id, []).append(
            {
                "type": "Feature",
                "id": str(uuid.uuid5(uuid.NAMESPACE_OID, key)),
                "geometry": {"type": "Polygon", "coordinates": rings},
                "properties": properties,
            }
        )

    for path in document.paths:
        for number, view in enumerate(path.views, 1):
            left, top, right, bottom = view.x, view.y, view.rect.right, view.rect.bottom
            ring = [(left, top), (right, top), (right, bottom), (left, bottom), (left, top)]
            own = _view_properties(path, number, view)
            add(view.slide_id, f"{path.uid}:{number}", [ring], view.label, own)
    for slide in document.slides:
        for outline in slide.outlines:
            key, named = f"{slide.fingerprint}:{outline.rings}", {"name": outline.name}
            add(slide.id, key, outline.rings, outline.label, named if outline.name else {})
    return found


def write_features(features: Iterable[Feature], file: Path) -> None:
    """Write features to one GeoJSON file."""
    collection = {"type": "FeatureCollection", "generator": FORMAT, "features": list(features)}
    file.write_text(json.dumps(collection, allow_nan=False) + "\n", "utf-8")


def write_slide_files(document: Document, by_slide: dict[int, list[Feature]], folder: Path) -> None:
    """Make a folder with a GeoJSON file for each slide, named after it."""
    folder.mkdir()
    for slide in (slide for slide in document.slides if slide.id in by_slide):
        name = re.sub(r"[^\w.-]", "_", slide.name)
        if (folder / f"{name}.geojson").exists():
            name += f"-{slide.fingerprint[:8]}"
        write_features(by_slide[slide.id], folder / f"{name}.geojson")


def _view_properties(path: ExportedPath, number: int, view: ExportedView) -> Feature:
    measurements = {"View": number, "Magnification": view.magnification}
    return {
        "name": f"{path.reader or path.origin} {number}",
        "color": _colour(view.label or path.uid),
        "measurements": {name: value for name, value in measurements.items() if value},
        "metadata": {
            "path_uid": path.uid,
            "reader": path.reader,
            "origin": path.origin,
            "purpose": path.purpose,
            "diagnosis": "; ".join(path.diagnosis),
            "confidence": path.confidence,
            "seen_at": view.seen_at and view.seen_at.isoformat(),
            "starred": view.starred and "true",
            "note": view.note,
        },
    }


def _colour(name: str) -> list[int]:
    """Choose a name's colour: the same in every file, and dark enough to show on glass."""
    hue = zlib.crc32(name.encode()) / 2**32
    return [round(255 * part) for part in colorsys.hsv_to_rgb(hue, 0.9, 0.7)]
