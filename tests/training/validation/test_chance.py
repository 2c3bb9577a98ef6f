import numpy as np
import pytest

from cohorts import shir
from napari_shir import Engine, Library
from napari_shir.engine import TrainOptions
from napari_shir.library import CaseSource, import_cases
from napari_shir.training.validation.chance import Predictions, at_chance
from reporting import write_table
from tensors import case


def is_held_back(seed, patients, signal, cases_each=1):
    """For a nearest-mean classifier, tried on a fifth of the patients."""
    random = np.random.default_rng(seed)
    owners = np.arange(patients).repeat(cases_each)
    features = random.normal(size=(patients, 30))[owners]
    features[:, :4] += signal * (owners % 2)[:, None]
    cases = [case(str(n), "ab"[own % 2], patient=str(own)) for n, own in enumerate(owners)]
    held, trial = owners < 2 * round(patients / 10), None
    if patients >= 20:
        means = np.stack([features[~held & (owners % 2 == n)].mean(0) for n in range(2)])
        logits = -np.square(features[held, None] - means).sum(2)
        trial = Predictions(cases[: held.sum()], "ab", logits)
    return at_chance(trial, cases, features.__getitem__) is not None


@pytest.mark.parametrize(("patients", "cases_each"), [(12, 1), (20, 1), (20, 8), (100, 1)])
def test_noise_is_held_back_and_a_good_model_is_not_even_in_a_small_archive(patients, cases_each):
    assert sum(is_held_back(seed, patients, 0, cases_each) for seed in range(20)) >= 17
    assert sum(is_held_back(seed, patients, 2.5, cases_each) for seed in range(20)) <= 1


def test_a_trial_that_always_says_the_same_is_at_chance_whatever_could_be_learned():
    cases = [case(str(n), "ab"[n < 2]) for n in range(20)]
    trial = Predictions(cases, "ab", np.tile([3.0, 0], (20, 1)))
    reason = at_chance(trial, cases, lambda own: np.array([[n < 2] for n in own], float))
    assert "18 of 20 test cases, and always naming the commonest gets 18" in reason


def test_reports_that_say_nothing_of_their_labels_are_held_back_unless_chosen(tmp_path):
    random, words = np.random.default_rng(0), [f"word{n}" for n in range(150)]
    rows = [(n, "AB"[n % 2], " ".join(random.choice(words, 60))) for n in range(40)]
    table = write_table(tmp_path / "t.csv", ("case_id", "label", "report"), rows)
    import_cases(root := tmp_path / "library", CaseSource(table))
    said = shir("train", root).stderr
    assert "The model of reports was held back. It is no better than chance" in said
    assert Library(root).state().active_text_model is None
    report = Engine(Library(root)).train(TrainOptions(activate=True))
    assert Library(root).state().active_text_model == report.model


def test_slides_that_say_nothing_of_their_labels_are_held_back(untrained_library):
    for own in untrained_library.cases():
        untrained_library.set_case_labels(own.case_id, [f"Site {own.columns['site']}"])
    report = Engine(untrained_library).train(TrainOptions("quick"))
    assert "no better than chance" in report.reason
    assert untrained_library.state().active_model is None
