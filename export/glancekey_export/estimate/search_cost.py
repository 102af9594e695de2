"""What the plain scan and the guided search would do with many attempts, without hashing."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby, islice
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from glancekey.basics.arrays import Floats, Indices
from glancekey.formats.scheme import Scheme
from glancekey.pipeline.kernels import COST_PER_BIT, Layout, Probe
from glancekey.pipeline.symbols import Instance
from glancekey_export.estimate.counting import candidates_up_to

T = TypeVar("T", bound=np.generic)
Work = NDArray[np.float64]  # log2 of hashes

LEAST_ACCEPTED = 0.2  # a model that accepts less is neither calibrated nor exported
_BATCH = 128  # readings whose lockers are added up together
_STRATA = 96  # of the lockers, each small enough to stay in the cache
_SHORTLIST = 12
_STARTS = 8  # the most that are followed up for one pair
_KNOTS = 12
_TYPICAL = 6  # readings; with choices, the count for one may be a bit or two off
_NOTHING = -8  # log2 of the candidates below the cheapest
_SLACK = 0.025  # of cosine: a pose further than this from the best adds work, but opens nothing


class Pair(NamedTuple):
    """An enrolment, and the readings that one search starts from: an eye's rotations, say."""

    enrolled: Floats
    readings: Floats  # starts x dimensions


class _Start(NamedTuple):
    pair: int
    number: int
    reading: Floats
    right: Indices  # the enrolment's symbols
    layout: Layout  # with its choices made


def nearest(enrolled: Floats, readings: Floats) -> Floats:
    """Of many equally costly starts, all that a Pair has to hold."""
    return readings[np.argsort(-(readings @ enrolled))[:_STARTS]]


def _symbols(instance: Instance, reading: Floats) -> Indices:
    """As `instance.symbols`, but without pricing every locker on the way."""
    scheme, one = instance.scheme, replace(instance.layout, subsets=instance.layout.subsets[:1])
    with Probe(one, instance.blocks(reading), scheme.codebook, scheme.sharpness) as probe:
        return probe.symbols()


def _locked(instance: Instance, enrolled: Floats) -> tuple[Indices, Layout]:
    if instance.layout.choices == 1:
        return _symbols(instance, enrolled), instance.layout
    symbols, chosen = instance.pick(enrolled)
    return symbols, instance.layout.chosen(chosen)


def _batches(starts: Iterable[_Start], most: int) -> Iterator[tuple[Layout, list[_Start]]]:
    """Starts whose lockers take the same blocks, and so can be added up together."""
    for layout, alike in groupby(starts, key=lambda start: start.layout):
        while batch := list(islice(alike, most)):
            yield layout, batch


def _starts(instance: Instance, pairs: Sequence[Pair], slack: float) -> Iterator[_Start]:
    enrolled = None
    for index, pair in enumerate(pairs):
        if pair.enrolled is not enrolled:
            enrolled, (symbols, layout) = pair.enrolled, _locked(instance, pair.enrolled)
        cosines = pair.readings @ pair.enrolled
        for number in np.argsort(-cosines)[:_STARTS]:
            if cosines[number] >= cosines.max() - slack:
                yield _Start(index, number, pair.readings[number], symbols, layout)


def scan_opens(instance: Instance, pairs: Sequence[Pair]) -> NDArray[np.bool_]:
    """For each pair, whether the plain scan finds a locker with every symbol right."""
    opened = np.zeros(len(pairs), np.bool_)
    for layout, batch in _batches(_starts(instance, pairs, _SLACK), 8 * _BATCH):
        wrong = np.packbits([_symbols(instance, s.reading) != s.right for s in batch], axis=0)
        spoilt = (chunk for _, chunk in _lockers(layout, wrong, np.bitwise_or))
        all_spoilt = np.bitwise_and.reduce([np.bitwise_and.reduce(chunk) for chunk in spoilt])
        owners = np.array([start.pair for start in batch])
        opened[owners[np.unpackbits(all_spoilt, count=len(batch)) == 0]] = True
    return opened


def search_work(
    instance: Instance, pairs: Sequence[Pair], start_costs: Sequence[float], slack: float = _SLACK
) -> Work:
    """log2 of the guided search's hashes for each pair. Each start has its own cost in bits.

    How many candidates lie below a cost depends little on the reading, as bases turn it every
    way. So that is counted once for all pairs, and each pair only finds its cheapest locker.
    """
    if not pairs:
        return np.empty(0)
    offsets = np.rint(np.multiply(start_costs, COST_PER_BIT)).astype(np.int64)
    ceilings = np.full(len(pairs), np.iinfo(np.int64).max)
    for start, cost in _cheapest(instance, _starts(instance, pairs, slack)):
        ceilings[start.pair] = min(ceilings[start.pair], cost + offsets[start.number])
    levels, repeats = np.unique(offsets, return_counts=True)
    each = _candidates(instance, pairs, ceilings[:, None] - levels) + np.log2(repeats)
    return np.asarray(np.maximum(np.logaddexp2.reduce(each, axis=1), 0))


