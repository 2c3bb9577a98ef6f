import numpy as np
import torch

from napari_shir.model.codes import ViewCode
from napari_shir.model.dranet.gcn import VIEW_CHANNELS
from napari_shir.model.dranet.network import Architecture, DraNet, IncrementalDraNet


@torch.inference_mode()
def test_growing_path_gets_the_networks_own_output_for_one_step_of_the_gru():
    torch.manual_seed(0)
    network, rows = DraNet(8, 3, Architecture()).eval(), torch.randn(6, VIEW_CHANNELS + 8)
    views, growing, steps = (
        [ViewCode(r, r, r) for r in rows.numpy()],
        IncrementalDraNet(network),
        [],
    )
    orders = [[0, 1], [0, 1, 2], [0, 1, 2, 3], [0, 1, 2], [0, 1, 2, 4], [0, 2, 4, 5]]
    expected = [network.embed_paths(rows[order], [len(order)]) for order in orders]
    network.gru.register_forward_pre_hook(lambda _, given: steps.append(len(given[0])))
    for order, plain in zip(orders, expected, strict=True):
        found = growing.embed([views[n] for n in order], rows[order])
        for name in ("code", "logits", "attention"):
            np.testing.assert_allclose(getattr(found, name), getattr(plain, name), atol=1e-5)
    assert steps == [2, 1, 1, 1, 4]
