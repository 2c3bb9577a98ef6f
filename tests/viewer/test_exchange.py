import json
import re
from pathlib import Path

import numpy as np
import pytest
from npe2 import PluginManager

import napari_shir.exchange
from napari_shir.errors import ShirError
from napari_shir.viewer.panels.exchange.transfer import in_window_words
from readings import readings, write_read_library


@pytest.fixture
def section(qtbot, display, desk):
    """The section on a desk, with no napari window."""
    from qtpy.QtWidgets import QWidget

    from napari_shir.viewer.panels.exchange.section import ExchangeSection

    PluginManager.instance().discover()  # as a napari window does
    qtbot.addWidget(dock := QWidget())
    section = ExchangeSection(desk.models, dock)
    yield section
    section.close_windows()


def press(window, desk):
    window.show_state()
    window.go.click()
    desk.settle()
    window.show_state()
    return window.message.message.text()


def test_a_typed_name_chooses_the_form_and_the_reading_is_exported(section, desk, tmp_path):
    desk.rest_on(300, 300)
    section.export_paths()
    window = section.export_window
    assert "Save as" in press(window, desk)
    window.target.line_edit.value = str(tmp_path / "mine.geojson")
    assert window.per_slide.visible
    window.scope.value = "This slide"
    assert press(window, desk).startswith("Wrote 1 view of 1 path")
    assert len(json.loads((tmp_path / "mine.geojson").read_text())["features"]) == 1
    window.kind.value = "Folder of crops: for training"
    press(window, desk)
    assert (tmp_path / "mine" / "manifest.csv").is_file()


def test_a_cancelled_export_writes_nothing(section, desk, tmp_path):
    section.export_paths()
    window = section.export_window
    window.target.line_edit.value = str(tmp_path / "mine.json")
    with desk.library.catalogue.write() as db:  # holds the export at its first read
        db.execute("COMMIT")
        db.execute("BEGIN EXCLUSIVE")
        window.go.click()
        window.show_state()
        window.cancel.click()
    desk.settle()
    assert window.transfer.message.startswith("Cancelled")
    assert not (tmp_path / "mine.json").exists()


def test_an_unknown_log_is_mapped_onto_the_slide_on_the_screen(section, desk, tmp_path):
    (log := tmp_path / "log.csv").write_text("When,Left,y,width,height\n0,5,6,70,80\n2,5,6,70,80")
    section.import_paths()
    window = section.import_window
    window.source.line_edit.value = f'"{log}"'
    desk.settle()
    assert press(window, desk).endswith("under “Column for time”.")
    window.columns["time"].value, window.columns["x"].value = "When", "Left"
    assert press(window, desk).endswith("with “Time unit”.")
    window.time_unit.value = "Seconds"
    assert press(window, desk).startswith("Added 1 path, 1 view.")
    (view,) = readings(desk.library)[0].views
    assert (view.slide_id, view.x) == (desk.reading.slide.id, 5)


def test_an_export_brings_its_cases_from_a_slides_folder(section, desk, tmp_path):
    studio = write_read_library(tmp_path)
    napari_shir.exchange.export_paths(studio.library, tmp_path / "theirs.json")
    section.import_paths()
    window = section.import_window
    window.source.line_edit.value = str(tmp_path / "theirs.json")
    desk.settle()
    assert (window.folder.visible, window.slide.visible) == (True, False)
    assert "“Slides folder”" in press(window, desk)
    window.folder.line_edit.value = str(studio.folder)
    assert press(window, desk).startswith("Added 3 cases, 1 path")


def test_every_option_that_a_message_names_has_a_control():
    sources = Path(napari_shir.exchange.__file__).parent.glob("*.py")
    text = " ".join(file.read_text("utf-8") for file in sources)
    flags = set(re.findall(r"--[a-z-]+", text)) - {"--column"}
    assert len(flags) > 10
    assert "--" not in in_window_words(" ".join(flags))


@pytest.mark.parametrize("name", ["mine.json", "mine.csv", "mine.geojson"])
def test_the_path_layer_saves_its_own_reading_only(section, desk, tmp_path, name):
    desk.rest_on(200, 200)
    desk.models.reading.set_reader("reader-2", blinded=False)
    desk.settle()
    desk.rest_on(600, 600)
    other, own = readings(desk.library)
    assert desk.viewer.layers["Path"].save(str(tmp_path / name), plugin="napari-shir")
    text = (tmp_path / name).read_text("utf-8")
    assert (own.uid in text, other.uid in text, "unseen" in text) == (True, False, False)


def test_the_writer_declines_other_layers_and_blinded_readers(section, desk, tmp_path):
    desk.rest_on(200, 200)
    file = str(tmp_path / "mine.json")
    with pytest.warns(UserWarning, match="did not return any"):
        assert desk.viewer.add_vectors(np.ones((1, 2, 2))).save(file, plugin="napari-shir") == []
    section.import_paths()
    desk.models.reading.set_reader("", blinded=True)
    section.show_state()
    assert not section.import_window.isVisible()
    with pytest.raises(ShirError, match="blinded"):
        desk.viewer.layers["Path"].save(file, plugin="napari-shir")
    assert not Path(file).exists()


def test_typing_goes_to_the_file_as_soon_as_a_window_opens(section):
    section.import_paths()
    section.export_paths()
    assert section.import_window.focusWidget() is section.import_window.source.line_edit.native
    assert section.export_window.focusWidget() is section.export_window.target.line_edit.native
