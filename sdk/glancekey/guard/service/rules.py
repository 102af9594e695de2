"""What a guard server does for a device. Each call is one transaction, so replicas need nothing
but the database, and a guess is counted there before it is answered."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from itertools import count
from typing import Any

import sqlalchemy as sql
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from sqlalchemy.dialects import postgresql, sqlite

from glancekey.basics.files import sha256
from glancekey.guard import protocol
from glancekey.guard.service.database import Database, audit, devices, latches

FREE_GUESSES = 10
FIRST_WAIT = 30.0
LONGEST_WAIT = 24 * 3600.0
DESTROYED = dict.fromkeys(("user", "seed", "login_key", "device", "made"))

_DEVICE = devices.select().where(devices.c.token_hash == sql.bindparam("hash"))
_THIS = latches.c.id == sql.bindparam("latch")
_LOCKED = latches.select().where(_THIS, latches.c.seed.is_not(None)).with_for_update()
_UPDATE = latches.update().where(_THIS)
_LOG = audit.insert()


class Refusal(Exception):
    def __init__(self, status: int, error: str, **details: float) -> None:
        super().__init__(error)
        self.status, self.error, self.details = status, error, details


def wait_after(failures: int) -> float:
    excess = min(failures - FREE_GUESSES, 64)
    return min(FIRST_WAIT * 2.0**excess, LONGEST_WAIT) if excess >= 0 else 0


def log(db: sql.Connection, event: str, device: str | None, user: str | None = None) -> None:
    db.execute(_LOG, {"time": time.time(), "event": event, "device": device, "user": user})


@lru_cache(maxsize=4096)
def _repeats(*_: object) -> Iterator[int]:
    return count()


def _log_refusal(db: sql.Connection, cause: str, device: str, user: str | None = None) -> None:
    """Once a minute for each, or a stolen token could fill the disk even after its revocation."""
    if not next(_repeats(cause, device, user, time.time() // 60)):
        log(db, f"refused: {cause}", device, user)


@contextmanager
def visit(database: Database, token: str, guard: bytes | None = None) -> Iterator["Visit"]:
    """A refusal changes nothing, but its line in the audit log is kept."""
    refusal = None
    with database.transaction() as db:
        if (device := db.execute(_DEVICE, {"hash": sha256(token.encode())}).first()) is None:
            raise Refusal(401, "credential")  # not logged, or anyone could fill the disk
        call = Visit(db, device.name, database.identity)
        if device.revoked is not None:
            _log_refusal(db, "revoked device", device.name)
            refusal = Refusal(401, "credential")
        elif guard not in (None, database.identity):
            refusal = Refusal(409, "another guard")
        else:
            try:
                yield call
            except Refusal as error:
                _log_refusal(db, error.error, device.name, call.user)
                refusal = error
    if refusal:
        raise refusal


class Visit:
    """One request from a device whose credential is good."""

    def __init__(self, db: sql.Connection, device: str, guard: bytes) -> None:
        self._db, self._device, self._guard = db, device, guard
        self.user: str | None = None

    def create(self, latch_id: bytes, user: str, login_key: bytes) -> bytes:
        """The new latch's seed."""
        seed, self.user = os.urandom(32), user
        row = {"user": user, "seed": seed, "login_key": login_key, "device": self._device}
        if not self._insert(latch_id, row | {"made": time.time()}):
            raise Refusal(409, "taken")
        self._log("enrolled")
        return seed

    def guess(self, latch_id: bytes) -> tuple[bytes, int]:
        """The seed to answer with once this is committed, and the guess's serial number."""
        latch, now = self.latch(latch_id), time.time()
        if wait := wait_after(latch.guesses - latch.forgiven):
            left = wait - (now - latch.last_guess)
            if left > 0:
                raise Refusal(429, "wait", retry_after=left)
        self._update(latch_id, guesses=latch.guesses + 1, last_guess=now)
        self._log("guess")
        return latch.seed, latch.guesses + 1

    def login(self, latch_id: bytes, serial: int, signature: bytes) -> None:
        latch = self.latch(latch_id)
        message = protocol.login_message(self._guard, latch_id, serial)
        try:
            Ed25519PublicKey.from_public_bytes(latch.login_key).verify(signature, message)
        except InvalidSignature:
            raise Refusal(403, "signature") from None
        if not latch.forgiven < serial <= latch.guesses:
            raise Refusal(409, "serial")
        self._update(latch_id, forgiven=serial)
        self._log("login")

    def destroy(self, latch_id: bytes) -> None:
        self._insert(latch_id, {})
        if latch := self._db.execute(_LOCKED, {"latch": latch_id}).first():
            self.user = latch.user
            self._update(latch_id, **DESTROYED)
            self._log("destroyed")

    def latch(self, latch_id: bytes) -> sql.Row[Any]:
        """The row, locked until the visit ends."""
        if (latch := self._db.execute(_LOCKED, {"latch": latch_id}).first()) is None:
            raise Refusal(404, "unknown latch")
        self.user = latch.user
        return latch

    def _insert(self, latch_id: bytes, row: dict[str, Any]) -> bool:
        dialect: Any = sqlite if self._db.dialect.name == "sqlite" else postgresql
        insert = dialect.insert(latches).values(id=latch_id, **row).on_conflict_do_nothing()
        return self._db.execute(insert.returning(latches.c.id)).first() is not None

    def _update(self, latch_id: bytes, **values: object) -> None:
        self._db.execute(_UPDATE, {"latch": latch_id, **values})

    def _log(self, event: str) -> None:
        log(self._db, event, self._device, self.user)
