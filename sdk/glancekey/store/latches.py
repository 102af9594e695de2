"""The store's list of what it has asked guards to keep.

A guard and the store cannot change in one transaction. So a latch is listed as MAKING before the
guard hears of it, and is LIVE or ENDED from the transaction that stores or replaces its record.
It leaves the list only once the guard has destroyed it.
"""

import sqlite3
from enum import StrEnum

from glancekey.formats.record import GuardKind, Latch
from glancekey.store import database


class State(StrEnum):
    MAKING = "making"
    LIVE = "live"
    ENDED = "ended"


class Latches:
    """The queries, within one transaction."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def note(self, user: str, latch: Latch) -> None:
        database.allow_latches(self._db)
        row = latch.id, user, latch.kind, latch.guard, State.MAKING
        self._db.execute("INSERT OR IGNORE INTO latches VALUES (?, ?, ?, ?, ?)", row)

    def keep_only(self, user: str, latch: Latch | None) -> None:
        """The user's record now has this latch, so any that it had before has ended."""
        self._run(
            "UPDATE latches SET state = 'ended' WHERE user = ? AND state = 'live' AND id != ?",
            user,
            latch.id if latch else b"",
        )
        if latch:
            self.note(user, latch)
            self._run("UPDATE latches SET state = 'live' WHERE id = ?", latch.id)

    def listed(self, state: State) -> list[tuple[str, Latch]]:
        query = (
            "SELECT CAST(user AS TEXT), kind, guard, id FROM latches WHERE state = ?"
            " AND kind IN (1, 2) AND typeof(guard) = 'blob' AND typeof(id) = 'blob'"
            " AND length(guard) = 32 AND length(id) = 32"
        )
        rows = self._run(query, state) or ()
        return [(str(user), Latch(GuardKind(kind), guard, id_)) for user, kind, guard, id_ in rows]

    def kind(self, user: str) -> str | None:
        """Of the guard of the user's record, or else of one that has yet to forget an old one."""
        query = (
            "SELECT kind FROM latches WHERE user = ? AND kind IN (1, 2) ORDER BY state != 'live'"
        )
        return next(
            (GuardKind(kind).name.lower() for (kind,) in self._run(query, user) or ()), None
        )

    def end_unfinished(self) -> None:
        self._run("UPDATE latches SET state = 'ended' WHERE state = 'making'")

    def disown(self, user: str) -> None:
        """Leave the user's latch to the other stores that have their record."""
        self._run("DELETE FROM latches WHERE user = ? AND state = 'live'", user)

    def drop(self, latch: Latch) -> None:
        self._run("DELETE FROM latches WHERE id = ?", latch.id)

    def _run(self, query: str, *values: object) -> sqlite3.Cursor | None:
        return self._db.execute(query, values) if database.has_latches(self._db) else None
