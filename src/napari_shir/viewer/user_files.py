"""Files in the user's own data folder. They hold patients' data, so only that user may read."""

from pathlib import Path

import platformdirs

from napari_shir.atomic import staged


def user_folder(name: str) -> Path:
    """One of the plugin's folders. It may not exist yet."""
    return platformdirs.user_data_path("napari-shir", appauthor=False) / name


def make_private(folder: Path) -> None:
    """Make the folder if need be."""
    folder.mkdir(0o700, parents=True, exist_ok=True)


def write_privately(file: Path, content: bytes) -> None:
    """Whole or not at all, also in a power cut."""
    make_private(file.parent)
    with staged(file, survives_power_cut=True) as path:
        path.touch(0o600)
        path.write_bytes(content)
