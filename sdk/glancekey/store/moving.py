"""Taking one user out of a store, and putting them into another."""

from contextlib import suppress
from typing import TYPE_CHECKING

from glancekey import limits
from glancekey.errors import (
    AlreadyEnrolled,
    BadInput,
    DamagedRecord,
    GuardUnavailable,
    SecretsRemain,
)
from glancekey.formats.export import Export
from glancekey.formats.record import Binding
from glancekey.store.latches import State
from glancekey.store.queries import Transaction

if TYPE_CHECKING:
    from glancekey.guard import Guard


def read(transaction: Transaction, user: str) -> Export:
    record = transaction.record(user)
    secrets = {
        name: transaction.blob("secrets", limits.SEALED_BYTES + 29, user=user, name=name)
        for name in transaction.secret_names(user)
    }
    return Export(record, transaction.scheme(record), secrets)


def present(transaction: Transaction, user: str) -> Binding | None:
    """The binding that an import would replace, if there is a readable one."""
    with suppress(DamagedRecord):
        return transaction.head(user).binding if transaction.has(user) else None
    return None


def require_superseded(old: Binding, new: Binding, guard: "Guard | None") -> None:
    """A stale export must not take the place of the record that works."""
    user = old.user
    if old.latch and old.latch != new.latch:
        if guard is None or guard.kind != old.latch.kind:
            raise GuardUnavailable(
                f"only its {old.latch.kind} knows whether the record of {user} here has ended; "
                "pass that guard (--guard)"
            )
        if guard.holds(old.latch):
            raise AlreadyEnrolled(
                f"the record of {user} here still works, and the export is of another; "
                "export again, or revoke this one first"
            )
    elif new.instance < old.instance:
        raise AlreadyEnrolled(
            f"the export is of an earlier enrolment of {user} than the one here; "
            "export again, or revoke this one first"
        )


def write(transaction: Transaction, export: Export, *, discard_secrets: bool) -> None:
    user, latch = export.record.binding.user, export.record.binding.latch
    lost = [name for name in transaction.secret_names(user) if name not in export.secrets]
    if lost and not discard_secrets:
        raise SecretsRemain(
            f"the export lacks the secrets {', '.join(lost)} that {user} has here; "
            "pass discard_secrets=True (--discard-secrets) to lose them"
        )
    if latch and any(latch.id == ended.id for _, ended in transaction.latches.listed(State.ENDED)):
        raise BadInput(f"the export is of a record of {user} that has been revoked or replaced")
    transaction.latches.disown(user)
    transaction.remove(user)
    transaction.adopt(export.record, export.scheme)
    rows = ((user, name, sealed) for name, sealed in export.secrets.items())
    transaction.db.executemany("INSERT INTO secrets VALUES (?, ?, ?)", rows)
