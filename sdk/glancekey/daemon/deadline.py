"""Ending a login's search on time, whatever its budget and however slow the machine is."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from glancekey.cancel import Cancel
from glancekey.errors import Cancelled, NoMatch

_LAST_SEARCH = 1 / 6  # of the timeout
_POLL_SECONDS = 0.01


@contextmanager
def deadline(timeout: float, caller: Cancel, searching: Callable[[], bool]) -> Iterator[Cancel]:
    """A `Cancel` that follows the caller's, and ends a search as NoMatch soon after `timeout`.

    An attempt that is not yet `searching` runs on, to end with the camera's or the picture's fault.
    """
    start, cancel, over = time.monotonic(), Cancel(), threading.Event()

    def watch() -> None:
        end = math.inf
        while not over.wait(_POLL_SECONDS):
            now = time.monotonic()
            if now > start + timeout and searching():
                end = min(end, now + timeout * _LAST_SEARCH)
            if now > end or caller.is_set():
                return cancel.set()

    watcher = threading.Thread(target=watch, name="glancekey-deadline")
    watcher.start()
    try:
        yield cancel
    except Cancelled:
        caller.check()
        raise NoMatch("no match in time") from None
    finally:
        over.set()
        watcher.join()
