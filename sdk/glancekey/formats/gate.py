"""A gate: what one extractor makes of pictures that show nobody in particular."""

import struct
from dataclasses import dataclass, field
from typing import Self

from glancekey import limits
from glancekey.basics.arrays import Floats
from glancekey.errors import BadBundle
from glancekey.formats import wire
from glancekey.formats.scheme import floats

MAGIC, FORMAT = b"GKGT", 1
_NUMBERS = "3I4f"
_MOST_VOIDS = 1024


@dataclass(frozen=True, eq=False)
class Gate:
    """A void is the direction in which everyone's readings lie when their pictures are spoilt in
    one way. The gate has its own whitening, so that it serves every scheme of its extractor."""

    mean: Floats = field(repr=False)  # features
    matrix: Floats = field(repr=False)  # dimensions x features
    voids: Floats = field(repr=False)  # unit rows, in the whitened space
    causes: tuple[str, ...] = field(repr=False)  # of each void, in words
    length: float  # of a typical clear picture's raw embedding
    length_weight: float  # 0 where the length tells nothing
    enrol_limit: float  # of a reading's emptiness
    verify_limit: float

    def encode(self) -> bytes:
        shape = len(self.mean), len(self.matrix), len(self.voids)
        numbers = self.length, self.length_weight, self.enrol_limit, self.verify_limit
        return b"".join(
            [
                MAGIC + struct.pack(f"<H{_NUMBERS}", FORMAT, *shape, *numbers),
                *map(wire.text, self.causes),
                *(a.astype("<f4").tobytes() for a in (self.mean, self.matrix, self.voids)),
            ]
        )

    @classmethod
    def parse(cls, data: bytes) -> Self:
        fields = wire.Fields(data, BadBundle, "the gate")
        fields.start(MAGIC, FORMAT)
        features, dimensions, count, *numbers = fields.numbers(_NUMBERS)
        length, weight, enrol_limit, verify_limit = numbers
        fields.require(
            1 <= features <= limits.FEATURES
            and 1 <= dimensions <= limits.DIMENSIONS
            and count <= _MOST_VOIDS
            and 0 < length < 1e18
            and 0 <= weight <= 1
            and 0 < enrol_limit <= verify_limit <= 2,
            "has a number out of range",
        )
        causes = tuple(fields.text() for _ in range(count))
        fields.require(all(map(str.isprintable, causes)), "has a cause that cannot be printed")
        mean, matrix = floats(fields, features), floats(fields, dimensions, features)
        voids = floats(fields, count, dimensions)
        fields.end()
        return cls(mean, matrix, voids, causes, *numbers)
