"""The order of the guided search: bands of rising cost, until a locker opens or the budget ends."""

import math
from collections.abc import Iterable, Sequence
from contextlib import ExitStack

from glancekey.pipeline.kernels import COST_PER_BIT, MAX_EXTRA, Probe, Searcher

_FIRST_BAND = 4 * COST_PER_BIT
_WIDEST_BAND = 3 * COST_PER_BIT
# A band walks again through the candidates of those before it, so wider ones waste less on that;
# narrower ones reach the likeliest candidates sooner.
_GROWTH = 6
_LARGEST_BAND = 1 << 24  # hashes; Ctrl-C is noticed between bands
_DEAREST = 0xFFFE


def guided(
    searchers: Sequence[Searcher], probes: Iterable[tuple[float, Probe]], budget: int
) -> bytes | None:
    """Search for a secret with at most `budget` hashes in all, and close the probes.

    Each probe comes with its own cost in bits (an eye's rotation, say), lowest first. They are
    drawn one at a time, so none is made that the search ends without.
    """
    start = sum(searcher.hashes for searcher in searchers)

    def spent() -> int:
        return sum(searcher.hashes for searcher in searchers) - start

    def band(offset: int, probe: Probe, low: int, high: int) -> bytes | None:
        low, high = max(0, low - offset), min(high - offset, _DEAREST)
        for done, searcher in enumerate(searchers):
            share = (budget - spent()) // (len(searchers) - done)
            if high > low and (secret := searcher.search(probe, low, high, share)):
                return secret
        return None

    with ExitStack() as stack:
        opened: list[tuple[int, Probe]] = []
        high = end = 0
        for bits, probe in probes:
            offset = round(bits * COST_PER_BIT)
            opened.append((offset, stack.enter_context(probe)))
            high = high or offset + probe.lowest_cost + _FIRST_BAND
            if secret := band(offset, probe, 0, high):
                return secret
            # No symbol costs more than MAX_EXTRA beyond the best, nor the best more than 12 bits.
            end = max(end, offset + 2 * MAX_EXTRA * probe.layout.subsets.shape[1])

        step, before = _FIRST_BAND, 1
        while (total := spent()) < budget and high < min(end, _DEAREST):
            # Counts grow about exponentially with cost; aim the next band from the last one.
            rate = math.log(max(total, 1) / before) / step
            goal = min(total * _GROWTH, total + _LARGEST_BAND, budget)
            wanted = math.log(goal / total) / rate if rate > 0 else _WIDEST_BAND
            if goal == budget and total > 0.85 * budget:
                break  # a sliver more would cost another walk through everything so far
            step, before = max(1, min(round(wanted), _WIDEST_BAND)), max(total, 1)
            for offset, probe in opened:
                if secret := band(offset, probe, high, high + step):
                    return secret
            high += step
    return None
