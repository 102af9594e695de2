"""An ONNX graph as plain lists and arrays, which are easier to rewrite than protobuf."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

_IR_VERSION = 10  # the newest that the oldest supported onnxruntime reads


@dataclass(eq=False)
class Node:
    op: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any] = field(default_factory=dict)
    domain: str = ""

    @property
    def output(self) -> str:
        return self.outputs[0]


@dataclass(eq=False)
class Graph:
    """A graph with one float input. Nodes are in running order; a text in `shape` is free."""

    input: str
    shape: list[int | str]
    nodes: list[Node]
    weights: dict[str, NDArray[Any]]
    outputs: list[str]
    opsets: dict[str, int]

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls.parse(onnx.load(path, format="protobuf", load_external_data=False))

    @classmethod
    def parse(cls, model: onnx.ModelProto) -> Self:
        weights = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
        # Old exporters list the weights as inputs too.
        image = next(value for value in model.graph.input if value.name not in weights)
        dimensions = image.type.tensor_type.shape.dim
        nodes = [
            Node(
                node.op_type,
                list(node.input),
                list(node.output),
                {item.name: helper.get_attribute_value(item) for item in node.attribute},
                node.domain,
            )
            for node in model.graph.node
        ]
        return cls(
            image.name,
            [size.dim_value or f"free{axis}" for axis, size in enumerate(dimensions)],
            nodes,
            weights,
            [value.name for value in model.graph.output],
            {entry.domain: entry.version for entry in model.opset_import},
        )

    def model(self) -> onnx.ModelProto:
        self.prune()
        graph = helper.make_graph(
            [
                helper.make_node(
                    n.op, n.inputs, n.outputs, f"{n.op}:{n.output}", None, n.domain, **n.attributes
                )
                for n in self.nodes
            ],
            "glancekey",
            [helper.make_tensor_value_info(self.input, onnx.TensorProto.FLOAT, self.shape)],
            [helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, None) for n in self.outputs],
            [numpy_helper.from_array(array, n) for n, array in self.weights.items()],
        )
        domains = {"", *(node.domain for node in self.nodes)}
        opsets = [helper.make_opsetid(name, self.opsets.get(name, 1)) for name in sorted(domains)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)

    def serialise(self) -> bytes:
        return bytes(self.model().SerializeToString())

    def prune(self) -> None:
        """Let go of the weights that nothing reads any more."""
        for name in self.weights.keys() - {name for node in self.nodes for name in node.inputs}:
            del self.weights[name]

    def add_weight(self, name: str, array: NDArray[Any]) -> str:
        self.weights[name] = array.astype(np.float32) if array.dtype == np.float64 else array
        return name

    def producer(self, tensor: str) -> Node | None:
        return next((node for node in self.nodes if tensor in node.outputs), None)

    def sole_reader(self, tensor: str) -> Node | None:
        """The node that reads a tensor, if nothing else does."""
        readers = [node for node in self.nodes for name in node.inputs if name == tensor]
        return readers[0] if len(readers) == 1 and tensor not in self.outputs else None

    def replace(self, node: Node, *nodes: Node) -> None:
        position = self.nodes.index(node)
        self.nodes[position : position + 1] = nodes

    def bypass(self, node: Node) -> None:
        """Remove a node, so that whatever read its output reads its first input."""

        def rename(names: list[str]) -> list[str]:
            return [node.inputs[0] if name == node.output else name for name in names]

        self.nodes.remove(node)
        self.outputs = rename(self.outputs)
        for other in self.nodes:
            other.inputs = rename(other.inputs)
