"""One HTML file that needs no other, and no network."""

import base64
import io
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from napari_shir.errors import SlideError
from napari_shir.evaluation import plots
from napari_shir.evaluation.methods import PROBE
from napari_shir.evaluation.query_results import is_relevant
from napari_shir.evaluation.summary import METRICS, Comparison, Evaluation, Outcomes
from napari_shir.library import Case
from napari_shir.library.cases.archive import ArchivePath
from napari_shir.slides import Region
from napari_shir.wording import DISCLAIMER

_WORST_QUERIES = 8
_PICTURE_PX = 200


def write_report(
    file: Path, evaluation: Evaluation, outcomes: Outcomes, paths: Sequence[ArchivePath]
) -> None:
    own = outcomes[evaluation.recipe]
    regions = {path.case.case_id: path.regions for path in reversed(paths)}  # each case's first

    def pictures(case: Case, count: int) -> list[str]:
        return [
            uri for region in regions.get(case.case_id, ())[:count] if (uri := _picture(region))
        ]

    def curve(comparison: Comparison) -> str:
        return _data_uri("png", plots.precision_recall(comparison.precision_at_recall))

    # A case with several labels stands in the row of each, unless one of them was the answer.
    confusion = Counter(
        (label, outcome.diagnosis)
        for outcome in own
        for label in ([outcome.diagnosis] if outcome.scores["top-1"] else outcome.case.labels)
    )
    missed = [outcome for outcome in own if outcome.is_answerable and outcome.scores["P@5"] < 1]
    compared = {method: outcomes[method] for method in (PROBE, evaluation.recipe)}
    templates = Environment(
        loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined
    )
    page = templates.get_template("report.html").render(
        result=evaluation,
        metrics=METRICS,
        disclaimer=DISCLAIMER,
        curve=curve,
        reliability=_data_uri("png", plots.reliability(compared)),
        labels=sorted({*evaluation.classes, *filter(None, (o.diagnosis for o in own))}),
        confusion=confusion,
        worst=sorted(missed, key=lambda o: (o.scores["P@5"], -o.confidence))[:_WORST_QUERIES],
        pictures=pictures,
        is_relevant=is_relevant,
    )
    file.write_text(page, "utf-8")


def _picture(region: Region) -> str | None:
    with suppress(SlideError):
        rect = region.rect.intersection(region.slide.bounds) or region.slide.bounds
        stream = io.BytesIO()
        pixels = region.slide.open().thumbnail(rect, _PICTURE_PX)
        Image.fromarray(pixels).save(stream, "jpeg", quality=85)
        return _data_uri("jpeg", stream.getvalue())
    return None


def _data_uri(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
