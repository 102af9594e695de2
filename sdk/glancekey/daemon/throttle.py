"""Slowing down password guesses, which the system's own counters do not see."""

import threading
import time

from glancekey.errors import LockedOut

FREE_GUESSES = 5
_FIRST_WAIT, _LONGEST_WAIT = 30, 900
_MEMORY = 3600  # seconds for which a guess counts


class Throttle:
    """After a few wrong guesses in an hour, each further one doubles a user's wait.

    Only the right password clears the count. A face does not: any of the user's programs can
    ask for one while they sit at the camera.
    """

    def __init__(self) -> None:
        self._guesses: dict[str, list[float]] = {}
        self._excused: set[str] = set()
        self._lock = threading.RLock()

    def check(self, user: str) -> None:
        with self._lock:
            guesses = self._recent(user)
            if (excess := len(guesses) - FREE_GUESSES) >= 0:
                end = guesses[-1] + min(_FIRST_WAIT << excess, _LONGEST_WAIT)
                if (wait := end - time.monotonic()) > 0:
                    raise LockedOut(wait)

    def charge(self, user: str) -> None:
        """Count a guess before it is tried, so that parallel guesses gain nothing."""
        with self._lock:
            self.check(user)
            self._guesses[user] = [*self._recent(user), time.monotonic()]

    def refund(self, user: str) -> None:
        """Take back the latest guess, which turned out to be the user's PIN."""
        with self._lock:
            self._guesses[user] = self._recent(user)[:-1]

    def excuse(self, user: str) -> None:
        """Take back a guess whose login was cancelled: once, until the next right password."""
        with self._lock:
            if user not in self._excused:
                self._excused.add(user)
                self.refund(user)

    def can_excuse(self, user: str) -> bool:
        with self._lock:
            return user not in self._excused

    def forgive(self, user: str) -> None:
        with self._lock:
            self._guesses.pop(user, None)
            self._excused.discard(user)

    def _recent(self, user: str) -> list[float]:
        return [then for then in self._guesses.get(user, []) if then > time.monotonic() - _MEMORY]
