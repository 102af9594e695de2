"""A whitened reading to symbols, through the bases of one instance.

Stored records depend on every step here: see docs/format.md before changing one.
"""

import struct
from functools import lru_cache

import numpy as np
from cryptography.hazmat.primitives import hashes

from glancekey.basics.arrays import Floats, Indices
from glancekey.formats.scheme import Scheme
from glancekey.pipeline.kernels import Layout, Probe

_ROUNDS = 4


class _Rotations:
    """`count` orthonormal maps of `size` values, drawn from SHAKE-256.

    Each round permutes the values, flips signs, and mixes each block by Walsh-Hadamard.
    """

    def __init__(self, label: bytes, seed: int, count: int, size: int, width: int) -> None:
        shake = hashes.Hash(hashes.SHAKE256(4 * _ROUNDS * count * size))
        shake.update(label + struct.pack("<I", seed))
        words = np.frombuffer(shake.finalize(), "<u4").reshape(_ROUNDS, count, size)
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


class Instance:
    """A basis cuts the reading into orthogonal slots, and a variant turns a slot within itself.
    A locker takes one variant of each slot of one basis, so its symbols are independent."""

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
        return values.reshape(-1, self.scheme.width)

    def probe(self, reading: Floats, kernel: str | None = None) -> Probe:
        scheme = self.scheme
        return Probe(self.layout, self.blocks(reading), scheme.codebook, scheme.sharpness, kernel)

    def symbols(self, reading: Floats) -> Indices:
        with self.probe(reading) as probe:
            return probe.symbols()


@lru_cache(maxsize=16)
def instance(scheme: Scheme, seed: int) -> Instance:
    return Instance(scheme, seed)


@lru_cache(maxsize=4)
def _layout(scheme: Scheme) -> Layout:
    if scheme.subsets is not None:
        return Layout(scheme.subsets, scheme.dimensions, scheme.alphabet)
    # A locker's variants lie on a line modulo a prime, so two lockers share at most one block.
    line, basis = np.divmod(np.arange(scheme.lockers, dtype=np.int32)[:, None], scheme.bases)
    slope, offset = np.divmod(line, scheme.variants)
    slot = np.arange(scheme.size, dtype=np.int32)
    variant = (offset + slope * slot) % scheme.variants
    subsets = (variant * scheme.bases + basis) * scheme.size + slot
    blocks = scheme.variants * scheme.bases * scheme.size
    return Layout(subsets.astype(np.uint16), blocks, scheme.alphabet)
