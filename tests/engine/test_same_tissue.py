import numpy as np
import pytest
from PIL import Image

from napari_shir import Engine
from slide_files import whole, write_dicom, write_svs, write_zarr


def test_the_same_tissue_gets_the_same_matches_in_any_format_and_at_twice_the_power(
    untrained_library, cohort, tmp_path
):
    pixels = whole(cohort.table.with_name("C4.tiff"))[:, ::-1].copy()
    doubled = np.asarray(Image.fromarray(pixels).resize((896, 896)))
    Image.fromarray(pixels).save(tmp_path / "a.png")
    engine = Engine(untrained_library)

    def best(path, mpp=None):
        matches = engine.recommend_slide(path, mpp=mpp, top=12).matches
        return matches[0].case_id, {match.case_id: match.score for match in matches}

    first, scores = best(tmp_path / "a.png", mpp=1)
    assert first == "C4"
    assert np.ptp(list(scores.values())) > 0.3
    same = (first, pytest.approx(scores, abs=1e-3))
    assert best(write_zarr(tmp_path / "a.zarr", pixels, mpp=1)) == same
    assert best(write_dicom(tmp_path / "a", pixels, "jpeg2000-lossless", mpp=1)[2]) == same
    resampled = best(write_svs(tmp_path / "a.svs", doubled, mpp=0.5))
    assert resampled == (first, pytest.approx(scores, abs=0.15))