def _cheapest(instance: Instance, starts: Iterable[_Start]) -> Iterator[tuple[_Start, int]]:
    """The cost of each start's cheapest right candidate. Rough costs shortlist a few lockers,
    so that only their blocks are scored against the whole codebook."""
    scheme = instance.scheme
    points = np.stack([scheme.codebook, -scheme.codebook], axis=1).reshape(-1, scheme.width)
    lengths, normalisers = _normalisers(scheme)
    most = np.iinfo(np.uint16).max // scheme.size

    def rough(blocks: Floats, right: Indices) -> Indices:
        length = np.sqrt(np.einsum("bw,bw->b", blocks, blocks))
        normaliser = normalisers[np.rint(length / lengths[1]).astype(np.intp)]
        nats = normaliser - scheme.sharpness * np.einsum("bw,bw->b", blocks, points.take(right, 0))
        return np.asarray(np.clip(nats * (2 * COST_PER_BIT), 0, most), np.uint16)

    together = min(_BATCH, (1 << 25) // (instance.layout.blocks * scheme.width))
    for layout, batch in _batches(starts, together):
        blocks = [instance.blocks(instance.likeliest(start.reading)) for start in batch]
        costs = np.stack([rough(b, start.right) for b, start in zip(blocks, batch, strict=True)])
        leaders, totals = [], []
        for first, sums in _lockers(layout, costs, np.add):
            leaders.append(first + sums.argmin(axis=0))
            totals.append(sums.min(axis=0))
        order = np.argsort(totals, axis=0)[:_SHORTLIST]
        shortlists = np.take_along_axis(np.array(leaders), order, axis=0).T
        for start, values, lockers in zip(batch, blocks, shortlists, strict=True):
            chosen = layout.subsets[lockers]
            yield start, _exact(scheme, values[chosen], start.right[chosen])


def _normalisers(scheme: Scheme) -> tuple[Floats, Floats]:
    """Lengths of a block, and the score, in nats, from which its symbols' costs typically count."""
    directions = np.random.default_rng(0).standard_normal((4, scheme.width), np.float32)
    cosines = directions @ scheme.codebook.T / np.linalg.norm(directions, axis=1, keepdims=True)
    lengths = np.arange(0, np.sqrt(scheme.dimensions) + 0.1, 0.04, dtype=np.float32)
    if scheme.choices > 1:
        return lengths, np.float32(scheme.sharpness) * lengths
    scores = scheme.sharpness * lengths[:, None, None] * np.hstack([cosines, -cosines])
    top = scores.max(axis=2)
    return lengths, (top + np.log(np.exp(scores - top[..., None]).sum(axis=2))).mean(axis=1)


def _exact(scheme: Scheme, blocks: Floats, right: Indices) -> int:
    """The least cost among a few lockers, given as lockers x size blocks and symbols."""
    places = np.arange(right.size, dtype=np.uint16).reshape(right.shape)
    spare = min(scheme.choices - 1, 1)  # any second choice makes the kernel price as it should
    values = np.resize(blocks, (right.size + spare, scheme.width))
    layout = Layout(places, len(values), scheme.alphabet, 1 + spare)
    with Probe(layout, values, scheme.codebook, scheme.sharpness) as probe:
        return int(probe.costs()[places, right].sum(axis=1).min())


def _lockers(layout: Layout, rows: NDArray[T], join: np.ufunc) -> Iterator[tuple[int, NDArray[T]]]:
    """Each row's blocks joined locker by locker: a stratum's first locker, and lockers x rows."""
    by_block = np.ascontiguousarray(rows.T)
    step = -(-len(layout.subsets) // _STRATA)
    for first in range(0, len(layout.subsets), step):
        blocks, *others = np.ascontiguousarray(layout.subsets[first : first + step].T, np.intp)
        joined = by_block.take(blocks, axis=0)
        for blocks in others:
            join(joined, by_block.take(blocks, axis=0), out=joined)
        yield first, joined


def _candidates(instance: Instance, pairs: Sequence[Pair], ceilings: NDArray[np.int64]) -> Work:
    """The mean of `candidates_up_to` over a few readings, interpolated between a few ceilings."""
    each, count = [], _TYPICAL if instance.scheme.choices > 1 else 1
    step = -(-len(pairs) // count)
    for pair in pairs[step // 2 :: step]:
        with instance.probe(pair.readings[0]) as probe:
            costs, lowest = probe.costs(), probe.lowest_cost
        low, high = max(lowest, int(ceilings.min())), max(lowest, int(ceilings.max()))
        # The curve bends most where candidates are few.
        knots = np.unique(np.rint(low + (high - low) * np.linspace(0, 1, _KNOTS) ** 1.7))
        counts = candidates_up_to(instance.layout, costs, knots.astype(int).tolist())
        each.append(np.interp(ceilings, knots, np.maximum(counts, 0), left=_NOTHING))
    return np.asarray(np.mean(each, axis=0))
