"""Keeping guards in step with the store's list of latches, whatever was killed in between."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from glancekey.basics.files import sync_folder
from glancekey.errors import DamagedRecord, GlancekeyError, StoreError, UnknownUser
from glancekey.formats.record import Latch
from glancekey.store.database import Database
from glancekey.store.latches import State
from glancekey.store.queries import Transaction

if TYPE_CHECKING:
    from glancekey.guard import Guard


class Sweeper:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._folder = database.path.parent

    @contextmanager
    def change(self, *guards: "Guard | None") -> Iterator[None]:
        """Around a change that may make a latch. Whichever one it leaves unused is destroyed."""
        if not any(guards):
            yield
            return
        self.try_to_sweep(*guards)  # a TPM has little room
        try:
            with self._lock(fcntl.LOCK_SH):
                yield
        finally:
            with suppress(KeyboardInterrupt):  # the caller must still learn of the change
                self.try_to_sweep(*guards)

    def note(self, user: str, latch: Latch) -> None:
        """Within `change`, before the guard makes the latch."""
        with self._transaction(write=True) as transaction:
            transaction.latches.note(user, latch)

    def try_to_sweep(self, *guards: "Guard | None") -> None:
        for guard in filter(None, guards):
            with suppress(GlancekeyError):  # they stay listed, for the next time
                self.sweep(guard)

    def sweep(self, guard: "Guard") -> None:
        """Have the guard destroy each of its latches that no record here has any more."""
        self._end_orphans()
        if ended := [latch for _, latch in self.ended() if latch.kind == guard.kind]:
            identity = guard.identify()
            with self._reporting():
                sync_folder(self._folder)  # or a power cut could bring back the old record
            for latch in ended:
                if latch.guard == identity:
                    guard.destroy(latch)
                    self._drop(latch)

    def abandon(self) -> None:
        """Stop waiting for guards that are gone for good."""
        for _, latch in self.ended():
            self._drop(latch)

    def ended(self) -> list[tuple[str, Latch]]:
        with self._transaction() as transaction:
            listed = transaction.latches.listed(State.ENDED)
            return [
                (user, latch) for user, latch in listed if not _in_use(transaction, user, latch)
            ]

    def _end_orphans(self) -> None:
        """A change holds the shared lock for as long as its process lives."""
        with self._transaction() as transaction:
            if not transaction.latches.listed(State.MAKING):
                return
        with self._lock(fcntl.LOCK_EX | fcntl.LOCK_NB) as alone:
            if alone:
                with self._transaction(write=True) as transaction:
                    transaction.latches.end_unfinished()

    def _drop(self, latch: Latch) -> None:
        with self._transaction(write=True) as transaction:
            transaction.latches.drop(latch)

    @contextmanager
    def _transaction(self, *, write: bool = False) -> Iterator[Transaction]:
        """Not the store's own: a command must not take this bookkeeping for its change."""
        with self._database.transaction(write=write) as db:
            yield Transaction(db, self._folder)

    @contextmanager
    def _lock(self, how: int) -> Iterator[bool]:
        with self._reporting():
            folder = os.open(self._folder, os.O_RDONLY | os.O_DIRECTORY)
        try:
            held = False
            with self._reporting(), suppress(BlockingIOError):
                fcntl.flock(folder, how)
                held = True
            yield held
        finally:
            with suppress(OSError):
                fcntl.flock(folder, fcntl.LOCK_UN)  # a forked child may have the descriptor too
            os.close(folder)

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StoreError(f"cannot use {self._folder}: {error.strerror}") from None


def _in_use(transaction: Transaction, user: str, latch: Latch) -> bool:
    """Damage to the list must not cost a key."""
    with suppress(UnknownUser, DamagedRecord):
        current = transaction.head(user).binding.latch
        return current is not None and current.id == latch.id
    return False
