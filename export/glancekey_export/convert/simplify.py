"""Reduce a reference model to a fixed-shape graph of few kinds of operator."""

import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort

from glancekey.errors import ModelError
from glancekey.runtime import rewrites
from glancekey.runtime.graph import Graph, Node
from glancekey_export.convert import running

_OPSET = 21  # the first with 16-bit quantisation
RESHAPES = ("Reshape", "Flatten", "Squeeze", "Unsqueeze")


def simplified(path: Path, shape: tuple[int, ...]) -> Graph:
    """The model for one image of the given channels, height and width."""
    graph = Graph.read(path)
    if any(node.op in ("If", "Loop", "Scan") for node in graph.nodes):
        raise ModelError(f"{path.name} has control flow, which export does not convert")
    if isinstance(graph.shape[0], int) and graph.shape[0] != 1:
        raise ModelError(f"{path.name} takes batches of {graph.shape[0]}; export needs 1 or any")
    graph.shape = [1, *shape]
    graph.outputs = graph.outputs[:1]
    model = graph.model()
    if graph.opsets[""] < _OPSET:
        model = onnx.version_converter.convert_version(model, _OPSET)
    graph = _fold_constants(model)
    ranks = {name: len(size) for name, size in shapes(graph).items()}
    for node in list(graph.nodes):
        if node.op in ("Identity", "Dropout"):
            graph.bypass(node)
        elif node.op in ("Gemm", "MatMul"):
            _as_layer(graph, node, ranks[node.output])
        elif node.op == "Div" and ranks[node.output] == 2:
            _as_normalisation(graph, node)
    rewrites.fold_batch_norms(graph)
    for node in list(graph.nodes):
        if node.op == "BatchNormalization":
            _as_affine(graph, node, ranks[node.output])
    return graph


def shapes(graph: Graph) -> dict[str, tuple[int, ...]]:
    blank = np.zeros([int(size) for size in graph.shape], np.float32)
    values = next(running.tensors(graph, running.activations(graph), blank))
    return {name: value.shape for name, value in values.items()}


def _fold_constants(model: onnx.ModelProto) -> Graph:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "folded.onnx")
        options = running.session_options()
        options.optimized_model_filepath = str(path)
        ort.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
        return Graph.read(path)


def _as_layer(graph: Graph, node: Node, rank: int) -> None:
    """Write a product with a matrix as a Gemm or a Conv, with its output channels first."""
    weights = graph.weights.get(node.inputs[1])
    if weights is None or weights.ndim != 2 or node.attributes.get("transA"):
        return
    name = f"{node.output}/transposed"
    if rank == 2:
        if not node.attributes.get("transB"):
            node.inputs[1] = graph.add_weight(name, weights.T)
        node.op = "Gemm"
        node.attributes["transB"] = 1
    elif rank == 4:
        before, after = f"{node.output}/before", f"{node.output}/after"
        graph.replace(
            node,
            Node("Transpose", node.inputs[:1], [before], {"perm": [0, 3, 1, 2]}),
            Node("Conv", [before, graph.add_weight(name, weights.T[..., None, None])], [after]),
            Node("Transpose", [after], node.outputs, {"perm": [0, 2, 3, 1]}),
        )


def _as_normalisation(graph: Graph, divide: Node) -> None:
    """Name the nodes that PyTorch writes for `x / norm(x)` as the one operator that they are."""
    chain = [divide]
    node = graph.producer(divide.inputs[1])
    while node and graph.sole_reader(node.output) and node.op in ("Expand", "Clip", "ReduceL2"):
        chain.append(node)
        if node.op == "ReduceL2":
            break
        node = graph.producer(node.inputs[0])
    if chain[-1].op == "ReduceL2" and chain[-1].inputs[0] == divide.inputs[0]:
        graph.replace(divide, Node("LpNormalization", divide.inputs[:1], divide.outputs))
        graph.nodes = [node for node in graph.nodes if node not in chain]


def _as_affine(graph: Graph, node: Node, rank: int) -> None:
    """Write a BatchNormalization that merges with no layer in operators that every NPU has."""
    gain, shift = rewrites.batch_norm(graph, node)
    if rank == 4:
        conv = Node("Conv", node.inputs[:1], node.outputs, {"group": len(gain)})
        graph.replace(node, conv)
        rewrites.set_layer(graph, conv, gain.reshape(-1, 1, 1, 1), shift)
        return
    scaled = f"{node.output}/scaled"
    gain_name, shift_name = (
        graph.add_weight(f"{node.output}/{name}", values.reshape(-1, *[1] * (rank - 2)))
        for name, values in (("gain", gain), ("shift", shift))
    )
    graph.replace(
        node,
        Node("Mul", [node.inputs[0], gain_name], [scaled]),
        Node("Add", [scaled, shift_name], node.outputs),
    )
