"""Choosing a model's scale, by a quick linear probe on a sample of the training cases."""

from collections.abc import Sequence

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from napari_shir.library import Case
from napari_shir.metrics.calibration import calibrated_losses
from napari_shir.metrics.labels import label_matrix, labels_of
from napari_shir.metrics.splits import FOLDS, fold_numbers
from napari_shir.model.codes import Floats
from napari_shir.model.runtime.interface import Runtime
from napari_shir.progress import Progress
from napari_shir.slides import TILE_PX, Pixels, default_scale
from napari_shir.slides.scale import MODEL_SCALES, finest_scale
from napari_shir.training.data.sampling import CaseRegions, TileSampler, slide_mpps
from napari_shir.training.recipes import Recipe

PROBE_C = 0.05
_MOST_TILES_A_CASE = 16
_LEAST_TILE_FILL = 0.75  # of its side; a coarser tile of a small field is mostly padding
_FEWEST_PATIENTS = 10
_PREFERENCE = (1.0, 2.0, 0.5, 0.25)  # a finer scale costs four times as much
_TIE = 0.01  # in log loss


def probe_posteriors(
    means: Floats, cases: Sequence[Case], asked: Floats, labels: Sequence[str]
) -> Floats:
    """Fit a logistic regression to the cases' `means`, and predict for `asked`: asked × labels."""
    truth = label_matrix(cases, labels)
    rows, classes = np.nonzero(truth)  # a case with several labels is shared between them
    posteriors = np.zeros((len(asked), len(labels)), np.float32)
    if len(known := np.unique(classes)) == 1:
        posteriors[:, known] = 1
        return posteriors
    probe = make_pipeline(StandardScaler(), LogisticRegression(C=PROBE_C, max_iter=1000))
    probe.fit(means[rows], classes, logisticregression__sample_weight=1 / truth.sum(1)[rows])
    posteriors[:, known] = probe.predict_proba(asked)
    return posteriors


def choose_scale(
    cases: Sequence[CaseRegions],
    runtime: Runtime,
    recipe: Recipe,
    progress: Progress,
    usual: float | None = None,
) -> float | None:
    """Of the scales within a standard error of the best, choose the nearest to 1 µm/px.

    On a few cases most gaps are noise, and the middle of the range is then the safest choice.
    Returns None if there are too few patients to tell. `usual` is the library's own scale.
    """
    scales = _candidates(cases, usual or default_scale(slide_mpps(cases)))
    if len(scales) == 1:
        return scales[0]
    if len({item.case.patient_key for item in cases}) < _FEWEST_PATIENTS:
        return None

    def mean_features(tiles: Pixels, _: np.random.Generator) -> Floats:
        return runtime(tiles).mean((0, 1, 2), np.float32)

    means, budget = {}, recipe.probe_tiles
    for scale in scales:
        sampler = TileSampler(scale, budget, _MOST_TILES_A_CASE, recipe.seed, runtime.threads)
        sample = sampler.take(cases, mean_features, f"Trying {scale:g} µm/px", progress)
        means[scale] = {own.case.case_id: own.kept for own in sample}
    common = [c.case for c in cases if all(c.case.case_id in found for found in means.values())]
    if len({case.patient_key for case in common}) < _FEWEST_PATIENTS:
        return None
    losses = {s: _losses(np.stack([means[s][c.case_id] for c in common]), common) for s in scales}
    best = min(losses.values(), key=np.mean)
    gaps = {scale: loss - best for scale, loss in losses.items()}
    good = [s for s, gap in gaps.items() if gap.mean() <= gap.std() / len(gap) ** 0.5 + _TIE]
    return min(good, key=_PREFERENCE.index)


def _candidates(cases: Sequence[CaseRegions], usual: float) -> list[float]:
    regions = [region for item in cases for region in item.regions]
    finest = finest_scale(slide_mpps(cases), usual)
    side_um = np.median([min(r.slide.width, r.slide.height) * r.slide.mpp for r in regions])
    supported = [s for s in MODEL_SCALES if s >= finest]
    filled = [s for s in supported if side_um >= _LEAST_TILE_FILL * TILE_PX * s]
    return filled or supported[:1]


def _losses(means: Floats, cases: Sequence[Case]) -> Floats:
    labels, folds = labels_of(cases), fold_numbers(cases)
    posteriors = np.zeros((len(cases), len(labels)), np.float32)
    for fold in range(FOLDS):
        fitted = [cases[n] for n in np.flatnonzero(folds != fold).tolist()]
        asked = folds == fold
        posteriors[asked] = probe_posteriors(means[~asked], fitted, means[asked], labels)
    losses = calibrated_losses(np.log(posteriors + 1e-4), label_matrix(cases, labels))
    return losses.astype(np.float32)
