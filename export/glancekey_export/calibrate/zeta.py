"""Zeta-sampling, from the FiveEyes paper: subsets that favour the bits that seldom flip."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from glancekey.basics.arrays import Indices
from glancekey.errors import BadInput
from glancekey_export.estimate.enttest import binary_entropies

Rates = NDArray[np.float64]

WEIGHTINGS = ("entropy", "plain")
LARGEST = 100.0


class Statistics(NamedTuple):
    """How often each bit differs between two readings of one person, and of two people."""

    same: Rates
    different: Rates

    @property
    def varying(self) -> NDArray[np.intp]:
        """A constant bit never errs, so it would be in every subset and add nothing to any."""
        return np.flatnonzero(self.different > 1e-12)

    def log_steadiness(self, weighting: str) -> Rates:
        """For each varying bit, the log of its weight at a zeta of 1."""
        steadiness = np.log(np.maximum(1 - self.same[self.varying], 1e-9))
        if weighting == "entropy":
            steadiness /= binary_entropies(self.different[self.varying])
        return steadiness


def flip_rates(people: Sequence[NDArray[np.bool_]]) -> Rates:
    """Over each person's pairs of images (rows). Every person with a pair counts equally."""
    total, count = np.zeros(people[0].shape[1]), 0
    for images in people:
        if len(images) > 1:
            ones = images.sum(axis=0)
            total += 2 * ones * (len(images) - ones) / (len(images) * (len(images) - 1))
            count += 1
    if not count:
        raise BadInput("the bits' error rates need people with two or more usable images")
    return total / count


def sample(log_weights: Rates, count: int, size: int, random: np.random.Generator) -> Indices:
    """`count` subsets, each with a chance in proportion to the product of its bits' weights.

    The paper draws `size` bits and starts again if two are equal, which at a high zeta hardly
    ever ends. This is the same distribution, drawn directly, the highest bit first.
    """
    # totals[r, t]: the log of the summed weights of all subsets of r among the first t bits.
    totals = np.full((size + 1, len(log_weights) + 1), -np.inf)
    totals[0] = 0
    for taken in range(1, size + 1):
        totals[taken, 1:] = np.logaddexp.accumulate(log_weights + totals[taken - 1, :-1])
    subsets = np.empty((size, count), np.uint16)
    below = np.full(count, len(log_weights))
    for left in range(size, 0, -1):
        level = totals[left, below] - random.standard_exponential(count)
        subsets[left - 1] = below = np.searchsorted(totals[left], level) - 1
    return subsets.T


def paper_estimate(statistics: Statistics, size: int) -> float | None:
    """The paper's good zeta: the largest with max(p^zeta) / sum(p^(zeta + 1)) <= 1 / (18 size^2),
    where p is a bit's chance of holding. With under 18 size^2 bits, there is none."""
    return _largest(statistics, 1 / (18 * size**2))


def estimate(statistics: Statistics, size: int) -> float:
    """The paper's estimate or, without one, its ratio held to 1 / size: up to there, not even
    the steadiest bit is in nearly every subset."""
    return paper_estimate(statistics, size) or _largest(statistics, 1 / size) or 0.0


def _largest(statistics: Statistics, limit: float) -> float | None:
    holds = np.maximum(1 - statistics.same[statistics.varying], 1e-9)
    zetas = np.linspace(0, LARGEST, 1001)
    ratios = 1 / ((holds / holds.max()) ** zetas[:, None] @ holds)
    allowed = zetas[ratios <= limit]
    return round(float(allowed.max()), 1) if len(allowed) else None
