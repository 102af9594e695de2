"""Decide the integers that stand for each weight and activation, whatever the file format."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from glancekey.basics.arrays import Floats
from glancekey.runtime import rewrites
from glancekey.runtime.graph import Graph, Node
from glancekey_export.convert.ranges import Spread, is_pointwise
from glancekey_export.convert.simplify import RESHAPES

# Integer kernels of these copy values through, so their inputs and outputs share one grid.
_COPYING = (*RESHAPES, "MaxPool", "AveragePool", "Concat", "Transpose")
_ARITHMETIC = ("Add", "Sub", "Mul", "GlobalAveragePool", "ReduceMean")
_ACTIVATIONS = ("Relu", "Clip", "PRelu", "LeakyRelu", "Sigmoid", "Tanh", "HardSwish")
_DAMPING = 0.05  # the covariance comes from few images


class Grid(NamedTuple):
    """value = scale * (integer - zero)"""

    scale: float
    zero: int
    dtype: type[np.integer[Any]]

    @classmethod
    def over(cls, low: float, high: float, dtype: type[np.integer[Any]]) -> "Grid":
        low, high = min(low, 0), max(high, 1e-6)
        limits = np.iinfo(dtype)
        if dtype is np.int16:  # LiteRT's 16-bit kernels are symmetric
            return cls(float(np.float32(max(-low, high) / limits.max)), 0, dtype)
        scale = float(np.float32((high - low) / (limits.max - limits.min)))
        return cls(scale, limits.min + round(-low / scale), dtype)

    def round(self, values: NDArray[Any]) -> NDArray[Any]:
        limits = np.iinfo(self.dtype)
        steps = np.rint(values / self.scale) + self.zero
        return np.asarray(np.clip(steps, limits.min, limits.max), self.dtype)


class Layer(NamedTuple):
    """Symmetric weights with a scale for each output channel; the bias is in the sums' units."""

    weights: NDArray[np.int8]
    scales: NDArray[np.float32]
    bias: NDArray[np.int32]
    bias_scales: NDArray[np.float32]


def layers(graph: Graph) -> list[list[Node]]:
    """The nodes in groups that are quantised or not together: a layer and what follows it."""
    groups: list[list[Node]] = [[]]
    for node in graph.nodes:
        if _is_layer(graph, node) and any(_is_layer(graph, other) for other in groups[-1]):
            groups.append([])
        groups[-1].append(node)
    return groups


def _is_layer(graph: Graph, node: Node) -> bool:
    found = rewrites.layer(graph, node)
    return found is not None and found[0][0].size > 1  # a mere gain on each channel is not one


def _round_in_turn(steps: Floats, covariance: Floats, most: int) -> Floats:
    """Round one input channel's weights at a time, and let the channels still to come, which are
    correlated with it, make up for its error (the method of GPTQ)."""
    damping = _DAMPING * np.diag(covariance).mean() + 1e-12
    inverse = np.linalg.inv(covariance.astype(np.float64) + damping * np.eye(len(covariance)))
    factor = np.linalg.cholesky(inverse).astype(np.float32)
    columns, errors = steps.T.copy(), np.empty(steps.shape[::-1], np.float32)
    for channel, row in enumerate(factor):
        wanted = columns[channel] - row[:channel] @ errors[:channel]
        columns[channel] = np.clip(np.rint(wanted), -most, most)
        errors[channel] = (wanted - columns[channel]) / row[channel]
    return columns.T


@dataclass
class Quantisation:
    """`nodes` run on integers of `dtype`; the other nodes of the graph stay in float."""

    graph: Graph
    spreads: dict[str, Spread]
    nodes: Collection[Node]
    dtype: type[np.integer[Any]]
    weight_bits: int = 8

    def __post_init__(self) -> None:
        self.nodes = {node for node in self.nodes if self._has_integer_kernel(node)}
        bits = np.iinfo(self.dtype).bits
        self._limits = {name: spread.limits(bits) for name, spread in self.spreads.items()}
        for node in reversed(self.graph.nodes):
            clamps = node.op in ("Relu", "Clip") and self.graph.sole_reader(node.inputs[0])
            if clamps and node in self.nodes:  # spend no steps on what is cut off next
                self._limits[node.inputs[0]] = self._limits[node.output]
        shared: dict[str, set[str]] = {}
        for node in self.graph.nodes:
            if node.op in _COPYING and node in self.nodes:
                names = [name for name in (*node.inputs, node.output) if name in self.spreads]
                group = set(names).union(*(shared.get(name, ()) for name in names))
                shared |= dict.fromkeys(group, group)
        self._shared = shared

    def _has_integer_kernel(self, node: Node) -> bool:
        known = node.op in (*_COPYING, *_ARITHMETIC, *_ACTIVATIONS)
        plain = known or rewrites.layer(self.graph, node) is not None
        return plain and node.output in self.spreads

    def grid(self, tensor: str) -> Grid:
        if (constant := self.graph.weights.get(tensor)) is not None:
            return Grid.over(float(constant.min()), float(constant.max()), self.dtype)
        limits = [self._limits[name] for name in self._shared.get(tensor, [tensor])]
        return Grid.over(float(np.min(limits)), float(np.max(limits)), self.dtype)

    def layer(self, node: Node) -> Layer | None:
        if (found := rewrites.layer(self.graph, node)) is None:
            return None
        weights, bias = found
        rows = weights.reshape(len(weights), -1)
        step = self.grid(node.inputs[0]).scale
        groups, spread = node.attributes.get("group", 1), self.spreads[node.inputs[0]]
        # Depthwise kernels do not use the instruction that `weight_bits` guards against.
        most = (
            127
            if groups == len(weights) > 1 and weights.shape[1] == 1
            else 2 ** (self.weight_bits - 1) - 1
        )
        scales = np.abs(rows).max(axis=1) / most
        # A channel whose weights are all but zero still needs a bias that fits in 32 bits.
        scales = np.maximum(scales, np.maximum(np.abs(bias) / step / 2**30, 1e-12))
        steps = rows / scales[:, None]
        if spread.covariance is not None and is_pointwise(self.graph, node):
            steps = _round_in_turn(steps, spread.covariance, most)
        steps = np.rint(steps)

        # Rounding shifts each output's mean, and the bias can take that back.
        error = (steps * scales[:, None] - rows).reshape(*weights.shape[:2], -1).sum(axis=2)
        mean = spread.mean.reshape(groups, -1, 1)
        bias = bias - (error.reshape(groups, -1, weights.shape[1]) @ mean).ravel()

        bias_scales = (scales * np.float32(step)).astype(np.float32)
        return Layer(
            steps.astype(np.int8).reshape(weights.shape),
            scales.astype(np.float32),
            np.rint(bias / bias_scales).astype(np.int32),
            bias_scales,
        )
