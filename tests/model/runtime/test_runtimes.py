import copy
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import timm
import torch

from indexed import SCALE, CornerRuntime, patchwork
from napari_shir.errors import ModelError
from napari_shir.model import user_cache
from napari_shir.model.encoders import pretrained
from napari_shir.model.encoders.encoder import Encoder
from napari_shir.model.encoders.tiles import encode_tiles
from napari_shir.model.runtime import devices, interface
from napari_shir.model.runtime.fused.jit import usable_processors
from napari_shir.model.runtime.fused.network import FusedRuntime
from napari_shir.model.runtime.fused.program import Program, cached_program
from napari_shir.model.runtime.onnx_runtime import exported_runtime
from napari_shir.model.runtime.torch_runtime import TorchRuntime
from napari_shir.slides import Tile, TileGrid, describe_slide

PROCESSORS = usable_processors()
needs_kernels = pytest.mark.skipif(not PROCESSORS, reason="needs AVX2")


@pytest.fixture(scope="module")
def encoder():
    return pretrained.fetch_encoder(pretrained.DEFAULT_ENCODER)


@pytest.fixture(scope="module")
def tiles(cohort):
    """Tissue, then the extremes: white, black and noise."""
    file = describe_slide(cohort.unseen)
    tissue = TileGrid(file, 1).read_tissue(Tile(1, 2)).pixels
    noise = np.random.default_rng(0).integers(0, 256, tissue.shape, np.uint8)
    return np.stack([tissue, np.full_like(tissue, 255), np.zeros_like(tissue), noise, tissue[::-1]])


def plain(encoder, tiles, output="forward"):
    return TorchRuntime(encoder, "cpu", torch.float32, output)(tiles)


def assert_same(found, expected):
    """Products are of 16-bit integers, and torch rounds a flat deviation to about 0.01."""
    np.testing.assert_allclose(found, expected, atol=4e-2, rtol=2e-3)
    expected = expected.astype(float)
    assert np.linalg.norm(found - expected) < 2e-3 * np.linalg.norm(expected)


@needs_kernels
@pytest.mark.parametrize("output", ["cells", "trunk"])
def test_fused_kernels_give_torchs_other_outputs(encoder, tiles, output):
    found = FusedRuntime(encoder, PROCESSORS[0], output)(tiles[::3])
    assert_same(found, plain(encoder, tiles[::3], output))


@needs_kernels
def test_every_instruction_set_and_thread_gives_torchs_features_and_the_same_bits(encoder, tiles):
    runtimes = [FusedRuntime(encoder, processor) for processor in PROCESSORS]
    alone = runtimes[0](tiles)
    assert_same(alone, plain(encoder, tiles))
    with ThreadPoolExecutor(4) as pool:
        for runtime in runtimes:
            together = np.concatenate(list(pool.map(runtime, tiles[::-1, None])))
            np.testing.assert_array_equal(together[::-1], alone)


@needs_kernels
def test_a_deeper_efficientnet_with_other_widths_is_fused_too(encoder, tiles):
    torch.manual_seed(0)
    deeper = Encoder(encoder.card, timm.create_model("efficientnet_b3", num_classes=0))
    for layer in deeper.modules():  # random weights need statistics of their own
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1
            torch.nn.init.constant_(layer.weight, 0.5)
            torch.nn.init.normal_(layer.bias, std=0.5)
    with torch.no_grad():
        deeper.train()(torch.from_numpy(tiles[::4]))
    expected = plain(deeper.eval(), tiles[:1])
    assert expected[..., : deeper.network_channels].std() > 0.1
    assert_same(FusedRuntime(deeper, PROCESSORS[0])(tiles[:1]), expected)


def test_the_users_cache_gives_the_program_back_and_shows_no_weights(tmp_path, monkeypatch):
    monkeypatch.setenv(user_cache.FOLDER_VARIABLE, str(tmp_path))
    weights = np.arange(64, dtype=np.float32)
    cached_program("secret", lambda: Program(*[weights] * 4))
    np.testing.assert_array_equal(cached_program("secret", pytest.fail).weights, weights)
    (entry,) = tmp_path.glob("*/*-program")
    assert weights[8:12].tobytes() not in entry.read_bytes()


