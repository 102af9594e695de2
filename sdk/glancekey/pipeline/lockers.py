"""A reading and a secret to lockers, and back."""

import os
from collections.abc import Iterable, Sequence
from functools import partial

from glancekey.basics.arrays import Floats
from glancekey.cancel import Cancel
from glancekey.formats.record import Look
from glancekey.pipeline import kernels, search
from glancekey.pipeline.factors import Factors
from glancekey.pipeline.symbols import Instance

SECRET_BYTES = 16


def lock(instance: Instance, reading: Floats, factors: Factors, secret: bytes) -> Look:
    salt = os.urandom(32)
    symbols, chosen = instance.pick(reading)
    try:
        key = factors.locker_key(salt)
        return Look(*kernels.lock(instance.layout, symbols, key, salt, secret, chosen=chosen))
    finally:
        symbols.fill(0)
        chosen.fill(0)


class Opener:
    """Tries readings against a record's looks, all within the scheme's one budget."""

    def __init__(
        self,
        instance: Instance,
        looks: Sequence[Look],
        factors: Factors,
        cancel: Cancel | None = None,
        threads: int | None = None,
    ) -> None:
        self._instance = instance
        # A key waits for the stretched PIN, so it is not asked for until a probe has been scored.
        self._searchers = [
            kernels.Searcher(
                kernels.Lockers(*look),
                partial(factors.locker_key, look.salt),
                cancel=cancel,
                threads=threads,
            )
            for look in looks
        ]

    @property
    def hashes(self) -> int:
        return sum(searcher.hashes for searcher in self._searchers)

    def open(self, readings: Iterable[tuple[float, Floats]], share: float = 1) -> bytes | None:
        """The secret, or None. Each reading has its pose's cost; `share` caps this try's hashes."""
        instance, budget = self._instance, self._instance.scheme.budget
        if budget:
            probes = ((cost, instance.probe(reading)) for cost, reading in readings)
            allowed = min(int(budget * share), budget - self.hashes)
            return search.guided(self._searchers, probes, allowed)
        for _, reading in readings:
            symbols = instance.symbols(reading)
            for searcher in self._searchers:
                if secret := searcher.scan(instance.layout, symbols):
                    return secret
        return None
