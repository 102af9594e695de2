"""A whitened reading to symbols, through the bases of one instance.

Stored records depend on every step here: see docs/format.md before changing one.
"""

import math
import struct
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from cryptography.hazmat.primitives import hashes
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from glancekey.basics.arrays import Choices, Floats, Indices
from glancekey.formats.scheme import Scheme
from glancekey.pipeline.kernels import Layout, Probe

_ROUNDS = 4
_TRUST = 0.08
_CHUNK = 2048  # lockers whose choices are weighed together, within the cache


def _words(label: bytes, *shape: int) -> NDArray[np.uint32]:
    shake = hashes.Hash(hashes.SHAKE256(4 * math.prod(shape)))
    shake.update(label)
    return np.frombuffer(shake.finalize(), "<u4").reshape(shape)


class _Rotations:
    """`count` orthonormal maps of `size` values, drawn from SHAKE-256.

    Each round permutes the values, flips signs, and mixes each block by Walsh-Hadamard.
    """

    def __init__(self, label: bytes, seed: int, count: int, size: int, width: int) -> None:
        words = _words(label + struct.pack("<I", seed), _ROUNDS, count, size)
        self._orders = np.argsort(words >> 1, axis=2, kind="stable")
        self._orders += np.arange(count)[:, None] * size
        self._signs = np.where(words & 1, np.float32(-1), np.float32(1))
        parity = [[(i & j).bit_count() % 2 for j in range(width)] for i in range(width)]
        self._hadamard = ((1 - 2 * np.array(parity)) / np.sqrt(width)).astype(np.float32)

    def __call__(self, vector: Floats) -> Floats:
        """The vector under each map: count x size."""
        values = np.tile(vector.astype(np.float32), self._signs.shape[1])
        for order, signs in zip(self._orders, self._signs, strict=True):
            blocks = (values[order] * signs).reshape(len(order), -1, len(self._hadamard))
            values = (blocks @ self._hadamard).ravel()
        return values.reshape(self._signs.shape[1:])


class Picked(NamedTuple):
    """What an enrolment locks with."""

    symbols: Indices  # of each block
    chosen: Choices


class Instance:
    """A basis cuts the reading into orthogonal slots, and a variant turns a slot within itself.
    A locker takes one variant of each slot of one basis, so its symbols are independent.
    It may have several choices of variants, and then takes the one that fits the reading best."""

    def __init__(self, scheme: Scheme, seed: int) -> None:
        self.scheme = scheme
        self.layout = _layout(scheme)
        if scheme.bases:
            width = scheme.width
            self._bases = _Rotations(
                b"glancekey frames", seed, scheme.bases, scheme.dimensions, width
            )
            variants = _Rotations(b"glancekey variants", seed, scheme.variants, width, width)
            axes = np.eye(width, dtype=np.float32)
            self._variants = np.stack([variants(axis) for axis in axes], axis=1)

    def blocks(self, reading: Floats) -> Floats:
        """A unit reading as blocks x width, scaled to unit variance."""
        values = reading * np.float32(np.sqrt(len(reading)))
        if self.scheme.bases:
            values = self._bases(values).reshape(-1, self.scheme.width) @ self._variants
        if self.scheme.choices > 1:  # a locker's choices lie side by side
            values = values.swapaxes(0, 1)
        return values.reshape(-1, self.scheme.width)

    def likeliest(self, reading: Floats) -> Floats:
        """The best guess at the enrolment. A scheme with choices lists its steadiest values first,
        and those are trusted a little more."""
        if self.scheme.choices == 1:
            return reading
        return reading * np.linspace(1 + _TRUST, 1 - _TRUST, len(reading), dtype=np.float32)

    def probe(self, reading: Floats, kernel: str | None = None) -> Probe:
        return self._scored(self.likeliest(reading), kernel)

    def symbols(self, reading: Floats) -> Indices:
        with self._scored(reading) as probe:
            return probe.symbols()

    def _scored(self, reading: Floats, kernel: str | None = None) -> Probe:
        scheme = self.scheme
        return Probe(self.layout, self.blocks(reading), scheme.codebook, scheme.sharpness, kernel)

    def pick(self, reading: Floats) -> Picked:
        symbols, subsets = self.symbols(reading), self.layout.subsets
        chosen = np.zeros(len(subsets), np.uint8)
        if self.scheme.choices > 1:
            rows = self.scheme.codebook[symbols >> 1]
            fits = np.abs(np.einsum("bw,bw->b", self.blocks(reading), rows))
            steps = np.iinfo(np.uint16).max // self.scheme.size / max(fits.max(), 1e-9)
            windows = sliding_window_view((fits * steps).astype(np.uint16), self.scheme.choices)
            windows = np.ascontiguousarray(windows)
            for first in range(0, len(subsets), _CHUNK):
                each = windows.take(subsets[first : first + _CHUNK].T, axis=0)
                chosen[first : first + _CHUNK] = each.sum(axis=0, dtype=np.uint16).argmax(axis=1)
        return Picked(symbols, chosen)


@lru_cache(maxsize=16)
def instance(scheme: Scheme, seed: int) -> Instance:
    return Instance(scheme, seed)


@lru_cache(maxsize=4)
def _layout(scheme: Scheme) -> Layout:
    if scheme.subsets is not None:
        return Layout(scheme.subsets, scheme.dimensions, scheme.alphabet)
    subsets = _drawn(scheme) if scheme.choices > 1 else _on_lines(scheme)
    blocks = scheme.variants * scheme.bases * scheme.size
    return Layout(subsets.astype(np.uint16), blocks, scheme.alphabet, scheme.choices)


def _on_lines(scheme: Scheme) -> NDArray[np.integer]:
    """A locker's variants lie on a line modulo a prime, so two lockers share at most one block."""
    line, basis = np.divmod(np.arange(scheme.lockers, dtype=np.int32)[:, None], scheme.bases)
    slope, offset = np.divmod(line, scheme.variants)
    slot = np.arange(scheme.size, dtype=np.int32)
    variant = (offset + slope * slot) % scheme.variants
    return np.asarray((variant * scheme.bases + basis) * scheme.size + slot)


def _drawn(scheme: Scheme) -> NDArray[np.integer]:
    """With their choices, lockers are too many for lines, so their variants are drawn."""
    count = scheme.lockers * scheme.size
    halves = _words(b"glancekey choices", -(-count // 2)).view("<u2")[:count]
    variant = halves % np.uint16(scheme.variants - scheme.choices + 1)
    slots = np.arange(scheme.bases * scheme.size, dtype=np.uint16)
    return np.asarray(
        variant + np.tile(slots * scheme.variants, -(-count // len(slots)))[:count]
    ).reshape(-1, scheme.size)
