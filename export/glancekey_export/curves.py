"""Accept rate against bits, frames and budget, by counting candidates instead of hashing them."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from glancekey.formats.scheme import Scheme, most_symbols
from glancekey.pipeline.symbols import Instance
from glancekey_export.calibrate import shapes
from glancekey_export.data import dataset
from glancekey_export.estimate import search_cost, strength
from glancekey_export.evaluate.trials import Attempts, Study

# (width, alphabet), by rising bits a dimension. Wide blocks are better, while codebooks stay small.
_RUNGS = [(16, 1 << n) for n in range(3, 12)] + [(8, n) for n in (64, 90, 128, 180, 256)]
_MARGIN = 16  # with fewer bits than this above its budget, a search would let strangers in
_POOR, _HOPELESS = 0.4, 0.03


class Point(NamedTuple):
    bits: float
    plain: float  # the share of attempts that the plain scan accepts
    guided: float | None  # and the guided search


def work(study: Study, scheme: Scheme, attempts: Attempts) -> search_cost.Work:
    """log2 of the hashes that the guided search needs for each attempt."""
    return search_cost.search_work(Instance(scheme, 0), attempts.pairs, study.pose_costs)


def accepted(study: Study, scheme: Scheme, attempts: Attempts, budget: int) -> float:
    """The share of attempts that open a locker; a budget of 0 is the plain scan."""
    if budget:
        opened = work(study, scheme, attempts) <= math.log2(budget)
    else:
        opened = search_cost.scan_opens(Instance(scheme, 0), attempts.pairs)
    return float(opened.sum() / attempts.total)


def against_bits(
    study: Study, attempts: Attempts, ladder: Iterable[tuple[float, Scheme]], budget: int
) -> list[Point]:
    """`ladder` gives ever stronger schemes with their bits, and is climbed while any is of use."""
    points: list[Point] = []
    for bits, scheme in dataset.progress(ladder, "counting", "points"):
        safe = bits >= math.log2(budget) + _MARGIN
        guided = accepted(study, scheme, attempts, budget) if safe else None
        scanning = not points or points[-1].plain > 0
        plain = accepted(study, scheme, attempts, 0) if scanning else 0.0
        points.append(Point(bits, plain, guided))
        hopeless = guided is not None and guided < _POOR and plain < _HOPELESS
        if hopeless or bits >= strength.MOST_BITS:
            break
    return sorted(points, key=lambda point: point.bits)


def symbol_ladder(study: Study, base: Scheme) -> Iterator[tuple[float, Scheme]]:
    freedom = strength.degrees_of_freedom(study.population(base))
    rungs = _RUNGS if base.dimensions % 16 == 0 else [(8, n) for n in (4, 8, 16, 32)] + _RUNGS
    for width, alphabet in rungs:
        slots, rest = divmod(base.dimensions, width)
        if not rest and slots <= most_symbols(alphabet):
            scheme = shapes.reshaped(base, width, alphabet)
            yield strength.bits(scheme, freedom), scheme


def symbols(study: Study, base: Scheme) -> list[Point]:
    """Our method, with the whitening, lockers and budget of `base` and ever larger codebooks."""
    return against_bits(study, study.attempts(base), symbol_ladder(study, base), base.budget)


def bits_at(curve: Sequence[tuple[float, float | None]], rate: float) -> float | None:
    """The most bits at which a curve of (bits, accepted) reaches `rate`, between its points."""
    known = sorted((bits, share) for bits, share in curve if share is not None)
    reached = [index for index, (_, share) in enumerate(known) if share >= rate]
    if not reached:
        return None
    (low, above), *beyond = known[reached[-1] :]
    if not beyond:
        return low
    high, below = beyond[0]
    return low + (high - low) * (above - rate) / (above - below)
