"""The names and numbers that a scheme starts with. Reading them needs no numpy."""

from typing import NamedTuple, Self

from glancekey.errors import GlancekeyError
from glancekey.formats import wire

MAGIC, FORMAT = b"GKSC", 1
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

    @classmethod
    def take(cls, fields: wire.Fields) -> Self:
        fields.start(MAGIC, FORMAT)
        return cls._make([*(fields.text() for _ in range(4)), *fields.numbers(NUMBERS)])

    @classmethod
    def parse(cls, data: bytes, error: type[GlancekeyError]) -> Self:
        return cls.take(wire.Fields(data, error, "the scheme"))
