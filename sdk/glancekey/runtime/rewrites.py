"""Changes to a graph that keep its function and make it faster or simpler."""

import numpy as np

from glancekey.basics.arrays import Floats
from glancekey.runtime.graph import Graph, Node


def layer(graph: Graph, node: Node | None) -> tuple[Floats, Floats] | None:
    """The weights (output channels first) and bias of a convolution or a dense layer."""
    if node is None or node.op not in ("Conv", "Gemm"):
        return None
    if any(name and name not in graph.weights for name in node.inputs[1:]):
        return None
    settings = [node.attributes.get(*item) for item in (("transA", 0), ("alpha", 1), ("beta", 1))]
    if node.op == "Gemm" and (settings != [0, 1, 1] or not node.attributes.get("transB")):
        return None
    weights = graph.weights[node.inputs[1]]
    bias = np.zeros(len(weights), np.float32)
    if any(node.inputs[2:]):
        bias += graph.weights[node.inputs[2]].ravel()
    return weights, bias


def set_layer(graph: Graph, node: Node, weights: Floats, bias: Floats) -> None:
    # New names, as another node may share the old arrays.
    node.inputs[1:] = [
        graph.add_weight(f"{node.output}/weights", weights),
        graph.add_weight(f"{node.output}/bias", bias),
    ]
    graph.prune()


def scale_outputs(graph: Graph, node: Node, gain: Floats, shift: Floats | float = 0) -> bool:
    """Make a layer give `gain * output + shift` in each channel, if it is a plain layer."""
    if (found := layer(graph, node)) is None:
        return False
    weights, bias = found
    set_layer(graph, node, (weights.T * gain).T, bias * gain + shift)
    return True


def batch_norm(graph: Graph, node: Node) -> tuple[Floats, Floats]:
    """The gain and shift that a BatchNormalization applies to each channel."""
    gamma, beta, mean, variance = (graph.weights[name] for name in node.inputs[1:])
    gain = gamma / np.sqrt(variance + np.float32(node.attributes.get("epsilon", 1e-5)))
    return gain, beta - mean * gain


def fold_batch_norms(graph: Graph) -> None:
    """Merge each BatchNormalization into the layer before it, or the dense layer after it."""
    for node in [node for node in graph.nodes if node.op == "BatchNormalization"]:
        gain, shift = batch_norm(graph, node)
        before = graph.producer(node.inputs[0])
        if (
            before
            and graph.sole_reader(before.output)
            and scale_outputs(graph, before, gain, shift)
        ):
            graph.bypass(node)
            continue
        after = graph.sole_reader(node.output)
        if after and after.op in ("Flatten", "Reshape"):
            after = graph.sole_reader(after.output)
        if after and after.op == "Gemm" and (found := layer(graph, after)):
            weights, bias = found
            gain, shift = (np.repeat(v, weights.shape[1] // len(v)) for v in (gain, shift))
            set_layer(graph, after, weights * gain, bias + weights @ shift)
            del found, weights  # as large as the rest of the model, and the first login's peak
            graph.bypass(node)


def split_prelus(graph: Graph, *, fewest_steps: bool = False) -> None:
    """Write PReLU as `x + (1 - slope) * relu(-x)`, in depthwise convolutions.

    On x86, onnxruntime runs convolutions in a blocked layout and fuses the ReLU and the sum into
    them. Its own PRelu is scalar and outside that layout, and takes half of SFace's time.
    `fewest_steps` moves the factor inside the ReLU where it can: quantised, each step rounds.
    """
    for node in [node for node in graph.nodes if node.op == "PRelu"]:
        source, slope = node.inputs[0], graph.weights.get(node.inputs[1])
        found = layer(graph, graph.producer(source))
        if slope is None or found is None:
            continue
        if found[0].ndim != 4 or slope.shape[-3:] != (len(found[1]), 1, 1):
            continue
        negated, rectified, bent = (f"{node.output}/{s}" for s in ("negated", "rectified", "bent"))
        inside = fewest_steps and bool((slope <= 1).all())
        steps = [
            _gain(graph, source, negated, slope - 1 if inside else -np.ones_like(slope)),
            Node("Relu", [negated], [rectified]),
        ]
        if not inside:
            steps.append(_gain(graph, rectified, bent, 1 - slope))
        graph.replace(node, *steps, Node("Add", [steps[-1].output, source], node.outputs))


def _gain(graph: Graph, source: str, output: str, gains: Floats) -> Node:
    weights = graph.add_weight(f"{output}/weights", gains.reshape(-1, 1, 1, 1))
    return Node("Conv", [source, weights], [output], {"group": gains.size})
