"""EntTest, Daugman's estimate of the entropy of binary readings, and the FEqual built on it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from glancekey.basics.arrays import Indices
from glancekey.errors import BadInput

_CHUNK = 1024  # subsets at a time, so that their indices stay in the cache


class Entropy(NamedTuple):
    unlike_mean: float  # fractional Hamming distance between different identities
    degrees_of_freedom: float
    bits: float


def binary_entropy(p: float) -> float:
    return float(binary_entropies(np.array(p)))


def binary_entropies(p: NDArray[np.float64]) -> NDArray[np.float64]:
    both = np.stack([p, 1 - p])
    return np.asarray((both * -np.log2(np.maximum(both, 1e-300))).sum(axis=0))


def _signs(bits: NDArray[np.bool_]) -> NDArray[np.float64]:
    if bits.ndim != 2 or len(bits) < 3 or not bits.size:
        raise BadInput("EntTest needs a row of bits for each of three or more identities")
    return np.where(bits, 1.0, -1.0)


def ent_test(bits: NDArray[np.bool_]) -> Entropy:
    """Fit a binomial to the distances between rows, each one reading of a different identity."""
    signs = _signs(bits)
    agreement = (signs @ signs.T)[np.triu_indices(len(bits), 1)] / bits.shape[1]
    distances = (1 - agreement) / 2
    mean = float(distances.mean())
    # Equal distances fit no binomial, so they are evidence of no entropy at all.
    freedom = mean * (1 - mean) / float(distances.var()) if np.ptp(distances) else 0.0
    return Entropy(mean, freedom, freedom * binary_entropy(mean))


class SubsetTest:
    """EntTest of any subsets of the columns of `bits`, without visiting the pairs of identities.

    A subset's distance is the mean of its bits' disagreements, so its variance is the mean of
    their covariances. Those follow, exactly, from the sums of products of the columns.
    """

    def __init__(self, bits: NDArray[np.bool_]) -> None:
        signs = _signs(bits)
        count = len(signs)
        pairs = count * (count - 1)
        agreement = (np.square(signs.sum(axis=0)) - count) / pairs
        together = (np.square(signs.T @ signs) - count) / pairs
        self.disagreement = (1 - agreement) / 2  # of each bit, between different identities
        self._covariance = ((together - np.outer(agreement, agreement)) / 4).astype(np.float32)

    def __call__(self, subsets: Indices) -> NDArray[np.float64]:
        """The bits of each row of `subsets`."""
        starts = range(0, len(subsets), _CHUNK)
        return np.concatenate([self._bits(subsets[start : start + _CHUNK]) for start in starts])

    def _bits(self, subsets: Indices) -> NDArray[np.float64]:
        columns = np.ascontiguousarray(subsets.T, np.intp)
        total = self._covariance.diagonal()[columns].sum(axis=0, dtype=np.float64)
        for place in range(1, len(columns)):
            cells = columns[:place] + columns[place] * len(self._covariance)
            total += 2 * self._covariance.take(cells).sum(axis=0)
        mean, variance = self.disagreement[columns].mean(axis=0), total / len(columns) ** 2
        freedom = mean * (1 - mean) / np.where(variance > 1e-7, variance, np.inf)
        return np.asarray(freedom * binary_entropies(mean))


def fe_qual(entropy: float, length: int, like_mean: float) -> float:
    """The bits left once a perfect code corrects `like_mean` of `length` bits."""
    return entropy - length * binary_entropy(like_mean)
