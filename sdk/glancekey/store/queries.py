"""What a transaction can ask of the store, and do to it."""

import sqlite3
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from glancekey import limits
from glancekey.basics.files import sha256
from glancekey.errors import AlreadyEnrolled, DamagedRecord, UnknownUser, WrongKey
from glancekey.formats import record as records
from glancekey.formats.record import Binding, Head, Record
from glancekey.formats.scheme_summary import Summary
from glancekey.keys import Key
from glancekey.store.latches import Latches

if TYPE_CHECKING:
    from glancekey.formats.scheme import Scheme

Part = TypeVar("Part", Head, Record)


@dataclass(frozen=True)
class Enrolment:
    """What anyone who can read the store can tell about a user."""

    user: str
    modality: str
    profile: str
    instance: int
    extractor: str
    secrets: tuple[str, ...]
    damaged: bool = False  # if so, the fields below are false or zero where they are unknown
    has_pin: bool = False
    has_device_secret: bool = False
    has_recovery_code: bool = False
    looks: int = 0
    record_bytes: int = 0
    enrolled_at: int | None = None  # Unix time, if the record says
    guard: str | None = None  # "tpm" or "server"


class Transaction:
    """The store's queries. Casts keep a damaged column from coming back as another type."""

    def __init__(self, db: sqlite3.Connection, folder: Path) -> None:
        self.db = db
        self.folder = folder
        self.latches = Latches(db)

    def users(self) -> list[str]:
        query = (
            "SELECT CAST(user AS TEXT) FROM records UNION SELECT CAST(user AS TEXT) FROM secrets"
        )
        return sorted(user for (user,) in self.db.execute(query) if user and self.has(user))

    def has(self, user: str) -> bool:
        """Secrets count too: if their record is lost, a new enrolment must not bury them."""
        query = (
            "SELECT 1 FROM records WHERE user = :user"
            " UNION ALL SELECT 1 FROM secrets WHERE user = :user LIMIT 1"
        )
        return bool(self.db.execute(query, {"user": user}).fetchone())

    def require_user(self, user: str) -> None:
        if not self.has(user):
            raise UnknownUser(f"{user} is not enrolled in this store")

    def require_no_user(self, user: str) -> None:
        if self.has(user):
            raise AlreadyEnrolled(f"{user} is already enrolled; rotate or revoke that enrolment")

    def _row(self, table: str, **keys: str | bytes) -> int | None:
        match = "".join(f" AND {column} = :{column}" for column in keys)
        query = f"SELECT rowid FROM {table} WHERE typeof(data) = 'blob'{match}"
        (row,) = self.db.execute(query, keys).fetchone() or (None,)
        return row if isinstance(row, int) else None  # a damaged index can give anything

    def blob(self, table: str, most_bytes: int, **keys: str | bytes) -> bytes:
        """The start of a row's data, read without the rest. Empty if there is no such row."""
        if (row := self._row(table, **keys)) is None:
            return b""
        with self.db.blobopen(table, "data", row, readonly=True) as blob:
            return blob.read(most_bytes)

    def _read(self, user: str, parse: Callable[[bytes], Part], size: int, advice: str) -> Part:
        self.require_user(user)
        try:
            part = parse(self.blob("records", size, user=user))
            if part.binding.user != user:
                raise DamagedRecord("the record belongs to another user")
        except DamagedRecord as error:
            raise DamagedRecord(
                f"{user}: {error}; {advice}restore the store from a backup, "
                "or revoke and enrol again"
            ) from None
        return part

    def head(self, user: str) -> Head:
        return self._read(user, Head.parse, records.LARGEST_HEAD, "")

    def record(self, user: str) -> Record:
        head = self.head(user)
        advice = "use the recovery code and change the PIN, " if head.recovery else ""
        return self._read(user, Record.parse, head.record_bytes + 1, advice)

    def require_key(self, user: str, key: Key) -> Head:
        """The head of the user's record, if `key` is its key."""
        head = self.head(user)
        if not isinstance(key, Key) or not head.is_signed_by(key):
            raise WrongKey(f"this is not the current key of {user}; verify to get that one")
        return head

    def slot(self, user: str) -> tuple[int, bytes]:
        """Where the user's failures are counted, and the MAC of the record that they are for."""
        mac = self.head(user).mac
        return self._row("records", user=user) or 0, mac

    def scheme(self, record: Head | Record, known: Sequence["Scheme"] = ()) -> "Scheme":
        """The record's scheme: one of `known` if it is there, or else the store's own copy."""
        from glancekey.formats.scheme import Scheme

        wanted = record.binding.scheme
        scheme = next((scheme for scheme in known if scheme.id == wanted), None)
        if scheme is None:
            scheme = Scheme.parse(self._scheme_copy(record.binding), DamagedRecord)
        if scheme.lockers != record.lockers:
            raise DamagedRecord(f"the record of {record.binding.user} does not fit its scheme")
        return scheme

    def scheme_summary(self, binding: Binding) -> Summary:
        return Summary.parse(self._scheme_copy(binding), DamagedRecord)

    def _scheme_copy(self, binding: Binding) -> bytes:
        data = self.blob("schemes", limits.SCHEME_BYTES, id=binding.scheme)
        if sha256(data) != binding.scheme:
            raise DamagedRecord(
                f"the store's copy of the scheme of {binding.user} is missing or "
                "damaged; load the bundle and profile that the enrolment was made with"
            )
        return data

    def instances(self, user: str) -> list[tuple[int, str, str, str]]:
        """Number, extractor, modality and profile of every instance that the user has had."""
        query = (
            "SELECT number, CAST(extractor AS TEXT), CAST(modality AS TEXT), CAST(profile AS TEXT)"
            " FROM instances WHERE user = ? AND typeof(number) = 'integer'"
            " AND number BETWEEN 0 AND 0xFFFFFFFE ORDER BY number"
        )
        return [row for row in self.db.execute(query, (user,)) if None not in row]

    def enrolment(self, user: str) -> Enrolment:
        self.require_user(user)
        rows = self.instances(user) or [(0, "", "", "")]
        with suppress(DamagedRecord):  # an imported record need not have the highest number
            current = self.head(user).binding.instance
            rows = [row for row in rows if row[0] == current] or rows
        number, extractor, modality, profile = rows[-1]
        names = tuple(self.secret_names(user))
        known = Enrolment(user, modality, profile, number, extractor, names, damaged=True)
        with suppress(DamagedRecord):
            head = self.head(user)
            known = replace(
                known,
                has_pin=head.binding.stretch is not None,
                has_device_secret=head.binding.has_device_secret,
                has_recovery_code=bool(head.recovery),
                looks=head.looks,
                enrolled_at=head.binding.enrolled_at,
                record_bytes=head.record_bytes,
                guard=latch.kind.name.lower() if (latch := head.binding.latch) else None,
            )
            self.record(user)
            known = replace(known, damaged=False)
        return known

    def add(self, record: Record, scheme: "Scheme") -> None:
        """Store a new enrolment, in place of any old one. Its instance is never given again."""
        binding = record.binding
        if any(number >= binding.instance for number, *_ in self.instances(binding.user)):
            raise AlreadyEnrolled(f"{binding.user} was enrolled again meanwhile; start over")
        self.adopt(record, scheme)

    def adopt(self, record: Record, scheme: "Scheme") -> None:
        """`add`, whatever instances the user has had."""
        binding = record.binding
        self.db.execute(
            "INSERT INTO schemes VALUES (?, ?)"
            " ON CONFLICT (id) DO UPDATE SET data = excluded.data WHERE data != excluded.data",
            (scheme.id, scheme.encode()),
        )
        self.db.execute(
            "REPLACE INTO instances VALUES (?, ?, ?, ?, ?)",
            (binding.user, binding.instance, scheme.extractor, scheme.modality, scheme.profile),
        )
        self.put(record)

    def put(self, record: Record) -> None:
        self.db.execute(
            "INSERT INTO records (user, data) VALUES (?, ?)"
            " ON CONFLICT (user) DO UPDATE SET data = excluded.data",
            (record.binding.user, record.encode()),
        )
        self.latches.keep_only(record.binding.user, record.binding.latch)

    def remove(self, user: str) -> None:
        for table in ("records", "secrets"):
            self.db.execute(f"DELETE FROM {table} WHERE user = ?", (user,))
        self.latches.keep_only(user, None)

    def secret_names(self, user: str) -> list[str]:
        query = "SELECT CAST(name AS TEXT) FROM secrets WHERE user = ? ORDER BY name"
        return [str(name) for (name,) in self.db.execute(query, (user,))]
