import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from cohorts import CARCINOMA, SLIDE_PX
from napari_shir.library import CaseSource, import_cases

sys.path.append(str(Path(__file__).parents[2]))  # the benchmarks are not installed

from benchmarks.studies.annotations import LESION, OTHER


@pytest.fixture(scope="session")
def tiny(cohort, tmp_path_factory):
    """Eight synthetic cases in two folds. A carcinoma's mask calls its left half lesion."""
    folder = tmp_path_factory.mktemp("studies")
    (folder / "masks").mkdir()
    rows = ["case_id,slide,label,fold"]
    for letter, label in (("N", "normal"), ("C", CARCINOMA)):
        for number in range(6):
            name = f"{letter}{number}"
            shutil.copy(cohort.table.with_name(f"{name}.tiff"), folder)
            rows.append(f"{letter}{min(number, 3)},{name}.tiff,{label},{int(number > 0)}")
            mask = np.full((SLIDE_PX, SLIDE_PX), OTHER, np.uint8)
            mask[:, : SLIDE_PX // 2] = LESION if letter == "C" else OTHER
            Image.fromarray(mask).save(folder / "masks" / f"{name}.png")
    (folder / "cases.csv").write_text("\n".join(rows))
    import_cases(folder / "library", CaseSource(folder / "cases.csv"))
    return folder
