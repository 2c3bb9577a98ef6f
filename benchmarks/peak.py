"""What this machine's processor can do in single precision, and what an encoder asks of it."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import torch
from figures import seconds
from onnx import TensorProto, helper, numpy_helper
from threadpoolctl import threadpool_limits
from torch.utils.flop_counter import FlopCounterMode

from napari_shir.model.encoders.encoder import Encoder, blank_tiles

_PRODUCT_SIDE = 2048


def tile_flops(encoder: Encoder) -> int:
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        encoder(blank_tiles(1))
    return counter.get_total_flops()


def peak_flops(threads: int) -> float:
    """A large single-precision product on each core, by the faster of two libraries."""
    square = np.ones((_PRODUCT_SIDE, _PRODUCT_SIDE), np.float32)
    ends = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, square.shape)] for name in "ac"]
    nodes, factor = [helper.make_node("MatMul", "ab", "c")], numpy_helper.from_array(square, "b")
    graph = helper.make_graph(nodes, "product", *ends, [factor])
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 17)])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, ["CPUExecutionProvider"]
    )
    products = (lambda _: square @ square, lambda _: session.run(None, {"a": square}))
    with threadpool_limits(1), ThreadPoolExecutor(threads) as pool:
        times = [seconds(lambda p=p: list(pool.map(p, range(threads)))) for p in products * 2]
    return threads * 2 * _PRODUCT_SIDE**3 / min(times)
