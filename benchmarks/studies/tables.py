"""A study's stored results as a Markdown table, with intervals from resampling patients."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from benchmarks.studies.catalogue import Study
from benchmarks.studies.costs import view_gflop
from benchmarks.studies.measured import Measured
from benchmarks.studies.methods import PATH_LENGTHS
from benchmarks.studies.runner import Runner

_METRICS = ("P@5", "MAP")


def table(runner: Runner, study: Study, rows: Sequence[Measured]) -> str:
    """Write a study's table in Markdown, with notes on the rows that did not run."""
    lines = [f"### {study.title}", ""]
    if rows:
        columns = _by_length(rows) if study.is_by_length else _by_row(runner, study, rows)
        columns = {head: cells for head, cells in columns.items() if any(cells)}
        cells = [columns, ["---"] * len(columns), *zip(*columns.values(), strict=True)]
        lines += [f"| {' | '.join(line)} |" for line in cells]
        lines += ["", *_footnotes(runner, rows)]
    if study.remark:
        lines.append(study.remark)
    shown, left_out = {own.row for own in rows}, defaultdict(dict)
    for row in study.rows:
        if row not in shown:
            cause = runner.obstacle(row.variant) or "no results with these options"
            left_out[cause][row.name] = None
    lines += [f"Not run ({cause}): {'; '.join(names)}." for cause, names in left_out.items()]
    return "\n".join([*lines, ""])


def _footnotes(runner: Runner, rows: Sequence[Measured]) -> Iterator[str]:
    first = rows[0]
    yield (
        f"{len(first.results)} of {len(runner.folds)} folds, {len(first.patients):,} queries "
        f"from {len(set(first.patients)):,} patients."
    )
    if any(not (own.row.variant.scale or own.row.variant.is_product) for own in rows):
        yield f"The studies' own rows are at {runner.scale:g} µm/px, unless they name a scale."
    if runner.most_epochs:
        yield f"Training was cut to --epochs {runner.most_epochs}."
    if others := [own.row.name for own in rows if own.patients != first.patients]:
        yield f"Other queries have tissue in these, so they are not paired: {'; '.join(others)}."
    if any(own.row.variant.view == "no-edges" for own in rows) and (
        first.results[0].windows_per_view == 1
    ):
        yield "Every view has one window and so no edges: this table says nothing of graphs."


def _by_row(runner: Runner, study: Study, rows: Sequence[Measured]) -> dict[str, list[str]]:
    in_paper = [*_METRICS, *study.columns][: max(len(own.row.in_paper) for own in rows)]
    return {
        "": [own.row.name for own in rows],
        **{metric: [_with_range(own, metric) for own in rows] for metric in _METRICS},
        "MAP against the first row": ["", *(_gain(own, rows[0]) for own in rows[1:])],
        **{column: [_cell(runner, own, column) for own in rows] for column in study.columns},
        f"Paper: {' / '.join(in_paper)}": [_figures(own.row.in_paper) for own in rows],
    }


def _by_length(rows: Sequence[Measured]) -> dict[str, list[str]]:
    columns = defaultdict(list, {"Views, at most": list(map(str, PATH_LENGTHS))})
    for own in rows:
        for metric in _METRICS:
            columns[f"{own.row.name}: {metric}"].append(_with_range(own, metric))
    return columns


def _with_range(own: Measured, metric: str) -> str:
    values = own.values(metric)
    return "{:.3f} ({:.2f} to {:.2f})".format(values.mean(), *own.range_of(values))


def _gain(own: Measured, reference: Measured) -> str:
    """In bold where its interval leaves out zero."""
    if own.patients != reference.patients:  # at another scale, a case may have no tissue
        return ""
    gains = own.values("MAP") - reference.values("MAP")
    low, high = own.range_of(gains)
    mean = f"{gains.mean():+z.3f}"
    return f"{f'**{mean}**' if low > 0 or high < 0 else mean} ({low:+.3f} to {high:+.3f})"


def _cell(runner: Runner, own: Measured, column: str) -> str:
    result = own.results[0]
    match column:
        case "Codes":
            counts = [result.distinct_codes for result in own.results]
            return " to ".join(map(str, sorted({min(counts), max(counts)})))
        case "Loss" | "Gap":
            return f"{own.curve(column.lower())[-1]:z.2f}"
        case "Nodes":
            return f"{result.windows_per_view:.0f}"
        case "GFLOP":
            counts = result.encoded_per_view, result.windows_per_view
            return f"{view_gflop(runner.encoder, *counts):.1f}"
    return f"{own.values(column).mean():.3f}"


def _figures(figures: Iterable[float]) -> str:
    return " / ".join(f"{figure:.{3 if figure <= 1 else 1}f}" for figure in figures)
