"""Slowing down password guesses, which the system's own counters do not see."""

import os
import threading
import time

from glancekey.basics.files import sha256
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
        self._guesses: dict[str, dict[bytes, float]] = {}  # when each was made, by its tag
        self._excused: set[str] = set()
        self._salt = os.urandom(32)
        self._lock = threading.RLock()

    def check(self, user: str) -> None:
        with self._lock:
            times = self._recent(user).values()
            if (excess := len(times) - FREE_GUESSES) >= 0:
                end = max(times) + min(_FIRST_WAIT << excess, _LONGEST_WAIT)
                if (wait := end - time.monotonic()) > 0:
                    raise LockedOut(wait)

    def charge(self, user: str, pin: bytes | None = None) -> None:
        """Count a guess before it is tried, so that parallel guesses gain nothing.

        One typed as a `pin` counts once, however many times the camera misses its owner.
        """
        with self._lock:
            self.check(user)
            tag = os.urandom(32) if pin is None else sha256(self._salt, pin)
            self._recent(user).setdefault(tag, time.monotonic())

    def refund(self, user: str, pin: bytes) -> None:
        """Take back a guess that turned out to be the user's PIN."""
        with self._lock:
            self._recent(user).pop(sha256(self._salt, pin), None)

    def excuse(self, user: str, pin: bytes) -> None:
        """Take back a guess whose login was cancelled: once, until the next right password."""
        with self._lock:
            if self.can_excuse(user):
                self._excused.add(user)
                self.refund(user, pin)

    def can_excuse(self, user: str) -> bool:
        with self._lock:
            return user not in self._excused

    def forgive(self, user: str) -> None:
        with self._lock:
            self._guesses.pop(user, None)
            self._excused.discard(user)

    def _recent(self, user: str) -> dict[bytes, float]:
        start, guesses = time.monotonic() - _MEMORY, self._guesses.get(user, {})
        self._guesses[user] = {tag: then for tag, then in guesses.items() if then > start}
        return self._guesses[user]
