"""How many hashes the guided search would need, found by counting candidates, not hashing them.

The count is for candidates in order of cost with no limit on a block's alternatives, so it also
holds far beyond any budget.
"""

import math
from collections.abc import Iterable
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from glancekey.basics.arrays import Floats, Indices
from glancekey.pipeline.kernels import COST_PER_BIT, Layout
from glancekey.pipeline.symbols import Instance, Picked

_SAMPLED_LOCKERS = 64


def hashes_needed(instance: Instance, enrolled: Floats, reading: Floats) -> float:
    """log2 of the candidates tried from `reading` before one opens a locker of `enrolled`."""
    with instance.probe(reading) as probe:
        return candidates_before(instance.layout, probe.costs(), instance.pick(enrolled))


def candidates_before(layout: Layout, costs: Indices, picked: Picked) -> float:
    """log2 of the candidates that cost no more than the cheapest right one."""
    right = costs[np.arange(layout.blocks), picked.symbols]
    ceiling = int(_by_locker(layout.chosen(picked.chosen), right).min())
    return max(0.0, candidates_up_to(layout, costs, [ceiling])[0])


def candidates_up_to(layout: Layout, costs: Indices, ceilings: Iterable[int]) -> list[float]:
    """For each ceiling, log2 of the candidates that cost at most that. One choice of each locker
    stands for them all."""
    some = layout.chosen((np.arange(len(layout.subsets)) % layout.choices).astype(np.uint8))
    cheapest = _by_locker(some, costs.min(axis=1))
    order = np.argsort(cheapest)
    counts = (_count(some, costs, order[cheapest[order] <= top], top) for top in ceilings)
    return [count + math.log2(layout.choices) for count in counts]


def _by_locker(layout: Layout, costs: Indices) -> NDArray[np.uint32]:
    return np.asarray(costs[layout.subsets].sum(axis=1, dtype=np.uint32))


def _count(layout: Layout, costs: Indices, able: NDArray[np.intp], ceiling: int) -> float:
    """From a sample of the lockers that have any candidate, given cheapest first. The cheapest
    hold most candidates, so the sample is densest there. A locker's costs are the convolution of
    its blocks'."""
    if not len(able):
        return -np.inf
    edges = np.unique(np.ceil(len(able) * np.linspace(0, 1, _SAMPLED_LOCKERS + 1) ** 2).astype(int))
    sample = layout.subsets[able[(edges[:-1] + edges[1:]) // 2]]
    blocks, places = np.unique(sample, return_inverse=True)
    places = places.reshape(sample.shape)
    rows = costs[blocks].astype(np.int64)

    # Weighted by 2^(-tilt x cost), the counts near the ceiling are the largest, and so they
    # survive the FFT's rounding.
    levels = np.arange(rows.max() + 1)
    flat = (rows + np.arange(len(rows))[:, None] * len(levels)).ravel()
    counts = np.bincount(flat, minlength=len(rows) * len(levels)).reshape(len(rows), -1)
    tilt = _tilt(counts.sum(axis=0), ceiling / sample.shape[1])
    weighted = counts * np.exp2(-tilt * levels)
    totals = weighted.sum(axis=1)
    length = 1 << int(2 * ceiling + len(levels)).bit_length()
    spectra = np.fft.rfft(weighted / totals[:, None], length)
    product = reduce(np.multiply, (spectra[column] for column in places.T))
    sums = np.fft.irfft(product, length)[:, : ceiling + 1]
    below = np.maximum(sums @ np.exp2(-tilt * np.arange(ceiling, -1, -1)), 1e-300)
    each = np.log2(below) + np.log2(totals)[places].sum(axis=1) + tilt * ceiling
    return max(0.0, float(np.logaddexp2.reduce(each + np.log2(np.diff(edges)))))


def _tilt(counts: NDArray[np.intp], mean: float) -> float:
    """The weighting, in bits per unit of cost, that brings a block's mean cost nearest `mean`."""
    tilts = np.linspace(0, 3, 61) / COST_PER_BIT
    levels = np.arange(len(counts))
    weights = counts * np.exp2(-tilts[:, None] * levels)
    return float(tilts[np.abs(weights @ levels / weights.sum(axis=1) - mean).argmin()])
