"""The names and numbers that a scheme starts with. Reading them needs no numpy."""

from typing import NamedTuple, Self

from glancekey.errors import GlancekeyError
from glancekey.formats import wire

MAGIC, FORMAT = b"GKSC", 2  # version 1 has no choices
NUMBERS = "9I2f"


class Summary(NamedTuple):
    """In their stored order. Only `Scheme.parse` checks their ranges."""

    modality: str
    extractor: str
    preprocessing: str
    profile: str
    features: int
    dimensions: int
    width: int
    alphabet: int
    size: int
    bases: int
    variants: int
    lockers: int
    budget: int
    sharpness: float
    agreement: float
    choices: int = 1

    @classmethod
    def take(cls, fields: wire.Fields) -> Self:
        version = fields.start(MAGIC, FORMAT, oldest=1)
        found = cls._make([*(fields.text() for _ in range(4)), *fields.numbers(NUMBERS), 1])
        if version == 1:
            return found
        (choices,) = fields.numbers("I")
        fields.require(choices > 1, "is of version 2, but has no choices")
        return found._replace(choices=choices)

    @classmethod
    def parse(cls, data: bytes, error: type[GlancekeyError]) -> Self:
        return cls.take(wire.Fields(data, error, "the scheme"))
