"""The order of the guided search: bands of rising cost, until a locker opens or the budget ends."""

import math
from collections.abc import Iterable, Sequence
from contextlib import ExitStack

from glancekey.pipeline.kernels import COST_PER_BIT, MAX_EXTRA, Probe, Searcher

_FIRST_BAND = 4 * COST_PER_BIT
_SMALL_BUDGET = 1 << 12  # a few lockers' first band could use it all
_WIDEST_BAND = 3 * COST_PER_BIT
# A band walks again through the candidates of those before it, so wider ones waste less on that;
# narrower ones reach the likeliest candidates sooner.
_GROWTH = 6
_LARGEST_BAND = 1 << 26  # hashes; Ctrl-C is noticed between bands
_DEAREST = 0xFFFE
_NEARLY_ALL = 0.85  # of the budget


def guided(
    searchers: Sequence[Searcher], probes: Iterable[tuple[float, Probe]], budget: int
) -> bytes | None:
    """Search for a secret with at most `budget` hashes in all, and close the probes.

    Each probe comes with its own cost in bits (an eye's rotation, say), lowest first. They are
    drawn one at a time, so none is made that the search ends without.
    """
    search = _Search(searchers, budget)
    with ExitStack() as stack:
        for bits, probe in probes:
            if secret := search.first_band(stack.enter_context(probe), round(bits * COST_PER_BIT)):
                return secret
        while width := search.next_width():
            if secret := search.next_band(width):
                return secret
    return None


class _Search:
    """Every candidate that costs less than `_reached` has been tried."""

    def __init__(self, searchers: Sequence[Searcher], budget: int) -> None:
        self._searchers, self._budget = searchers, budget
        self._start = sum(searcher.hashes for searcher in searchers)
        self._probes: list[tuple[Probe, int]] = []  # each with its own cost
        self._reached = self._dearest = 0
        self._first_width = _FIRST_BAND if budget > _SMALL_BUDGET else COST_PER_BIT
        self._last_width, self._spent_before_it = self._first_width, 1

    @property
    def _spent(self) -> int:
        return sum(searcher.hashes for searcher in self._searchers) - self._start

    def first_band(self, probe: Probe, offset: int) -> bytes | None:
        """Take on a probe, and search it as far as the first one was searched."""
        self._probes.append((probe, offset))
        self._reached = self._reached or offset + probe.lowest_cost + self._first_width
        # No symbol costs more than MAX_EXTRA beyond the best, nor the best more than 12 bits.
        self._dearest = max(self._dearest, offset + 2 * MAX_EXTRA * probe.layout.subsets.shape[1])
        return self._band(probe, -offset, self._reached - offset)

    def next_width(self) -> int:
        """Of the next band, or 0 if the search is over."""
        spent, budget = max(self._spent, 1), self._budget
        goal = min(spent * _GROWTH, spent + _LARGEST_BAND, budget)
        # A sliver more would cost another walk through everything so far.
        if spent > _NEARLY_ALL * budget or self._reached >= min(self._dearest, _DEAREST):
            return 0
        # Counts grow about exponentially with cost, so the last band says how far the goal is.
        growth = math.log(spent / self._spent_before_it) / self._last_width
        wanted = math.log(goal / spent) / growth if growth > 0 else _WIDEST_BAND
        return max(1, min(round(wanted), _WIDEST_BAND))

    def next_band(self, width: int) -> bytes | None:
        self._last_width, self._spent_before_it = width, max(self._spent, 1)
        low, self._reached = self._reached, self._reached + width
        bands = (self._band(p, low - offset, self._reached - offset) for p, offset in self._probes)
        return next(filter(None, bands), None)

    def _band(self, probe: Probe, low: int, high: int) -> bytes | None:
        """One probe's candidates from `low` up to `high`, in each look. Looks share alike."""
        low, high = max(0, low), min(high, _DEAREST)
        for done, searcher in enumerate(self._searchers):
            share = (self._budget - self._spent) // (len(self._searchers) - done)
            if high > low and (secret := searcher.search(probe, low, high, share)):
                return secret
        return None
