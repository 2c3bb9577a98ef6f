"""The command that builds the tissue index."""

from napari_shir.cli import options, output
from napari_shir.cli.options import open_engine
from napari_shir.wording import counted


def index(
    library: options.LibraryFolder,
    scheduler: options.Scheduler = None,
    as_json: options.AsJson = False,
    for_viewer: options.ForViewer = False,
) -> None:
    """Index all tissue of the diagnosed cases. A run that was stopped goes on where it was."""
    with output.progress_display(for_viewer) as progress:
        engine = open_engine(library, progress)
        report = engine.index(scheduler)
    searchable = engine.status().searchable_cases
    output.say_problems(report.problems)
    if as_json:
        counts = {"encoded_tiles": report.encoded_tiles, "searchable_cases": searchable}
        output.show_json(counts | {"problems": report.problems})
    else:
        encoded = counted(report.encoded_tiles, "tile")
        output.show(f"Encoded {encoded}; {counted(searchable, 'case')} can be recommended.")
