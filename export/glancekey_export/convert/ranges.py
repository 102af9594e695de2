"""What a graph's activations look like on sample images."""

from dataclasses import dataclass

import numpy as np

from glancekey.basics.arrays import Floats
from glancekey.runtime import rewrites
from glancekey.runtime.graph import Graph, Node
from glancekey_export.convert import running

_BINS = 2048
_VALUES = 1 << 15  # of each tensor and image, at most, go into its histogram
_SCALE_FREE = ("Relu", "PRelu", "LeakyRelu")  # f(s * x) = s * f(x) for positive s


@dataclass(frozen=True)
class Spread:
    """The values that one tensor took."""

    edges: Floats
    counts: Floats
    mean: Floats  # of each channel
    covariance: Floats | None  # between channels, if a pointwise convolution reads them

    def limits(self, bits: int) -> tuple[float, float]:
        """The range, with zero in it, whose clipping and rounding errors are least together."""
        if bits > 8:  # steps are so fine that it pays to leave room for unseen values
            return 2 * float(self.edges[0]), 2 * float(self.edges[-1])
        values = (self.edges[:-1] + self.edges[1:]) / 2
        shares = self.counts / self.counts.sum()
        lows, highs = np.outer(self.edges[[0, -1]], np.linspace(0.1, 1, 46))
        below = np.minimum(values - lows[:, None], 0) ** 2 @ shares
        above = np.maximum(values - highs[:, None], 0) ** 2 @ shares
        rounding = ((highs - lows[:, None]) / (2**bits - 1)) ** 2 / 12
        errors = below[:, None] + above + rounding
        low, high = np.unravel_index(errors.argmin(), errors.shape)
        return float(lows[low]), float(highs[high])


def _channels(value: Floats) -> Floats:
    return value.reshape(value.shape[1] if value.ndim > 1 else 1, -1)


def is_pointwise(graph: Graph, node: Node) -> bool:
    if node.op != "Conv" or node.attributes.get("group", 1) != 1:
        return False
    found = rewrites.layer(graph, node)
    return found is not None and set(found[0].shape[2:]) == {1}


def equalise(graph: Graph, batch: Floats) -> None:
    """Even out the channels between two layers, which have to share one scale once quantised.

    One layer's outputs are divided by what the next one's weights are multiplied by, so the
    graph computes what it did before.
    """
    pairs = []
    for first in graph.nodes:
        between = graph.sole_reader(first.output)
        if first.op != "Conv" or between is None or between.op not in _SCALE_FREE:
            continue
        second = graph.sole_reader(between.output)
        if (
            second
            and second.op == "Conv"
            and all(rewrites.layer(graph, n) for n in (first, second))
        ):
            pairs.append((first, second))
    if not pairs:
        return
    peaks: dict[str, list[Floats]] = {second.inputs[0]: [] for _, second in pairs}
    for values in running.tensors(graph, list(peaks), batch):
        for name, found in peaks.items():
            found.append(np.abs(_channels(values[name])).max(axis=1))
    for first, second in pairs:
        peak = np.percentile(peaks[second.inputs[0]], 90, axis=0).astype(np.float32)
        found_layer = rewrites.layer(graph, second)
        if found_layer is None or not np.median(peak):
            continue
        weights, bias = found_layer
        size = np.clip(peak / np.median(peak), 1 / 4, 16)
        if weights.shape[1] > 1:  # the next layer mixes channels, so its weights share the burden
            size = np.sqrt(size)
        groups = second.attributes.get("group", 1)
        columns = np.repeat(size.reshape(groups, -1), len(weights) // groups, axis=0)
        rewrites.scale_outputs(graph, first, 1 / size)
        rewrites.set_layer(graph, second, (weights.T * columns.T).T, bias)


def observe(graph: Graph, batch: Floats) -> dict[str, Spread]:
    """The spread of every float activation."""
    rng = np.random.default_rng(0)
    samples: dict[str, list[Floats]] = {}
    means: dict[str, list[Floats]] = {}
    extremes: dict[str, list[float]] = {}
    products = {
        node.inputs[0]: np.zeros((), np.float32)
        for node in graph.nodes
        if is_pointwise(graph, node)
    }
    for values in running.tensors(graph, running.activations(graph), batch):
        for name, total in products.items():
            channels = _channels(values[name])
            products[name] = total + channels @ channels.T / (channels.shape[1] * len(batch))
        for name, value in values.items():
            if value.dtype != np.float32 or not value.size:
                continue
            stride = value.size // _VALUES | 1
            samples.setdefault(name, []).append(
                value.ravel()[rng.integers(stride) :: stride].copy()
            )
            means.setdefault(name, []).append(_channels(value).mean(axis=1))
            extremes.setdefault(name, [0.0]).extend((float(value.min()), float(value.max())))
    spreads = {}
    for name, found in samples.items():
        span = min(extremes[name]), max(*extremes[name], 1e-6)
        counts, edges = np.histogram(np.concatenate(found), _BINS, span)
        mean = np.mean(means[name], axis=0)
        covariance = products[name] - np.outer(mean, mean) if name in products else None
        spreads[name] = Spread(
            edges.astype(np.float32), counts.astype(np.float32), mean, covariance
        )
    return spreads
