"""The store, as a command uses it."""

import argparse
from collections.abc import Iterator
from contextlib import contextmanager

from glancekey.basics import text
from glancekey.errors import UnknownUser
from glancekey.store import Enrolment, Store, Transaction, database


class CommandStore(Store):
    """Keeps the command's outcome informed, so that a change is always reported as made."""

    def __init__(self, args: argparse.Namespace) -> None:
        super().__init__(args.store)
        self._outcome = args.outcome

    @contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[Transaction]:
        with super().transaction(write=write) as transaction:
            yield transaction
            if write:
                self._outcome.hold_signals()
        self._outcome.stored |= write


def existing(args: argparse.Namespace) -> CommandStore | None:
    """Only an enrolment creates a store."""
    try:
        (args.store / database.FILE_NAME).stat()
    except FileNotFoundError:
        return None
    return CommandStore(args)


def with_user(args: argparse.Namespace) -> tuple[CommandStore, Enrolment]:
    user = text.name(args.user)
    if (store := existing(args)) is None:
        raise UnknownUser(f"{user} is not enrolled: there is no store in {args.store}")
    return store, store.enrolment(user)
