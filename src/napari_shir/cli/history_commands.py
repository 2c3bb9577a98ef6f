"""Commands on a library's history: history, undo."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Annotated, Any

import typer

from napari_shir.cli import options, output
from napari_shir.wording import counted

if TYPE_CHECKING:
    from napari_shir.library.history.store import HistoryEntry

EntryId = Annotated[
    int | None, typer.Argument(metavar="[ID]", help="A change's number in `shir history`.")
]


def history(
    library: options.LibraryFolder, entry_id: EntryId = None, as_json: options.AsJson = False
) -> None:
    """List the imports, edits and merges that can be undone, or one's old and new values."""
    from napari_shir.library import Library

    stored = Library(library, create=False).history
    if entry_id is not None:
        entry, changes = stored.entry(entry_id), stored.changes(entry_id)
        if as_json:
            output.show_json(_as_json(entry) | {"changes": list(map(asdict, changes))})
        else:
            show_list(entry.description + " (undone)" * entry.undone, changes)
    elif as_json:
        output.show_json(list(map(_as_json, stored.entries())))
    elif entries := stored.entries():
        rows = [
            (e.id, f"{e.at.astimezone():%Y-%m-%d %H:%M}", "(undone) " * e.undone + e.description)
            for e in entries
        ]
        output.show_table([("ID", "When", "Change"), *rows])
    else:
        output.say("The library's history is empty.")


def undo(
    library: options.LibraryFolder, entry_id: EntryId = None, as_json: options.AsJson = False
) -> None:
    """Undo an import, an edit or a merge; by default the newest. Later work is kept."""
    from napari_shir.library import Library

    undone = Library(library, create=False).history.undo(entry_id)
    if as_json:
        output.show_json(asdict(undone) | {"entry": _as_json(undone.entry)})
        return
    output.show(f"Undid change {undone.entry.id}: {undone.entry.description}.")
    if overwrites := [change for change in undone.restored if change.is_overwrite]:
        lines = [replace(change, old=change.new, new=change.old) for change in overwrites]
        show_list(f"Put back {counted(len(lines), 'value')}", lines)
    if undone.kept:
        heading = f"Kept {len(undone.kept):,} as they are, because they were read or changed since"
        show_list(heading, [change.title for change in undone.kept])


def show_list(heading: str, lines: Sequence[object]) -> None:
    """A heading, and beneath it one line for each."""
    listed = "".join(f"\n  {' '.join(str(line).split())}" for line in lines)
    output.show(f"{heading}{':' if lines else '.'}{listed}")


def _as_json(entry: "HistoryEntry") -> dict[str, Any]:
    return asdict(entry) | {"at": entry.at.isoformat()}
