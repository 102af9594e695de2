"""The store: records, the schemes that they need, and each user's instances."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from glancekey.basics import text
from glancekey.errors import SecretsRemain
from glancekey.store.database import Database
from glancekey.store.queries import Enrolment, Transaction


class Store:
    """A private folder with one SQLite file. Threads and processes may share it."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder).absolute()
        self._database = Database(self.folder)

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

    def revoke(self, user: str, *, discard_secrets: bool = False) -> None:
        """Destroy the user's record and retire their instance. It needs no biometric or bundle."""
        user = text.name(user)
        with self.transaction(write=True) as transaction:
            transaction.require_user(user)
            if (names := transaction.secret_names(user)) and not discard_secrets:
                raise SecretsRemain(
                    f"revoking {user} would lose the sealed secrets {', '.join(names)} for good; "
                    "rotate to keep them, or pass discard_secrets=True (--discard-secrets)"
                )
            transaction.remove(user)
