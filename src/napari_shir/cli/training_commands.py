"""Commands that encode and learn from the archive: index, train, models, evaluate."""

from pathlib import Path
from typing import Annotated

import typer

from napari_shir.cli import encoder_commands, options, output
from napari_shir.cli.evaluation_tables import show_evaluation
from napari_shir.options import KEPT_PATCHES, SAMPLED_PATCHES, EvaluateOptions, TrainOptions
from napari_shir.system.quick_imports import quick_imports
from napari_shir.wording import counted

Recipe = Annotated[str, typer.Option(metavar="NAME", help="default, frozen, quick or paper.")]
Scale = Annotated[
    float | None,
    typer.Option(metavar="MPP", help="0.25, 0.5, 1 or 2 µm/px. By default, a probe chooses."),
]
EncoderName = Annotated[
    str | None,
    typer.Option(metavar="NAME", help=encoder_commands.NAME_HELP),
]


def index(
    library: options.LibraryFolder,
    scheduler: options.Scheduler = None,
    as_json: options.AsJson = False,
    for_viewer: options.ForViewer = False,
) -> None:
    """Index all tissue of the diagnosed cases. A run that was stopped goes on where it was."""
    with output.progress_display(for_viewer) as progress:
        engine = options.open_engine(library, progress)
        report = engine.index(scheduler)
    searchable = engine.status().searchable_cases
    output.say_problems(report.problems)
    counts = {"encoded_tiles": report.encoded_tiles, "searchable_cases": searchable}
    encoded = counted(report.encoded_tiles, "tile")
    text = f"Encoded {encoded}; {counted(searchable, 'case')} can be recommended."
    output.show_result(as_json, counts | {"problems": report.problems}, text)


def train(
    library: options.LibraryFolder,
    recipe: Recipe = "default",
    scale: Scale = None,
    encoder: EncoderName = None,
    activate: Annotated[
        bool, typer.Option("--activate", help="Use the model even if it fails its checks.")
    ] = False,
    scheduler: options.Scheduler = None,
    as_json: options.AsJson = False,
    for_viewer: options.ForViewer = False,
) -> None:
    """Learn the cases' labels from their slides and reports, and put the new model to use."""
    with output.progress_display(for_viewer) as progress:
        opened = options.open_library(library)  # a wrong folder is reported before torch loads
        opened.require_writable("it cannot keep a new model")
        with quick_imports():
            from napari_shir.api.verdict import verdicts
            from napari_shir.training import job

        settings = TrainOptions(recipe, scale, encoder, activate, scheduler)
        chart = output.report_to_viewer if for_viewer else None
        report = job.train(opened, settings, progress, chart)
    output.say_problems(report.problems)
    if as_json:
        output.show_json(report.model_dump())
    else:
        state = "fine-tuned" if report.fine_tuned else "frozen"
        output.show(report.summary())
        for verdict in verdicts(report):
            output.show(verdict.trial())
        output.show(report.validation_summary())
        if report.encoder:
            output.show(f"Encoder: {report.encoder}, {state} (licence: {report.encoder_licence}).")
        output.show_table(report.table(), "  ")
        for note in report.table_notes():
            output.show(f"  {note}")
    for part in {part.model: part for part in (report, report.reports) if part}.values():
        name = "The model of reports" if part is report.reports else "The model of slides"
        if not part.activated:
            output.say(f"{name} was held back. {part.reason} To use it all the same:")
            output.say(f'  shir models "{library}" --use {part.model}')
        elif part.reason:
            output.say(f"{name} is in use, as you asked, though it failed a check. {part.reason}")


def models(
    library: options.LibraryFolder,
    use: Annotated[str | None, typer.Option(metavar="NAME", help="Switch to this model.")] = None,
    delete: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Delete a model, and what no other model needs."),
    ] = None,
    as_json: options.AsJson = False,
    for_viewer: options.ForViewer = False,
) -> None:
    """List the library's models, switch to one, or delete one that is not in use."""
    from napari_shir.library.models.store import HEADINGS, delete_model, stored_model, stored_models

    opened = options.open_library(library)
    if use is not None:
        chosen = stored_model(opened, use)
        opened.require_writable("its model cannot be changed")
        from napari_shir.training.switching import switch_to

        with output.progress_display(for_viewer) as progress:
            output.say_problems(switch_to(opened, chosen, progress))
    if delete is not None:
        delete_model(opened, delete)
    listed = stored_models(opened)
    if as_json:
        output.show_json([model.model_dump(mode="json") for model in listed])
    else:
        output.show_table([("Name", *HEADINGS), *((m.name, *m.cells()) for m in listed)])


def evaluate(
    library: options.LibraryFolder,
    recipe: Recipe = "default",
    scale: Scale = None,
    encoders: encoder_commands.Compared = None,
    sample: encoder_commands.Sample = None,
    exclude_same: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="Leave out matches that share this value, as site."),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="For the results; by default, in the library."),
    ] = None,
    keep_models: Annotated[
        bool, typer.Option("--keep-models", help="Save each fold's model with the results.")
    ] = False,
    relevance: Annotated[
        str | None, typer.Option(metavar="CATEGORY", help="Judge by this, as pT, not by label.")
    ] = None,
    patches: Annotated[
        bool, typer.Option(help="With slides and reports, also run the paper's slide ranking.")
    ] = True,
    sampled_patches: options.SampledPatches = SAMPLED_PATCHES,
    kept_patches: options.KeptPatches = KEPT_PATCHES,
    site_folds: Annotated[
        bool | None,
        typer.Option(
            "--site-folds/--no-site-folds",
            help="Also train folds of whole sites. By default, if the table has no folds.",
        ),
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Cross-validate by patient and across sites, beside baselines. The model in use is kept."""
    names = encoders or []
    if len(names) > 1 or sample is not None:
        encoder_commands.compare(
            library, names, sample, scale, exclude_same, relevance, out, as_json
        )
        return
    encoder = names[0] if names else None
    with output.progress_display() as progress:
        engine = options.open_engine(library, progress)
        settings = (recipe, scale, encoder, exclude_same, out, keep_models, relevance)
        patching = (patches, sampled_patches, kept_patches)
        result = engine.evaluate(EvaluateOptions(*settings, *patching, site_folds))
    if as_json:
        output.show_json(result.model_dump(mode="json"))
    else:
        show_evaluation(result)
    for note in result.notes:
        output.say(note)
    output.say(f"The report is {result.folder / 'report.html'}.")
