"""A scheme: all the data, apart from the extractor, that decides a record's symbols."""

import struct
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from glancekey import limits
from glancekey.basics.arrays import Floats, Indices
from glancekey.basics.files import sha256
from glancekey.errors import BadBundle, GlancekeyError
from glancekey.formats import wire
from glancekey.formats.scheme_summary import FORMAT, MAGIC, NUMBERS, Summary


@dataclass(frozen=True, eq=False)
class Scheme:
    """With `bases`, blocks of the rotated reading are named by `codebook`. With none, the
    symbols are the reading's own signs, and `subsets` lists each locker's."""

    modality: str
    extractor: str
    preprocessing: str
    profile: str
    mean: Floats = field(repr=False)  # features
    matrix: Floats = field(repr=False)  # dimensions x features
    codebook: Floats = field(repr=False)  # alphabet/2 x width
    bases: int
    variants: int
    lockers: int
    budget: int  # hashes for one verification; 0 is the plain scan
    sharpness: float
    agreement: float  # enrolment images with a lower cosine are of different people
    subsets: Indices | None = field(default=None, repr=False)  # lockers x size
    choices: int = 1  # of variants for each locker

    @property
    def dimensions(self) -> int:
        return len(self.matrix)

    @property
    def width(self) -> int:
        return int(self.codebook.shape[1])

    @property
    def alphabet(self) -> int:
        return 2 * len(self.codebook)

    @property
    def size(self) -> int:
        """Symbols to a locker."""
        return self.dimensions // self.width if self.subsets is None else self.subsets.shape[1]

    @cached_property
    def id(self) -> bytes:
        return sha256(self.encode())

    def encode(self) -> bytes:
        names = self.modality, self.extractor, self.preprocessing, self.profile
        shape = len(self.mean), self.dimensions, self.width, self.alphabet, self.size
        counts = self.bases, self.variants, self.lockers, self.budget
        return b"".join(
            [
                MAGIC + struct.pack("<H", FORMAT if self.choices > 1 else 1),
                *map(wire.text, names),
                struct.pack(f"<{NUMBERS}", *shape, *counts, self.sharpness, self.agreement),
                struct.pack("<I", self.choices) if self.choices > 1 else b"",
                *(a.astype("<f4").tobytes() for a in (self.mean, self.matrix, self.codebook)),
                b"" if self.subsets is None else self.subsets.astype("<u2").tobytes(),
            ]
        )

    @classmethod
    def parse(cls, data: bytes, error: type[GlancekeyError] = BadBundle) -> Self:
        fields = wire.Fields(data, error, "the scheme")
        fields.require(len(data) <= limits.SCHEME_BYTES, "is too large")
        summary = Summary.take(fields)
        names, numbers, (sharpness, agreement, choices) = summary[:4], summary[4:-3], summary[-3:]
        features, dimensions, width, alphabet, size, bases, variants, lockers, budget = numbers
        for name, value, least, most in (
            ("features", features, 1, limits.FEATURES),
            ("dimensions", dimensions, 1, limits.DIMENSIONS),
            ("alphabet", alphabet, 2, limits.ALPHABET),
            ("lockers", lockers, 1, limits.LOCKERS),
            ("choices", choices, 1, min(limits.CHOICES, max(variants, 1))),
            ("lockers x choices", lockers * choices, 1, limits.ALL_CHOICES),
            ("budget", budget, 0, limits.BUDGET),
            ("blocks", bases * variants * size, 0, limits.BLOCKS),
            ("sharpness", sharpness, 0.01, 100),
            ("agreement", agreement, -1, 1),
        ):
            fields.require(least <= value <= most, f"has {name} {value}, not {least} to {most}")
        fields.require(alphabet % 2 == 0, "has an odd alphabet")
        fields.require(1 <= size <= most_symbols(alphabet), f"has {size} symbols to a locker")
        if bases:
            fits = width in (8, 16, 32) and size * width == dimensions
            roomy = choices > 1 or lockers <= bases * variants**2
            fields.require(fits and roomy, "has an impossible layout")
            fields.require(lockers * size <= limits.LAYOUT_SYMBOLS, "has too many symbols in all")
        else:
            fields.require((width, alphabet, variants) == (1, 2, 0), "has an impossible layout")
        arrays = (
            floats(fields, features),
            floats(fields, dimensions, features),
            floats(fields, alphabet // 2, width),
        )
        subsets = None
        if not bases:
            subsets = np.frombuffer(fields.take(2 * lockers * size), "<u2").reshape(lockers, size)
            fields.require(subsets.max() < dimensions, "has a subset out of range")
        fields.end()
        layout = bases, variants, lockers, budget
        return cls(*names, *arrays, *layout, sharpness, agreement, subsets, choices)


def floats(fields: wire.Fields, *shape: int) -> Floats:
    values = np.frombuffer(fields.take(4 * int(np.prod(shape))), "<f4").reshape(shape)
    fields.require(bool((np.abs(values) < 1e9).all()), "holds a number out of range")
    return values


def most_symbols(alphabet: int) -> int:
    """How many symbols fit in the seven words that a locker's message has for them."""
    return 7 * (32 // (alphabet - 1).bit_length())
