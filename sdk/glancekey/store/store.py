"""The store: records, the schemes that they need, and each user's instances."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from glancekey.basics import text
from glancekey.errors import (
    AlreadyEnrolled,
    GuardError,
    RevocationPending,
    SecretsRemain,
    StoreError,
)
from glancekey.store.database import Database
from glancekey.store.queries import Enrolment, Transaction
from glancekey.store.sweeper import Sweeper

if TYPE_CHECKING:
    from glancekey.guard import Guard


class Store:
    """A private folder with one SQLite file. Threads and processes may share it."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder).absolute()
        self._database = Database(self.folder)
        self.sweeper = Sweeper(self._database)  # low level: for Enroller and Verifier

    def __repr__(self) -> str:
        return f"<Store {self.folder}>"

    @contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[Transaction]:
        """Low level: for Enroller, Verifier and Vault."""
        with self._database.transaction(write=write) as db:
            yield Transaction(db, self.folder)

    def users(self) -> list[Enrolment]:
        with self.transaction() as transaction:
            return [transaction.enrolment(user) for user in transaction.users()]

    def enrolment(self, user: str) -> Enrolment:
        with self.transaction() as transaction:
            return transaction.enrolment(text.name(user))

    def revoke(
        self,
        user: str,
        *,
        discard_secrets: bool = False,
        guard: "Guard | None" = None,
        here_only: bool = False,
    ) -> None:
        """Destroy the user's record and retire their instance. It needs no biometric or bundle.

        The record's `guard` then ends every copy, unless `here_only`. If it cannot be told, this
        raises RevocationPending, and its next use with this store finishes the job.
        """
        user = text.name(user)
        unfinished = user in self.pending()
        with self.transaction(write=True) as transaction:
            if not unfinished:
                transaction.require_user(user)
            if (names := transaction.secret_names(user)) and not discard_secrets:
                raise SecretsRemain(
                    f"revoking {user} would lose the sealed secrets {', '.join(names)} for good; "
                    "rotate to keep them, or pass discard_secrets=True (--discard-secrets)"
                )
            if here_only:
                transaction.latches.disown(user)
            transaction.remove(user)
        cause = "the guard given is another" if guard else "no guard was given"
        try:
            if guard:
                self.sweeper.sweep(guard)
        except (GuardError, StoreError) as error:
            cause = str(error)
        if not here_only and user in self.pending():
            raise RevocationPending(
                f"{user} is revoked here, but copies open until the guard is told ({cause}); "
                "revoke again with that guard (--guard)"
            )

    def pending(self) -> list[str]:
        """The users with a revoked or replaced record that its guard has yet to be told of."""
        return sorted({user for user, _ in self.sweeper.ended()})

    def export_user(self, user: str) -> bytes:
        """The user's record, scheme and sealed secrets. Keep it as safe as the store."""
        from glancekey.store import moving

        with self.transaction() as transaction:
            return moving.read(transaction, text.name(user)).encode()

    def import_user(
        self,
        data: bytes,
        *,
        replace: bool = False,
        discard_secrets: bool = False,
        guard: "Guard | None" = None,
    ) -> Enrolment:
        """Take in what `export_user` gave. To `replace` a guarded record takes its `guard`."""
        from glancekey.formats.export import Export
        from glancekey.store import moving

        export = Export.parse(data)
        user = export.record.binding.user
        with self.transaction() as transaction:
            old = moving.present(transaction, user)
        if old and replace:
            moving.require_superseded(old, export.record.binding, guard)
        with self.transaction(write=True) as transaction:
            if not replace and transaction.has(user):
                raise AlreadyEnrolled(f"{user} is already enrolled; pass replace=True (--replace)")
            if moving.present(transaction, user) != old:
                raise AlreadyEnrolled(f"the enrolment of {user} changed meanwhile; start over")
            moving.write(transaction, export, discard_secrets=discard_secrets)
            return transaction.enrolment(user)
