"""The search for the strongest region that has not been seen."""

import numpy as np
import pytest
from PIL import Image

from napari_shir import Library
from napari_shir.paths.next_view import next_view, stain_depth
from napari_shir.slides import Rect

BOUNDS = Rect(0, 0, 4000, 3000)


def middle(rect):
    return rect.x + rect.width / 2, rect.y + rect.height / 2


@pytest.fixture
def evidence():
    """Cells of 20 × 30 px, with a strong focus at (3000, 1500) and a lesser at (1000, 900)."""
    values = np.full((100, 200), 0.1, np.float32)
    values[48:52, 147:153] = 0.95
    values[28:32, 47:53] = 0.8
    return values


def test_the_view_is_centred_on_the_strongest_focus(evidence):
    found = next_view(evidence, BOUNDS, [], 800, 600)
    assert (found.rect.width, found.rect.height) == (800, 600)
    assert middle(found.rect) == pytest.approx((3000, 1500), abs=5)


def test_what_was_seen_is_passed_over(evidence):
    found = next_view(evidence, BOUNDS, [Rect(2800, 1300, 400, 400)], 800, 600)
    assert middle(found.rect) == pytest.approx((1000, 900), abs=5)


def test_a_small_strong_focus_comes_before_a_wide_doubtful_field(evidence):
    evidence[60:, :80] = 0.4
    found = next_view(evidence, BOUNDS, [], 800, 600)
    assert middle(found.rect) == pytest.approx((3000, 1500), abs=5)
    assert found.evidence > 0.5


def test_a_view_stays_on_the_slide(evidence):
    evidence[-5:, :8] = 1
    assert next_view(evidence, BOUNDS, [], 800, 600).rect == Rect(0, 2400, 800, 600)
    assert next_view(evidence, BOUNDS, [], 9000, 9000).rect == BOUNDS


def test_following_every_suggestion_ends_with_nothing_left(evidence):
    seen = []
    while found := next_view(evidence, BOUNDS, seen, 1600, 1200):
        assert found.rect not in seen and len(seen) < 1000
        seen.append(found.rect)
    assert len(seen) >= BOUNDS.area / (1600 * 1200)


def test_glass_and_slivers_are_not_suggested(evidence):
    assert next_view(np.zeros_like(evidence), BOUNDS, [], 800, 600) is None
    assert next_view(evidence, BOUNDS, [Rect(-50, -50, 4030, 3100)], 1600, 1200) is None


def test_with_no_model_the_darkest_tissue_comes_first(tmp_path):
    pixels, noise = np.full((448, 896, 3), 244, np.uint8), np.random.default_rng(0).normal
    pixels[:, :600] = noise((200, 120, 180), 12, (448, 600, 3))
    pixels[250:350, 300:400] = noise((130, 70, 160), 12, (100, 100, 3))
    Image.fromarray(pixels).save(tmp_path / "slide.png")
    slide = Library(tmp_path / "library").add_slide(tmp_path / "slide.png", 1.0)
    depth = stain_depth(slide)
    assert not depth[:, 80:].any()
    found = next_view(depth, slide.bounds, [], 200, 200)
    assert middle(found.rect) == pytest.approx((350, 300), abs=10)
