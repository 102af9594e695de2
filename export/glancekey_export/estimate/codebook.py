"""Points on a sphere whose cells are as equal as they can be made."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from glancekey.basics.arrays import Floats

_CHUNK = 1024
_STEPS = 300
_MOST_SAMPLES = 4_000_000
_MOST_LUCK = 4  # standard deviations


@cache
def design(width: int, alphabet: int) -> Floats:
    """alphabet/2 rows; with their negatives they are the points."""
    random = np.random.default_rng([width, alphabet])
    rows = random.standard_normal((alphabet // 2, width), np.float32)
    for step in range(_STEPS):  # the points repel one another
        rows /= np.linalg.norm(rows, axis=1, keepdims=True)
        cosines = rows @ rows.T
        np.fill_diagonal(cosines, 0)
        push = np.sinh(12 * cosines) @ rows
        push -= (push * rows).sum(axis=1, keepdims=True) * rows
        rows -= 0.1 * (1 - step / _STEPS) * push / (np.linalg.norm(push, axis=1).mean() + 1e-6)
    return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True), np.float32)


def symbol_bits(codebook: Floats) -> float:
    """The min-entropy of one symbol if blocks are isotropic, by sampling."""
    return _symbol_bits(codebook.astype(np.float32).tobytes(), codebook.shape[1])


@cache
def _symbol_bits(data: bytes, width: int) -> float:
    rows = np.frombuffer(data, np.float32).reshape(-1, width)
    counts = _cell_counts(rows, min(10_000 * len(rows), _MOST_SAMPLES))
    return float(1 - np.log2(_largest(counts) / counts.sum()))  # a point and its negative are alike


def _largest(counts: NDArray[np.int64]) -> float:
    """The count that the largest cell should get. Among thousands of nearly equal cells the fullest
    is mostly the luckiest, so its lead is cut to the share of the spread that is not chance."""
    mean, lead = counts.mean(), counts.max() - counts.mean()
    real = np.sqrt(max(0, 1 - mean / max(counts.var(), 1e-9)))
    return float(mean + max(lead * real, lead - _MOST_LUCK * np.sqrt(mean)))


def _cell_counts(rows: Floats, samples: int) -> NDArray[np.int64]:
    random = np.random.default_rng(0)
    counts = np.zeros(len(rows), np.int64)
    for _ in range(-(-samples // _CHUNK)):
        scores = random.standard_normal((_CHUNK, rows.shape[1]), np.float32) @ rows.T
        counts += np.bincount(np.abs(scores, out=scores).argmax(axis=1), minlength=len(rows))
    return counts
