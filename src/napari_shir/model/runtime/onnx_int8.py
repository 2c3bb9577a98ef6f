"""Rewrites an exported transformer so that its weight matrices multiply 8-bit integers.

A few of a transformer's channels are far larger than the rest, and would take up all 8 bits. So
inputs and weights are first turned by the same rotation, which spreads each channel over its
neighbours and leaves their product as it was. It needs no sample of tiles to be fitted on.
"""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from scipy.linalg import hadamard

_MIXED = 32  # channels that are rotated together; more would cost what the integers save
_LARGEST, _ZERO = 127, 128  # inputs are stored without a sign, as VNNI takes them
_RUNTIME_DOMAIN = "com.microsoft"


def write_int8(exported: Path, file: Path) -> None:
    """Copy an ONNX file, with its products of weights in integers."""
    model = onnx.load(exported)
    graph = model.graph
    stored, nodes = {tensor.name: tensor for tensor in graph.initializer}, []
    for node in graph.node:
        weight = stored.get(node.input[1]) if node.op_type == "MatMul" else None
        if weight is None or len(weight.dims) != 2 or weight.dims[0] % _MIXED:
            nodes.append(node)
        else:
            nodes += _integer_product(graph, node, numpy_helper.to_array(weight))
    used = {name for node in nodes for name in node.input}
    kept = [tensor for tensor in graph.initializer if tensor.name in used]
    model.graph.CopyFrom(helper.make_graph(nodes, graph.name, graph.input, graph.output, kept))
    model.opset_import.append(helper.make_opsetid(_RUNTIME_DOMAIN, 1))
    onnx.save(model, file)


def _integer_product(graph: Any, product: Any, weight: NDArray[np.float32]) -> list[Any]:
    """Make the nodes that replace a product. Each token and output channel has its own unit."""
    nodes: list[Any] = []

    def add(operation: str, *inputs: Any, **options: Any) -> str:
        name = f"{product.output[0]}/{len(nodes)}"
        names = [own if isinstance(own, str) else f"{name}/{n}" for n, own in enumerate(inputs)]
        for own, own_name in zip(inputs, names, strict=True):
            if not isinstance(own, str):
                graph.initializer.append(numpy_helper.from_array(np.asarray(own), own_name))
        nodes.append(helper.make_node(operation, names, [name], **options))
        return name

    rotation = (hadamard(_MIXED) / _MIXED**0.5).astype(np.float32)
    weight = (rotation @ weight.reshape(-1, _MIXED, weight.shape[1])).reshape(weight.shape)
    units = np.abs(weight).max(0).clip(1e-20) / _LARGEST
    tokens, step, zero = product.input[0], np.float32(1 / _LARGEST), np.uint8(_ZERO)
    turned = add("MatMul", add("Reshape", tokens, [-1, _MIXED]), rotation)
    turned = add("Reshape", turned, add("Shape", tokens))
    largest = add("Max", add("ReduceMax", add("Abs", turned), [-1]), np.float32(1e-20))
    integers = add("QuantizeLinear", add("Div", turned, largest), step, zero)
    factors = integers, (weight / units).round().astype(np.int8), step, units, zero
    add("Mul", add("MatMulIntegerToFloat", *factors, domain=_RUNTIME_DOMAIN), largest)
    nodes[-1].output[0] = product.output[0]
    return nodes
