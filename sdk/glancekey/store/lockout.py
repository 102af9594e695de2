"""Growing waits after five failures in a row.

An attempt is counted as a failure before its search starts and forgiven if it succeeds, so
killing the process gains nothing.
"""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

from glancekey.cancel import Cancel
from glancekey.errors import GuardError, LockedOut, StoreError
from glancekey.store.queries import Transaction
from glancekey.store.store import Store
from glancekey.store.tallies import Moment, Slot, Tally

FREE_ATTEMPTS = 5
FIRST_WAIT = 30.0
LONGEST_WAIT = 24 * 3600.0
_TURN_SECONDS = 60
_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


def now() -> Moment:
    try:
        boot = bytes.fromhex(_BOOT_ID.read_text().replace("-", ""))
    except OSError as error:
        raise StoreError(f"the lockout needs {_BOOT_ID}: {error.strerror}") from None
    return Moment(boot, time.clock_gettime(time.CLOCK_BOOTTIME), time.time())


def check(transaction: Transaction, user: str) -> int:
    """The user's failures in a row, or LockedOut if they must still wait."""
    with _slot(transaction, user) as slot:
        return _check(slot, has_turn=slot.take_turn())


def forgive(transaction: Transaction, user: str) -> None:
    with _slot(transaction, user) as slot:
        failures = slot.read().failures
        slot.write(Tally())
        if failures > 1:  # a power cut may bring back one failure, but never a wait
            slot.sync()


@contextmanager
def attempt(store: Store, user: str, cancel: Cancel) -> Iterator[None]:
    """Count a failure, for the caller to forgive. With no answer from a guard, none was tried."""
    with _turn(store, user, cancel) as slot, ThreadPoolExecutor(1) as background:
        before, tried = slot.read(), True
        slot.write(_after(_check(slot, has_turn=True) + 1))
        syncing = background.submit(slot.sync)  # the disk works while the images are embedded
        try:
            yield
        except GuardError:
            tried = False
            raise
        finally:
            if not tried:
                slot.write(before)
            elif (tally := slot.read()).wait:  # the wait runs from the end of the attempt
                slot.write(_after(tally.failures))
            syncing.result()


def _slot(transaction: Transaction, user: str) -> Slot:
    return Slot(transaction.folder, *transaction.slot(user))


def _after(failures: int) -> Tally:
    excess = min(failures - FREE_ATTEMPTS, 64)
    wait = min(FIRST_WAIT * 2**excess, LONGEST_WAIT) if excess >= 0 else 0
    return Tally(failures, wait, now())


def _check(slot: Slot, *, has_turn: bool) -> int:
    failures, wait, then = slot.read()
    if wait:
        moment = now()
        if (left := min(wait, LONGEST_WAIT) - _between(then, moment)) > 0:
            if has_turn:  # or a machine with no clock that is often restarted would wait for ever
                slot.write(Tally(failures, left, moment))
            raise LockedOut(left)
    return failures


def _between(then: Moment, moment: Moment) -> float:
    """Within one boot nobody can set the uptime. After a restart at least the new uptime has
    passed, whatever the wall clock says."""
    if moment.boot == then.boot and moment.uptime >= then.uptime:
        return moment.uptime - then.uptime
    return max(moment.uptime, moment.time - then.time)


@contextmanager
def _turn(store: Store, user: str, cancel: Cancel) -> Iterator[Slot]:
    """One attempt a user at a time, so that counting needs no other lock."""
    deadline = time.monotonic() + _TURN_SECONDS
    while True:
        with ExitStack() as stack:
            # Read each time, as the record may change while this attempt waits.
            with store.transaction() as transaction:
                slot = stack.enter_context(_slot(transaction, user))
                has_turn = slot.take_turn()
            if has_turn:
                yield slot
                return
        cancel.check()
        if time.monotonic() > deadline:
            raise StoreError(f"another attempt for {user} is still running")
        time.sleep(0.01)
