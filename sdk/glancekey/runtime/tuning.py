"""Turn model files into ones that load, and run fast."""

from pathlib import Path

import numpy as np

from glancekey.runtime import rewrites
from glancekey.runtime.graph import Graph, Node

_BLOCK = 64  # weights that share a scale in SFace's published dense layer


def build(name: str, source: Path, *, tuned: bool) -> bytes:
    graph = Graph.read(source)
    if name == "yunet":
        graph.shape[2:] = ["height", "width"]
        _merge_heads(graph)
    else:  # its batch stays at one: a larger one is no faster, and takes 10 MB more an image
        _drop_constant_nodes(graph)
        graph.prune()
        rewrites.fold_batch_norms(graph)
        if tuned:
            rewrites.split_prelus(graph)
            _pack_dense(graph, graph.nodes[-1])
    return graph.serialise()


def without_prelus(source: Path) -> bytes:
    graph = Graph.read(source)
    rewrites.split_prelus(graph)
    return graph.serialise()


def _drop_constant_nodes(graph: Graph) -> None:
    """Compute SFace's weights, which are published in blocks of int8, and drop its dropout."""
    weights = graph.weights
    for node in list(graph.nodes):
        if node.op == "DequantizeLinear":
            steps, scale, zero = (weights[name] for name in node.inputs)
            blocks = steps.reshape(*scale.shape, -1).astype(np.float32)
            blocks -= zero[..., None]
            blocks *= scale[..., None]
            weights[node.output] = blocks.reshape(steps.shape)
        elif node.op == "Reshape":
            weights[node.output] = weights[node.inputs[0]].reshape(weights[node.inputs[1]])
        if node.op == "Dropout":
            graph.bypass(node)
        elif node.op == "Constant" or node.output in weights:
            graph.nodes.remove(node)


def _pack_dense(graph: Graph, node: Node) -> None:
    """Keep the dense layer in blocks of int8. As floats it is 26 MB to hash, load and stream."""
    weights, bias = (graph.weights[name] for name in node.inputs[1:])
    blocks = weights.reshape(len(weights), -1, _BLOCK)
    scales = np.maximum(blocks.max(axis=2), -blocks.min(axis=2)) / np.float32(127)
    blocks /= scales[..., None]
    blocks += 128.5
    inputs = [
        node.inputs[0],
        graph.add_weight("dense/steps", blocks.astype(np.uint8)),
        graph.add_weight("dense/scales", scales),
        "",
        "",
        graph.add_weight("dense/bias", bias),
    ]
    features, size = weights.shape
    layout = {"K": size, "N": features, "bits": 8, "block_size": _BLOCK, "accuracy_level": 4}
    graph.replace(node, Node("MatMulNBits", inputs, node.outputs, layout, "com.microsoft"))


def _merge_heads(graph: Graph) -> None:
    """Run YuNet's four heads at each stride as one. Together they fill 16 channels exactly."""
    producers = {node.output: node for node in graph.nodes}
    for level in range(3):
        chains = []  # each: pointwise, depthwise, Transpose, Reshape and perhaps Sigmoid
        for output in graph.outputs[level::3]:
            chain = [producers[output]]
            while sum(node.op == "Conv" for node in chain) < 2:
                chain.insert(0, producers[chain[0].inputs[0]])
            chains.append(chain)
        sizes = [len(graph.weights[chain[0].inputs[1]]) for chain in chains]
        for step in (0, 1):
            parts = [[graph.weights[name] for name in chain[step].inputs[1:]] for chain in chains]
            rewrites.set_layer(
                graph, chains[0][step], *map(np.concatenate, zip(*parts, strict=True))
            )
        _, depthwise, _, reshape, _ = chains[0]
        depthwise.attributes["group"] = sum(sizes)
        split = Node(
            "Split",
            [f"heads{level}"],
            [chain[3].output for chain in chains],
            {"axis": 2, "split": sizes},
        )
        reshape.inputs[1] = graph.add_weight("heads/shape", np.array([1, -1, sum(sizes)]))
        reshape.outputs = list(split.inputs)
        graph.replace(reshape, reshape, split)
        merged = [node for chain in chains[1:] for node in chain[:4]]
        graph.nodes = [node for node in graph.nodes if node not in merged]
