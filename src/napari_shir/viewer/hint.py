"""The line under the dock's buttons: what is being recorded, or why nothing is."""

from napari_shir.library.records import is_encodable_stain
from napari_shir.paths.dwell import is_too_wide
from napari_shir.viewer.controller import Controller
from napari_shir.wording import counted, power


def hint(controller: Controller) -> str:
    workspace, reading, stage = controller.workspace, controller.reading, controller.stage
    recorder, view = controller.recorder, controller.on_screen
    if workspace is None:
        return "Open a library, or make a new one."
    if stage.layer is None:
        return "Opening the slide…" if controller.is_opening else "Open a slide, or choose a case."
    if reading is None:
        return "Nothing is recorded on this slide yet."
    if not is_encodable_stain(reading.slide.stain):
        stain = "not H&E" if controller.is_blind else reading.slide.stain
        return f"This slide is {stain}. Only H&E is recorded."
    refined_share = workspace.adviser.refined_share
    states = {
        "finished": reading.is_finished,
        "not recording": controller.tools.drawing or recorder.is_paused,
        "paused in 3D and grid display": not stage.is_flat,
        "paused: another image covers the slide": stage.is_covered,
        f"refining: {refined_share or 0:.0%}": refined_share is not None,
        "zoom in to 4× to record": view and is_too_wide(view),
        "paused on the match": recorder.is_away and controller.visiting,
        "paused while you are away": recorder.is_away,
        "move to record": controller.tools.suggestion,
        "rest to record one": not reading.views,
        "searching…": workspace.adviser.is_behind,
        "mapping…": workspace.guide.is_mapping,
    }
    parts = [counted(len(reading.views), "view")]
    if view and view.magnification:
        parts.append(power(view.magnification))
    return " · ".join(parts + [text for text, holds in states.items() if holds][:1])
