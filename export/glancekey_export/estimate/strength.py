"""Estimates of a scheme's strength, and confidence intervals for observed rates."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from glancekey.basics.arrays import Floats
from glancekey.formats.scheme import Scheme
from glancekey_export.estimate import codebook
from glancekey_export.estimate.enttest import SubsetTest

_GROUPS = 20
_RESAMPLES = 2000


class Strength(NamedTuple):
    bits: float
    interval: tuple[float, float]  # 95%, for another sample of people


def degrees_of_freedom(readings: Floats) -> float:
    """1 / variance of the cosines between unit readings of different people, one each.

    The sums over pairs come from the readings' own moments, so the cost is linear in people.
    """
    vectors = readings.astype(np.float64)
    count = len(vectors)
    pairs = count * (count - 1)
    mean = (np.square(vectors.sum(axis=0)).sum() - count) / pairs
    mean_square = (np.square(vectors.T @ vectors).sum() - count) / pairs
    return float(1 / max(mean_square - mean**2, 1e-9))


def nominal_bits(scheme: Scheme) -> float:
    """The min-entropy of a locker's symbols if readings are isotropic; all lockers are alike."""
    return scheme.size * codebook.symbol_bits(scheme.codebook)


def bits(scheme: Scheme, freedom: float) -> float:
    return nominal_bits(scheme) * min(1.0, freedom / scheme.dimensions)


def strength(scheme: Scheme, readings: Floats) -> Strength:
    """The bits of the weakest locker, from one reading each of people unseen by calibration."""
    if scheme.subsets is None:
        return _jackknife(lambda some: bits(scheme, degrees_of_freedom(some)), readings)
    weakest = scheme.subsets[SubsetTest(readings < 0)(scheme.subsets).argmin()]
    whole = np.arange(scheme.size, dtype=np.uint16)[None]
    return _jackknife(lambda some: SubsetTest(some < 0)(whole)[0], readings[:, weakest])


def _jackknife(measure: Callable[[Floats], float], people: Floats) -> Strength:
    """Groups of people are left out in turn. A bootstrap would pair a person with their copy."""
    groups = min(_GROUPS, len(people))
    numbers = np.arange(len(people)) % groups
    without = [measure(people[numbers != group]) for group in range(groups)]
    value, margin = float(measure(people)), 2.1 * math.sqrt((groups - 1) * np.var(without))
    return Strength(value, (max(0.0, value - margin), value + margin))


def resampled(people: int, measure: Callable[[NDArray[np.int64]], float]) -> tuple[float, float]:
    """A 95% bootstrap interval. `measure` gets the numbers of the people who were drawn."""
    random = np.random.default_rng(0)
    values = [measure(random.integers(people, size=people)) for _ in range(_RESAMPLES)]
    low, high = np.quantile(values, [0.025, 0.975])
    return float(low), float(high)


def interval_by_person(hits: Sequence[int], trials: Sequence[int]) -> tuple[float, float]:
    """A rate's 95% interval, given each person's counts: their attempts are not independent.

    It is never narrower than the exact one, as resampling sees no spread when nobody fails.
    """
    counts = np.array([hits, trials])
    low, high = resampled(len(hits), lambda drawn: np.divide(*counts[:, drawn].sum(axis=1)))
    exact = interval(sum(hits), sum(trials))
    return min(low, exact[0]), max(high, exact[1])


def interval(hits: int, trials: int) -> tuple[float, float]:
    """The exact (Clopper-Pearson) two-sided 95% interval of a rate."""
    return 1 - upper_bound(trials - hits, trials, 0.975), upper_bound(hits, trials, 0.975)


def upper_bound(hits: int, trials: int, confidence: float = 0.95) -> float:
    """The highest rate under which so few hits are still plausible."""
    if hits >= trials:
        return 1.0
    fewer = np.arange(hits + 1)
    ways = np.cumsum(np.log(np.r_[1, (trials - fewer[:-1]) / fewer[1:]]))
    low, high = 0.0, 1.0
    for _ in range(50):
        rate = (low + high) / 2
        chance = np.exp(ways + fewer * math.log(rate) + (trials - fewer) * math.log1p(-rate)).sum()
        low, high = (rate, high) if chance > 1 - confidence else (low, rate)
    return high
