"""Choosing dimensions, codebook and layout for a target number of bits."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from glancekey import limits
from glancekey.basics.arrays import Floats
from glancekey.errors import BadInput
from glancekey.formats.manifest import ExtractorSpec
from glancekey.formats.scheme import Scheme, most_symbols
from glancekey_export.estimate import codebook
from glancekey_export.estimate.strength import MOST_BITS

FEWEST_BITS = 24
DEFAULT_BUDGET = 1 << 24
_SHARPNESS = 3.0
_SCORES = 2_500_000  # blocks x alphabet that a probe can score in about 2 ms
_CELL_LOSS = 0.07  # bits a symbol that unequal cells usually cost
# The share of an ideal quantiser's correlation that codebooks of each width reach.
_EFFICIENCY = {8: 0.90, 16: 0.92}


class Quality(NamedTuple):
    """Of readings with some number of dimensions, on people that the whitening has not seen."""

    freedom: float  # degrees of freedom between people
    cosine: float  # between an enrolment and a typical probe of one person
    pairs: Floats = np.empty(0, np.float32)  # cosines between two single images of one person


class Shape(NamedTuple):
    dimensions: int
    width: int
    alphabet: int


def shapes(qualities: Mapping[int, Quality], bits: float) -> Iterator[tuple[float, Shape]]:
    """Each shape that reaches `bits`, with how many of its bits a probe leaves to search for."""
    for dimensions, (freedom, cosine, _) in qualities.items():
        nominal = bits / min(1, freedom / dimensions)
        for width, efficiency in _EFFICIENCY.items():
            slots, rest = divmod(dimensions, width)
            if rest or nominal / slots > 12:
                continue
            alphabet = 2 * math.ceil(2 ** (nominal / slots + _CELL_LOSS - 1))
            if alphabet <= limits.ALPHABET and slots <= most_symbols(alphabet):
                kept = efficiency * (1 - alphabet ** (-2 / width))
                told = -dimensions / 2 * math.log2(1 - max(cosine, 0) ** 2 * kept)
                yield slots * math.log2(alphabet) - told, Shape(dimensions, width, alphabet)


def require_target(bits: float) -> None:
    if not FEWEST_BITS <= bits <= MOST_BITS:
        raise BadInput(
            f"the target must be from {FEWEST_BITS} to {MOST_BITS} bits, the secret's size"
        )


def choose(qualities: Mapping[int, Quality], target: float, headroom: float = 1) -> Shape:
    require_target(target)
    bits = target * headroom
    for _, (dimensions, width, alphabet) in sorted(shapes(qualities, bits)):
        slots = dimensions // width
        share = min(1, qualities[dimensions].freedom / dimensions)
        while alphabet <= limits.ALPHABET and slots <= most_symbols(alphabet):
            short = bits / share / slots - codebook.symbol_bits(codebook.design(width, alphabet))
            if short <= 0:
                return Shape(dimensions, width, alphabet)
            alphabet = 2 * math.ceil(alphabet / 2 * 2 ** (short + 0.01))
    freedom = max((quality.freedom for quality in qualities.values()), default=0)
    raise BadInput(
        f"these embeddings have {freedom:.0f} degrees of freedom, too few for {target:g} bits; "
        "calibrate on more people, use a better extractor, or lower --target-bits"
    )


def safe_budget(bits: float, budget: int = DEFAULT_BUDGET) -> int:
    """A weak key must not be searched so hard that a stranger's guesses reach it."""
    return min(budget, 1 << max(8, int(bits) - 30))


def scheme(
    modality: str,
    extractor: ExtractorSpec,
    profile: str,
    mean: Floats,
    matrix: Floats,
    shape: Shape,
    *,
    lockers: int,
    agreement: float,
    budget: int = DEFAULT_BUDGET,
) -> Scheme:
    names = modality, extractor.id, extractor.preprocessing, profile
    points = codebook.design(shape.width, shape.alphabet)
    layout = *_layout(shape, lockers), lockers, budget
    made = Scheme(*names, mean, matrix[: shape.dimensions], points, *layout, _SHARPNESS, agreement)
    return Scheme.parse(made.encode(), BadInput)


def reshaped(base: Scheme, width: int, alphabet: int) -> Scheme:
    """The same whitening, lockers and search with other symbols."""
    bases, variants = _layout(Shape(base.dimensions, width, alphabet), base.lockers)
    points = codebook.design(width, alphabet)
    return replace(base, codebook=points, bases=bases, variants=variants)


def _layout(shape: Shape, lockers: int) -> tuple[int, int]:
    """Bases and variants. More variants mean fewer blocks to score, but lockers more alike."""
    slots = shape.dimensions // shape.width
    wanted = min(slots * lockers * shape.alphabet / _SCORES, math.sqrt(lockers / 8))
    variants = max(slots, int(wanted), 2)
    while True:
        bases = -(-lockers // variants**2)
        prime = all(variants % factor for factor in range(2, variants))
        if prime and bases * variants * slots <= limits.BLOCKS:
            return bases, variants
        variants += 1
