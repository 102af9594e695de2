"""A simplified graph as a .tflite model. Tensors of four dimensions become NHWC."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
from ai_edge_litert.schema_py_generated import Padding
from numpy.typing import NDArray

from glancekey.errors import ModelError
from glancekey.runtime import rewrites
from glancekey.runtime.graph import Graph, Node
from glancekey_export.convert import simplify
from glancekey_export.convert.quantise import Grid, Quantisation
from glancekey_export.convert.tflite_file import TfliteFile

_NHWC, _NCHW = (0, 2, 3, 1), (0, 3, 1, 2)
_UNARY = {"Relu": "RELU", "HardSwish": "HARD_SWISH", "Sigmoid": "LOGISTIC", "Tanh": "TANH"}
_BINARY = ("Add", "Sub", "Mul", "Div", "PRelu")


def write(graph: Graph, plan: Quantisation | None = None, halved: Collection[Node] = ()) -> bytes:
    """`plan` names the nodes that run on integers, and `halved` those with fp16 weights."""
    return _Writer(graph, plan, halved).write()


def _stored(shape: Sequence[int]) -> list[int]:
    return [shape[axis] for axis in _NHWC] if len(shape) == 4 else list(shape)


def _stored_axis(axis: int, rank: int) -> int:
    return _NCHW[axis % rank] if rank == 4 else axis % rank


def _unsupported(node: Node, what: str = "") -> ModelError:
    return ModelError(
        f"the LiteRT converter has no {node.op}{what} (at {node.output}); "
        "export to an onnxruntime or OpenVINO device, or change the model"
    )


class _Writer:
    def __init__(self, graph: Graph, plan: Quantisation | None, halved: Collection[Node]) -> None:
        self.graph, self.plan, self.halved = graph, plan, halved
        self.shapes = simplify.shapes(graph)
        self.file = TfliteFile()
        self.held: dict[tuple[str, Grid | None], int] = {}  # a tensor may exist on several grids
        self.channels_last: dict[str, tuple[int, ...]] = {}  # flattened with no transpose

    def write(self) -> bytes:
        handlers: dict[str, Callable[[Node], None]] = {
            "Conv": self.convolution,
            "Gemm": self.dense,
            "Clip": self.clip,
            "LeakyRelu": self.leaky_relu,
            "HardSigmoid": self.hard_sigmoid,
            "Concat": self.concatenation,
            "Transpose": self.transpose,
            "LpNormalization": self.normalisation,
            **dict.fromkeys(_UNARY, self.unary),
            **dict.fromkeys(_BINARY, self.binary),
            **dict.fromkeys(("MaxPool", "AveragePool"), self.pool),
            **dict.fromkeys(("GlobalAveragePool", "ReduceMean"), self.mean),
            **dict.fromkeys(simplify.RESHAPES, self.reshape),
        }
        image = self.result(self.graph.nodes[0], self.graph.input)
        for node in self.graph.nodes:
            if node.op not in handlers:
                raise _unsupported(node)
            handlers[node.op](node)
        output = self.graph.outputs[0]
        embedding, grid = self.first_held(output)
        return self.file.finish(image, self.channels_first(embedding, self.shapes[output], grid))

    def grid(self, node: Node, name: str) -> Grid | None:
        return self.plan.grid(name) if self.plan and node in self.plan.nodes else None

    def new(self, shape: Sequence[int], grid: Grid | None) -> int:
        if grid is None:
            return self.file.tensor(shape, np.float32)
        return self.file.tensor(shape, grid.dtype, grid.scale, grid.zero)

    def result(self, node: Node, name: str = "", grid: Grid | None = None) -> int:
        name = name or node.output
        grid = grid or self.grid(node, name)
        self.held[name, grid] = self.new(_stored(self.shapes[name]), grid)
        return self.held[name, grid]

    def first_held(self, name: str) -> tuple[int, Grid | None]:
        return next((index, grid) for (held, grid), index in self.held.items() if held == name)

    def read(self, node: Node, place: int = 0) -> int:
        """An input of a node, on the grid that the node works in."""
        name = node.inputs[place]
        grid = self.grid(node, name)
        if name in self.graph.weights:
            values = self.graph.weights[name]
            rank = len(self.shapes[node.output])
            values = values.reshape((1,) * (rank - values.ndim) + values.shape)
            values = values.transpose(_NHWC) if rank == 4 else values
            return self.constant(node, values[0] if node.op == "PRelu" else values, grid)
        if (name, grid) not in self.held:
            source = self.first_held(name)[0]
            code = "QUANTIZE" if grid else "DEQUANTIZE"
            self.file.operator(code, [source], self.result(node, name))
        return self.held[name, grid]

    def constant(self, node: Node, values: NDArray[Any], grid: Grid | None = None) -> int:
        if grid:
            return self.file.constant(grid.round(values), grid.scale, grid.zero)
        if node in self.halved and node.op in ("Conv", "Gemm"):
            half = self.file.constant(values.astype(np.float16))
            return self.file.operator("DEQUANTIZE", [half], self.new(values.shape, None))
        return self.file.constant(values.astype(np.float32))

    def integers(self, values: Sequence[Any]) -> int:
        return self.file.constant(np.array(values, np.int32))

    def parameters(
        self, node: Node, arrange: Callable[[NDArray[Any]], NDArray[Any]], axis: int = 0
    ) -> list[int]:
        """A layer's weights and bias. `axis` is where `arrange` puts the output channels."""
        if (found := rewrites.layer(self.graph, node)) is None:
            raise _unsupported(node, " with computed or scaled weights")
        if self.plan and node in self.plan.nodes and (layer := self.plan.layer(node)):
            bias = layer.bias.astype(np.int64) if self.plan.dtype is np.int16 else layer.bias
            return [
                self.file.constant(arrange(layer.weights), layer.scales, axis=axis),
                self.file.constant(bias, layer.bias_scales),
            ]
        return [self.constant(node, arrange(found[0])), self.constant(node, found[1])]

    def window(self, node: Node, kernel: Sequence[int]) -> tuple[int, dict[str, Any]]:
        """The input of a sliding window, padded if need be, and its stride and padding."""
        before, after = self.shapes[node.inputs[0]], self.shapes[node.output]
        if len(before) != 4 or node.attributes.get("auto_pad") == b"SAME_LOWER":
            raise _unsupported(node, " of this shape")
        strides = node.attributes.get("strides", [1, 1])
        reach = (np.array(kernel) - 1) * node.attributes.get("dilations", [1, 1]) + 1
        total = np.maximum((np.array(after[2:]) - 1) * strides + reach - before[2:], 0)
        start = np.array(node.attributes.get("pads", [0, 0])[:2])
        if node.attributes.get("auto_pad") == b"SAME_UPPER":
            start = total // 2
        end = np.maximum(total - start, 0)
        same = (start == total // 2).all() and (
            after[2:] == -(-np.array(before[2:]) // strides)
        ).all()
        counts_padding = bool(node.attributes.get("count_include_pad"))
        settings = {"strideH": strides[0], "strideW": strides[1], "padding": Padding.VALID}
        source = self.read(node)
        if not (start.any() or end.any()):
            return source, settings
        if same and not counts_padding:
            return source, settings | {"padding": Padding.SAME}
        if node.op == "AveragePool" and (not counts_padding or node.attributes.get("ceil_mode")):
            raise _unsupported(node, " with this padding")
        grid = self.grid(node, node.inputs[0])
        padded = self.new(_stored([*before[:2], *(before[2:] + start + end)]), grid)
        inputs = [source, self.integers([(0, 0), *zip(start, end, strict=True), (0, 0)])]
        producer = self.graph.producer(node.inputs[0])
        if node.op == "MaxPool" and not (producer and producer.op == "Relu"):
            inputs.append(self.constant(node, np.array([-1e30]), grid))
        return self.file.operator("PADV2" if inputs[2:] else "PAD", inputs, padded), settings

    def convolution(self, node: Node) -> None:
        shape = self.shapes.get(node.inputs[1]) or self.graph.weights[node.inputs[1]].shape
        source, settings = self.window(node, shape[2:])
        dilations = node.attributes.get("dilations", [1, 1])
        settings |= {"dilationHFactor": dilations[0], "dilationWFactor": dilations[1]}
        groups = node.attributes.get("group", 1)
        if groups > 1 and shape[1] == 1:
            inputs = [source, *self.parameters(node, lambda w: w.transpose(1, 2, 3, 0), axis=3)]
            settings["depthMultiplier"] = shape[0] // groups
            code, options = "DEPTHWISE_CONV_2D", "DepthwiseConv2D"
        else:
            inputs = [source, *self.parameters(node, lambda w: w.transpose(_NHWC))]
            code, options = "CONV_2D", "Conv2D"
        self.file.operator(code, inputs, self.result(node), options, **settings)

    def dense(self, node: Node) -> None:
        """A 1x1 convolution, as older runtimes' dense kernels take one scale for all channels."""
        size, features = self.shapes[node.inputs[0]][1], self.shapes[node.output][1]
        layout = self.channels_last.get(node.inputs[0], (1, size, 1, 1))

        def arrange(weights: NDArray[Any]) -> NDArray[Any]:
            return weights.reshape(-1, *layout[1:]).transpose(_NHWC).reshape(features, 1, 1, size)

        source = self.reshaped(self.read(node), [1, 1, 1, size], self.grid(node, node.inputs[0]))
        sums = self.new([1, 1, 1, features], self.grid(node, node.output))
        inputs = [source, *self.parameters(node, arrange)]
        self.file.operator(
            "CONV_2D", inputs, sums, "Conv2D", padding=Padding.VALID, strideH=1, strideW=1
        )
        self.file.operator("RESHAPE", [sums, self.integers([1, features])], self.result(node))

    def pool(self, node: Node) -> None:
        if set(node.attributes.get("dilations", [1])) != {1}:
            raise _unsupported(node, " with dilation")
        kernel = node.attributes["kernel_shape"]
        source, settings = self.window(node, kernel)
        settings |= {"filterHeight": kernel[0], "filterWidth": kernel[1]}
        code = "MAX_POOL_2D" if node.op == "MaxPool" else "AVERAGE_POOL_2D"
        self.file.operator(code, [source], self.result(node), "Pool2D", **settings)

    def mean(self, node: Node) -> None:
        rank = len(self.shapes[node.inputs[0]])
        axes = self.graph.weights[node.inputs[1]].tolist() if node.inputs[1:] else [2, 3]
        if rank != 4 or sorted(axis % rank for axis in axes) != [2, 3]:
            raise _unsupported(node, " over anything but height and width")
        inputs = [self.read(node), self.integers([1, 2])]
        kept = len(self.shapes[node.output]) == 4
        self.file.operator("MEAN", inputs, self.result(node), "Reducer", keepDims=kept)

    def unary(self, node: Node) -> None:
        grid = self.grid(node, node.output)
        if grid and node.op in ("Sigmoid", "Tanh"):  # their integer kernels fix the output's grid
            steps = int(np.iinfo(grid.dtype).max) + 1
            whole_range = node.op == "Sigmoid" and grid.dtype is np.int8
            scale, zero = (1 / (2 * steps), -steps) if whole_range else (1 / steps, 0)
            grid = Grid(scale, zero, grid.dtype)
        self.file.operator(_UNARY[node.op], [self.read(node)], self.result(node, grid=grid))

    def leaky_relu(self, node: Node) -> None:
        slope = node.attributes.get("alpha", 0.01)
        inputs = [self.read(node)]
        self.file.operator("LEAKY_RELU", inputs, self.result(node), "LeakyRelu", alpha=slope)

    def hard_sigmoid(self, node: Node) -> None:
        slope, offset = node.attributes.get("alpha", 0.2), node.attributes.get("beta", 0.5)
        self.chain(node, [("MUL", slope), ("ADD", offset), ("MAXIMUM", 0), ("MINIMUM", 1)])

    def clip(self, node: Node) -> None:
        names = [*node.inputs, "", ""][1:3]
        if any(name in self.shapes for name in names):
            raise _unsupported(node, " with computed bounds")
        low, high = (self.graph.weights[name].item() if name else None for name in names)
        if (low, high) == (0, 6):
            self.file.operator("RELU6", [self.read(node)], self.result(node))
            return
        bounds = [("MAXIMUM", low), ("MINIMUM", high)]
        self.chain(node, [(code, bound) for code, bound in bounds if bound is not None])

    def chain(self, node: Node, steps: Sequence[tuple[str, float]]) -> None:
        """Apply operators with scalars in turn, all on the input's grid."""
        grid, value = self.grid(node, node.inputs[0]), self.read(node)
        for code, number in steps:
            inputs = [value, self.constant(node, np.array([number]), grid)]
            options = code.title() if code in ("MUL", "ADD") else ""
            value = self.new(_stored(self.shapes[node.output]), grid)
            self.file.operator(code, inputs, value, options)
        self.held[node.output, grid] = value

    def binary(self, node: Node) -> None:
        ranks = {
            len(self.shapes[name]) for name in (*node.inputs, node.output) if name in self.shapes
        }
        if len(ranks) > 1 and 4 in ranks:
            raise _unsupported(node, " between activations of different rank")
        inputs = [self.read(node, 0), self.read(node, 1)]
        options = "" if node.op == "PRelu" else node.op
        self.file.operator(node.op.upper(), inputs, self.result(node), options)

    def concatenation(self, node: Node) -> None:
        inputs = [self.read(node, place) for place in range(len(node.inputs))]
        axis = _stored_axis(node.attributes["axis"], len(self.shapes[node.output]))
        self.file.operator("CONCATENATION", inputs, self.result(node), "Concatenation", axis=axis)

    def transpose(self, node: Node) -> None:
        rank = len(self.shapes[node.output])
        order = node.attributes.get("perm", range(rank)[::-1])
        inputs = [self.read(node), self.integers([_stored_axis(a, rank) for a in _stored(order)])]
        self.file.operator("TRANSPOSE", inputs, self.result(node), "Transpose")

    def normalisation(self, node: Node) -> None:
        if len(self.shapes[node.output]) != 2 or node.attributes.get("p", 2) != 2:
            raise _unsupported(node, " of this kind")
        self.file.operator("L2_NORMALIZATION", [self.read(node)], self.result(node), "L2Norm")

    def reshaped(self, source: int, shape: Sequence[int], grid: Grid | None) -> int:
        return self.file.operator("RESHAPE", [source, self.integers(shape)], self.new(shape, grid))

    def channels_first(self, source: int, shape: Sequence[int], grid: Grid | None) -> int:
        """A stored tensor with its values in ONNX's order."""
        if len(shape) != 4 or 1 in (shape[1], shape[2] * shape[3]):
            return source
        inputs = [source, self.integers(_NCHW)]
        return self.file.operator("TRANSPOSE", inputs, self.new(shape, grid), "Transpose")

    def reshape(self, node: Node) -> None:
        before, after = self.shapes[node.inputs[0]], self.shapes[node.output]
        grid, value = self.grid(node, node.output), self.read(node)
        reader = self.graph.sole_reader(node.output)
        if len(before) == 4 and reader and reader.op == "Gemm":
            self.channels_last[node.output] = before  # its weights are reordered instead
        else:
            value = self.channels_first(value, before, grid)
        if len(after) == 4 and 1 not in (after[1], after[2] * after[3]):
            inputs = [self.reshaped(value, after, grid), self.integers(_NHWC)]
            self.file.operator("TRANSPOSE", inputs, self.result(node), "Transpose")
        else:
            self.held[node.output, grid] = self.reshaped(value, _stored(after), grid)