def with_room_for(encoder, most_tiles):
    def refuse(_layer, inputs):
        if len(inputs[0]) > most_tiles:
            raise torch.OutOfMemoryError

    limited = copy.deepcopy(encoder)
    limited.backbone.conv_stem.register_forward_pre_hook(refuse)
    return TorchRuntime(limited, "cpu", torch.float32)


def test_a_batch_that_does_not_fit_is_halved_and_stays_so(encoder, tiles):
    runtime = with_room_for(encoder, 2)
    assert_same(runtime(tiles), plain(encoder, tiles))
    assert runtime.batch_size == 2


def test_a_device_with_no_room_for_one_tile_says_what_to_do(encoder, tiles):
    with pytest.raises(ModelError, match="CUDA_VISIBLE_DEVICES"):
        with_room_for(encoder, 0)(tiles)


def test_a_network_that_overflows_in_half_precision_runs_in_single(encoder, tiles):
    loud = copy.deepcopy(encoder)
    loud.backbone.conv_stem.weight.data *= 2**17
    loud.backbone.bn1.running_mean *= 2**17
    loud.backbone.bn1.weight.data /= 2**17
    found = TorchRuntime(loud, "cpu", torch.float16, "trunk")(tiles[:1])
    assert_same(found, plain(encoder, tiles[:1], "trunk"))


def test_a_device_gets_full_batches_whatever_glass_lies_between(tmp_path):
    file, runtime = patchwork(tmp_path / "a.png", 4), CornerRuntime(batch_size=5)
    wanted = [Tile(column, row) for row in range(4) for column in range(4)]
    arguments = TileGrid(file, SCALE), wanted
    found = encode_tiles(runtime, *arguments)
    assert runtime.batches == [5, 5, 3]
    np.testing.assert_equal(found, encode_tiles(CornerRuntime(), *arguments))


def test_a_transformer_that_8_bits_would_change_stays_in_single_precision(encoder, tiles, tmp_path):
    torch.manual_seed(0)
    network = timm.create_model("test_vit", num_classes=0, img_size=224, depth=1)
    # A channel that the next layer ignores, and that is so large that it takes all of the bits.
    network.blocks[0].norm2.bias.data[0], network.blocks[0].mlp.fc1.weight.data[:, 0] = 1e4, 0
    small = Encoder(encoder.card.model_copy(update={"pooling": "class"}), network)
    runtime = exported_runtime(small, tmp_path, tries_integers=True)
    assert_same(runtime(tiles), plain(small, tiles))


@pytest.fixture
def finds(monkeypatch):
    """Makes torch report a device, on which nothing can run."""

    def finds(backend):
        def fail(device):
            raise RuntimeError("CUDA error: no kernel image is available\nMore advice")

        monkeypatch.setattr(backend, "is_available", lambda: True)
        monkeypatch.setattr(devices, "_compute_on", fail)
        devices.accelerator.cache_clear()

    yield finds
    devices.accelerator.cache_clear()


@pytest.mark.parametrize("backend", [torch.cuda, torch.backends.mps])
def test_a_gpu_that_cannot_compute_leaves_the_work_to_the_cpu(finds, backend, caplog):
    finds(backend)
    assert (devices.device_name(), devices.training_device().type) == ("CPU", "cpu")
    assert caplog.messages[-1].endswith("does the work: CUDA error: no kernel image is available")


@pytest.mark.parametrize("gain", [1, 1.05])
def test_apples_gpu_is_used_only_if_it_agrees_with_the_cpu(encoder, gain, tmp_path, monkeypatch):
    def on_mps(encoder, device, dtype, output):
        return lambda tiles: gain * plain(encoder, tiles, output)

    monkeypatch.setattr(interface, "accelerator", lambda: "mps")
    monkeypatch.setattr(interface, "TorchRuntime", on_mps)
    chosen = interface.fastest_runtime(encoder, tmp_path)
    assert getattr(chosen, "device", "mps") == ("mps" if gain == 1 else "cpu")
