import shutil

import numpy as np
import pytest
import torch
from benchmarks.studies.__main__ import main
from benchmarks.studies.annotations import LESION, NO_LESION, OTHER, read_annotations
from benchmarks.studies.catalogue import BASE, STUDIES, base
from benchmarks.studies.networks import Network
from benchmarks.studies.runner import Runner
from benchmarks.studies.scoring import score
from PIL import Image

from cohorts import CARCINOMA, SLIDE_PX
from napari_shir.library import CaseSource, Library, import_cases
from napari_shir.metrics.retrieval import score_ranking
from napari_shir.model.gcn import VIEW_CHANNELS, ViewNetwork
from napari_shir.model.graph import ViewGraph, batch_graphs
from napari_shir.slides import Rect

CHANNELS = 8


@pytest.fixture(scope="module")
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


def run(tiny, *arguments):
    main([str(tiny / "library"), *map(str, arguments), "--folds", "1", "--epochs", "1"])


def test_every_study_fills_its_table_and_a_second_run_only_reads(tiny, capsys):
    arguments = (*STUDIES, "--annotations", tiny / "masks")
    run(tiny, *arguments, "time")
    tables = capsys.readouterr().out.split("### ")[1:]
    for study, table in zip(STUDIES.values(), tables[:-1], strict=True):
        for row in study.rows:
            if (row.variant.scale or 1) < 1:
                assert f"Not run: {row.name} (the slides are too coarse)" in table
            else:
                assert f"| {row.name} | " in table
        assert "1 of 2 folds" in table
        assert "nan" not in table
    assert "| GCNs | " in tables[-1]
    figures = {file.stem for file in (tiny / "library" / "studies").glob("*.png")}
    assert figures == {"paper", "supervision", "length", "time"}

    run(tiny, *arguments)
    again = capsys.readouterr()
    assert again.out.split("### ")[1:] == tables[:-1]
    assert "Fold" not in again.err


def test_rows_that_need_annotations_say_so(tiny, capsys):
    run(tiny, "regions")
    assert "Not run: Multi-binary-code (needs --annotations)" in capsys.readouterr().out


def test_a_missing_mask_is_named(tiny, tmp_path):
    with pytest.raises(SystemExit, match=r"C0\.png is missing"):
        run(tiny, "regions", "--annotations", tmp_path)


def test_changed_annotations_do_not_reuse_scores(tiny, tmp_path):
    library, masks = Library(tiny / "library"), shutil.copytree(tiny / "masks", tmp_path / "masks")
    before = Runner(library, tmp_path, annotations=masks).folder
    shutil.copy(masks / "N0.png", masks / "C0.png")
    assert Runner(library, tmp_path, annotations=masks).folder != before


def test_a_mask_gives_its_lesion_the_label_of_the_case(tiny):
    path = Runner(Library(tiny / "library"), tiny).paths[0]
    halves = [Rect(0, 0, 224, 224), Rect(224, 0, 224, 224)]
    labels = read_annotations(tiny / "masks")(path.case, path.regions[0].slide, halves)
    assert labels == [(CARCINOMA,), NO_LESION]


def test_without_ties_the_scores_are_those_of_trec_eval():
    random = np.random.default_rng(0)
    asked, archived = (np.eye(3, dtype=np.float32)[random.integers(3, size=n)] for n in (6, 30))
    similarity = random.random((6, 30))
    found = score(similarity, asked, archived, list("abcdef")).metrics
    for query, row in enumerate(similarity):
        expected = score_ranking((archived @ asked[query] > 0)[np.argsort(-row)].tolist())
        for metric in ("P@5", "P@20", "R@5", "MRR", "MAP"):
            assert found[metric][query] == pytest.approx(expected[metric])


def test_equal_codes_gain_nothing_from_the_order_of_the_archive():
    archived = np.eye(2, dtype=np.float32).repeat(50, axis=0)
    found = score(np.zeros((1, 100)), archived[:1], archived, ["a"])
    assert found.metrics["P@20"][0] == pytest.approx(0.5, abs=0.1)


def graphs(side):
    torch.manual_seed(0)
    positions = torch.cartesian_prod(torch.arange(side), torch.arange(side))
    return [ViewGraph(torch.randn(side**2, CHANNELS), positions) for _ in range(5)]


def network(variant):
    torch.manual_seed(0)
    return Network(variant, CHANNELS, 2, 0, longest_path=3)


@pytest.mark.parametrize("side", [1, 2, 4])
def test_the_base_embeds_views_as_the_product_does(side):
    torch.manual_seed(0)
    product = ViewNetwork(CHANNELS)
    batch = batch_graphs(graphs(side), torch.device("cpu"))
    torch.testing.assert_close(network(BASE).embed(graphs(side)), product(batch))


@pytest.mark.parametrize(
    "change",
    [
        {"view": "no-edges"},
        {"view": "unnormalised"},
        {"attention": False},
        *({"summary": name} for name in ("lstm", "simple", "mean", "collection")),
    ],
    ids=str,
)
def test_an_ablation_changes_the_codes(change):
    def codes(own):
        return own.path_codes(own.embed(graphs(3)), [2, 3]).real

    assert not torch.allclose(codes(network(base(**change))), codes(network(BASE)), atol=1e-3)


def test_collection_distance_is_the_mean_over_all_pairs_of_views():
    own, views = network(base(summary="collection")), torch.randn(5, VIEW_CHANNELS)
    first, second = own.path_codes(views, [2, 3]).binary
    each = own.view_codes(views).binary
    torch.testing.assert_close(first @ second, (each[:2] @ each[2:].T).mean())
