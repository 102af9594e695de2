"""Estimates of a scheme's strength, and confidence intervals for observed rates."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from glancekey.basics.arrays import Floats, Indices
from glancekey.formats.scheme import Scheme
from glancekey.pipeline.lockers import SECRET_BYTES
from glancekey_export.estimate import codebook
from glancekey_export.estimate.enttest import SubsetTest

MOST_BITS = 8 * SECRET_BYTES  # beyond that, guessing the secret itself is the shorter way
FEWEST_PEOPLE = 20  # even their figure is only good to about a fifth either way
_GROUPS = 20
_RESAMPLES = 2000


class Strength(NamedTuple):
    bits: float
    interval: tuple[float, float]  # 95%, for another sample of people


def mean_cosine(readings: Floats) -> float:
    """How alike strangers are, from one unit reading of each."""
    vectors, count = readings.astype(np.float64), len(readings)
    pairs = np.square(vectors.sum(axis=0)).sum() - np.square(vectors).sum()
    return float(pairs / (count * (count - 1)))


def _unknown_share(readings: Floats) -> float:
    """The share of a locker's bits that is left to someone who knows the people's mean reading.

    At a mean cosine m, that reading has cosine sqrt(m) with each person's. To first order, the
    chance that two people's symbols collide then costs up to 2m of the bits, whatever the
    alphabet. (1 - m)^2 starts so, and ends at nothing when everyone reads alike.
    """
    return (1 - float(np.clip(mean_cosine(readings), 0, 1))) ** 2


def _spread(readings: Floats) -> float:
    """The variance of the cosines between people once their mean reading is taken away.

    This is the unbiased estimate of the trace of the squared covariance. Its sums over pairs come
    from the readings' own moments, so the cost is linear in people.
    """
    vectors, count = readings.astype(np.float64), len(readings)
    own = np.square(vectors).sum(axis=1)
    with_others = vectors @ vectors.sum(axis=0) - own
    squares = np.square(vectors.T @ vectors).sum() - np.square(own).sum()
    squares -= 2 * np.square(with_others).sum() / (count - 2)
    squares += with_others.sum() ** 2 / ((count - 1) * (count - 2))
    return float(squares / (count * (count - 3)))


def degrees_of_freedom(readings: Floats) -> float:
    """How many independent values tell people apart, from one unit reading each of four or more.

    These are the directions in which they differ from their mean, less the share that the mean
    gives away. With a mean cosine of zero it is 1 / variance of the cosines.
    """
    directions = (1 - mean_cosine(readings)) ** 2 / max(_spread(readings), 1e-12)
    return max(directions * _unknown_share(readings), 1e-9)


def nominal_bits(scheme: Scheme) -> float:
    """The min-entropy of a locker's symbols and choice if readings are isotropic."""
    return scheme.size * codebook.symbol_bits(scheme.codebook) + math.log2(scheme.choices)


def bits(scheme: Scheme, freedom: float) -> float:
    return min(nominal_bits(scheme) * min(1.0, freedom / scheme.dimensions), MOST_BITS)


def subset_bits(readings: Floats, subsets: Indices) -> NDArray[np.float64]:
    """The bits of each subset of sign bits: EntTest's, less what the mean reading gives away.
    EntTest alone rates strangers higher the more evenly alike they are."""
    return np.minimum(SubsetTest(readings < 0)(subsets) * _unknown_share(readings), MOST_BITS)


def strength(scheme: Scheme, readings: Floats) -> Strength | None:
    """The bits of the weakest locker, from one reading each of people unseen by calibration.
    Fewer than FEWEST_PEOPLE give no figure."""
    if len(readings) < FEWEST_PEOPLE:
        return None
    nominal = nominal_bits(scheme)
    cap = min(nominal, MOST_BITS)
    if scheme.subsets is None:
        each = nominal / scheme.dimensions
        return _jackknife(lambda some: each * degrees_of_freedom(some), readings, cap)
    weakest = scheme.subsets[subset_bits(readings, scheme.subsets).argmin()]
    whole = np.arange(scheme.size, dtype=np.uint16)[None]

    def of_weakest(some: Floats) -> float:
        return float(SubsetTest(some[:, weakest] < 0)(whole)[0] * _unknown_share(some))

    return _jackknife(of_weakest, readings, cap)


def _jackknife(measure: Callable[[Floats], float], people: Floats, cap: float) -> Strength:
    """Groups of people are left out in turn. A bootstrap would pair a person with their copy.

    The margin is taken before the cap, which would hide the spread of a lucky sample.
    """
    groups = min(_GROUPS, len(people))
    numbers = np.arange(len(people)) % groups
    without = [measure(people[numbers != group]) for group in range(groups)]
    value, margin = min(measure(people), cap), 2.1 * math.sqrt((groups - 1) * np.var(without))
    return Strength(value, (max(0.0, value - margin), min(value + margin, cap)))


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
