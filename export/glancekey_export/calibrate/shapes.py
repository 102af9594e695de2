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
from glancekey.pipeline.modality import Modality
from glancekey_export.estimate import codebook
from glancekey_export.estimate.strength import MOST_BITS

FEWEST_BITS = 24
DEFAULT_BUDGET = 1 << 26
_SHARPNESS = 3.0
_SCORES = 2_500_000  # blocks x alphabet that a probe can score in about 2 ms
_FEWEST_BASES = 3  # with one, a search takes twice the hashes; with eight, no fewer
_CELL_LOSS = 0.05  # bits a symbol that unequal cells usually cost
_CHOICES, _MANY_LOCKERS = 64, 10_000
_CHOICE_BASES, _CHOICE_VARIANTS = 3, 320
_WIDTHS = (8, 16, 32)
_BEST_COSINE = 0.92  # images from one sitting promise more than later logins keep
# These two are fitted to counted searches over a dozen shapes.
_BLOCK_LOSS = 0.3  # of an ideal quantiser's correlation, times sqrt(width) / bits a symbol
_WASTE = 0.6  # what a bit that the quantiser wastes adds to the search


class Quality(NamedTuple):
    """Of readings with some number of dimensions, on people that the whitening has not seen."""

    freedom: float  # degrees of freedom between people
    cosine: float  # between an enrolment and a poor probe of one person
    pairs: Floats = np.empty(0, np.float32)  # cosines between two single images of one person


class Target(NamedTuple):
    """Bits for a profile: as many, between two bounds, as need no harder a search than this."""

    least: float
    most: float = 0
    difficulty: float = 0


class Shape(NamedTuple):
    dimensions: int
    width: int
    alphabet: int
    choices: int = 1


def shapes(
    qualities: Mapping[int, Quality], bits: float, choices: int = 1
) -> Iterator[tuple[float, Shape]]:
    """Each shape that reaches `bits`, with its difficulty."""
    for dimensions, (freedom, cosine, _) in qualities.items():
        nominal = bits / min(1, freedom / dimensions) - math.log2(choices)
        for width in _WIDTHS:
            slots, rest = divmod(dimensions, width)
            if rest or nominal / slots > math.log2(limits.ALPHABET):
                continue
            alphabet = 2 * math.ceil(2 ** (nominal / slots + _CELL_LOSS - 1))
            if alphabet <= limits.ALPHABET and slots <= most_symbols(alphabet):
                shape = Shape(dimensions, width, alphabet, choices)
                yield _difficulty(shape, cosine), shape


def _difficulty(shape: Shape, cosine: float) -> float:
    """It ranks shapes as the log of their search's hashes does, for a probe at this cosine.

    Its main part is how seldom the probe falls in the enrolment's cell, were the cells caps.
    """
    dimensions, width, alphabet, _ = shape
    each = math.log2(alphabet)
    efficiency = max(0.5, 1 - _BLOCK_LOSS * math.sqrt(width) / each)
    kept = efficiency * (1 - alphabet ** (-2 / width))  # a block's squared cosine with its symbol
    cap, lens = 1 - kept, max(1 - 2 * kept / (1 + min(max(cosine, 0), _BEST_COSINE)), 1e-3)
    wasted = dimensions / width * each + dimensions / 2 * math.log2(cap)
    return dimensions / 2 * math.log2(cap / lens) + _WASTE * wasted


def least_difficulty(qualities: Mapping[int, Quality], bits: float, choices: int) -> float:
    return min((difficulty for difficulty, _ in shapes(qualities, bits, choices)), default=math.inf)


def suited(
    qualities: Mapping[int, Quality], target: Target, headroom: float, choices: int
) -> float:
    for bits in range(int(target.most), int(target.least), -1):
        if least_difficulty(qualities, bits * headroom, choices) <= target.difficulty:
            return bits
    return target.least


def choices_for(modality: Modality, lockers: int) -> int:
    """They make each probe dearer, which neither an eye's rotations nor a small record repays."""
    return _CHOICES if len(modality.poses) == 1 and lockers >= _MANY_LOCKERS else 1


def budget_for(modality: Modality) -> int:
    """With an eye's many rotations, each hash takes about twice as long."""
    return DEFAULT_BUDGET if len(modality.poses) == 1 else DEFAULT_BUDGET // 2


def require_target(bits: float) -> None:
    if not FEWEST_BITS <= bits <= MOST_BITS:
        raise BadInput(
            f"the target must be from {FEWEST_BITS} to {MOST_BITS} bits, the secret's size"
        )


def choose(
    qualities: Mapping[int, Quality], target: float, headroom: float = 1, choices: int = 1
) -> Shape:
    require_target(target)
    bits = target * headroom
    for _, (dimensions, width, alphabet, _) in sorted(shapes(qualities, bits, choices)):
        slots = dimensions // width
        share = min(1, qualities[dimensions].freedom / dimensions)
        while alphabet <= limits.ALPHABET and slots <= most_symbols(alphabet):
            each = (bits / share - math.log2(choices)) / slots
            short = each - codebook.symbol_bits(codebook.design(width, alphabet))
            if short <= 0:
                return Shape(dimensions, width, alphabet, choices)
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
    return Scheme.parse(replace(made, choices=shape.choices).encode(), BadInput)


def reshaped(base: Scheme, width: int, alphabet: int) -> Scheme:
    """The same whitening, lockers and search with other symbols."""
    bases, variants = _layout(Shape(base.dimensions, width, alphabet, base.choices), base.lockers)
    points = codebook.design(width, alphabet)
    return replace(base, codebook=points, bases=bases, variants=variants)


def _layout(shape: Shape, lockers: int) -> tuple[int, int]:
    """Bases and variants. More variants mean fewer blocks to score, but lockers more alike."""
    slots = shape.dimensions // shape.width
    if shape.choices > 1:
        return _CHOICE_BASES, min(_CHOICE_VARIANTS, limits.BLOCKS // (_CHOICE_BASES * slots))
    wanted = min(slots * lockers * shape.alphabet / _SCORES, math.sqrt(lockers / _FEWEST_BASES))
    variants = max(slots, int(wanted), 2)
    while True:
        bases = -(-lockers // variants**2)
        prime = all(variants % factor for factor in range(2, variants))
        if prime and bases * variants * slots <= limits.BLOCKS:
            return bases, variants
        variants += 1
