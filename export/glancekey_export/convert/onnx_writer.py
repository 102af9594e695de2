"""A graph at lower precision as ONNX, for onnxruntime and OpenVINO."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto

from glancekey.runtime.graph import Graph, Node
from glancekey_export.convert.quantise import Grid, Quantisation
from glancekey_export.convert.simplify import RESHAPES

# What fp16 is safe and worth it for. Norms and other sums of squares overflow it.
_HALVED = (
    *(*RESHAPES, "Transpose"),
    *("Conv", "Gemm", "MatMul", "Add", "Sub", "Mul", "Concat", "MaxPool", "AveragePool"),
    *("GlobalAveragePool", "Relu", "Clip", "PRelu", "LeakyRelu", "Sigmoid", "Tanh", "HardSwish"),
)


def quantised(plan: Quantisation, *, convolutions_only: bool = False) -> Graph:
    """Mark quantised tensors with QuantizeLinear and DequantizeLinear, which runtimes fuse.

    `convolutions_only` marks just their inputs. That is faster and more exact on OpenVINO, which
    folds what follows a convolution into it, and unpacks a dense layer's weights as it goes.
    """
    source = plan.graph
    graph = replace(source, nodes=[], weights=dict(source.weights))
    marked: set[str] = set()
    for node in plan.nodes:
        if not convolutions_only:
            marked.update(node.inputs, node.outputs)
        elif node.op == "Conv":
            marked.add(node.inputs[0])
    marked &= plan.spreads.keys()

    def constant(name: str, steps: NDArray[Any], scale: Any, zero: Any) -> str:
        names = [
            graph.add_weight(f"{name}/steps", steps),
            graph.add_weight(f"{name}/scale", np.asarray(scale, np.float32)),
            graph.add_weight(f"{name}/zero", np.full(np.shape(scale), zero, steps.dtype)),
        ]
        graph.nodes.append(Node("DequantizeLinear", names, [name], {"axis": 0}))
        return name

    def snap(before: str, after: str, grid: Grid) -> None:
        scale = graph.add_weight(f"{after}/scale", np.array(grid.scale, np.float32))
        zero = graph.add_weight(f"{after}/zero", np.array(grid.zero, grid.dtype))
        graph.nodes += [
            Node("QuantizeLinear", [before, scale, zero], [f"{after}/steps"]),
            Node("DequantizeLinear", [f"{after}/steps", scale, zero], [after]),
        ]

    image = f"{source.input}/snapped" if source.input in marked else source.input
    if source.input in marked:
        snap(source.input, image, plan.grid(source.input))
    for node in source.nodes:
        inputs = [image if name == source.input else name for name in node.inputs]
        if node in plan.nodes and (layer := plan.layer(node)):
            inputs[1:] = [
                constant(f"{node.output}/w", layer.weights, layer.scales, 0),
                constant(f"{node.output}/b", layer.bias, layer.bias_scales, 0),
            ]
        elif node in plan.nodes and not convolutions_only and node.op != "Clip":
            for place, name in enumerate(inputs):
                if name in source.weights and source.weights[name].dtype == np.float32:
                    grid = plan.grid(name)
                    steps = grid.round(source.weights[name])
                    inputs[place] = constant(f"{node.output}/{place}", steps, grid.scale, grid.zero)
        outputs = [f"{name}/exact" if name in marked else name for name in node.outputs]
        graph.nodes.append(replace(node, inputs=inputs, outputs=outputs))
        for name in node.outputs:
            if name in marked:
                snap(f"{name}/exact", name, plan.grid(name))
    return graph


def halved(source: Graph, nodes: Collection[Node], floats: Collection[str]) -> Graph:
    """Run `nodes` in fp16. `floats` names the float activations; input and output stay fp32."""
    graph = replace(source, nodes=[], weights=dict(source.weights))
    held = {source.input}  # a tensor is held under its own name in fp32, with /half in fp16

    def read(name: str, half: bool) -> str:
        wanted, other = (f"{name}/half", name) if half else (name, f"{name}/half")
        if name in source.weights and source.weights[name].dtype == np.float32 and half:
            most = np.finfo(np.float16).max
            return graph.add_weight(wanted, source.weights[name].clip(-most, most).astype("f2"))
        if name not in floats:
            return name
        if wanted not in held:
            to = TensorProto.FLOAT16 if half else TensorProto.FLOAT
            graph.nodes.append(Node("Cast", [other], [wanted], {"to": to}))
            held.add(wanted)
        return wanted

    for node in source.nodes:
        half = node in nodes and node.op in _HALVED and node.output in floats
        inputs = [read(name, half) for name in node.inputs]
        outputs = [f"{name}/half" if half and name in floats else name for name in node.outputs]
        graph.nodes.append(replace(node, inputs=inputs, outputs=outputs))
        held.update(outputs)
    read(source.outputs[0], half=False)
    return graph
