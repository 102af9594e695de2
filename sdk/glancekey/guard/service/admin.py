"""What an administrator does. It takes access to the database, and is not offered over HTTP."""

import secrets
import time
from collections.abc import Callable
from typing import Any

import sqlalchemy as sql

from glancekey.basics import text
from glancekey.basics.files import sha256
from glancekey.errors import BadInput, UnknownUser
from glancekey.guard.service import rules
from glancekey.guard.service.database import Database, audit, devices, latches

Rows = list[dict[str, Any]]


class Admin:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add_device(self, name: str, deliver: Callable[[str], object]) -> None:
        """`deliver` is given the token, of which only a hash is kept."""
        name, token = text.name(name, "device's name"), f"gk1_{secrets.token_urlsafe(32)}"
        with self._database.transaction() as db:
            if db.execute(devices.select().where(devices.c.name == name)).first():
                raise BadInput(f"there is or was a device called {name}; choose another name")
            row = {"name": name, "token_hash": sha256(token.encode()), "added": time.time()}
            db.execute(devices.insert(), row)
            rules.log(db, "device added", name)
            deliver(token)

    def revoke_device(self, name: str) -> None:
        """Its users go on at the other devices."""
        name = text.name(name, "device's name")
        with self._database.transaction() as db:
            since = sql.func.coalesce(devices.c.revoked, time.time())
            change = devices.update().where(devices.c.name == name).values(revoked=since)
            if not db.execute(change).rowcount:
                raise BadInput(f"the guard has no device called {name}")
            rules.log(db, "device revoked", name)

    def revoke_user(self, user: str) -> int:
        """End every record of this name, on every device. Returns how many there were."""
        user = text.name(user)
        with self._database.transaction() as db:
            change = latches.update().where(latches.c.user == user).values(rules.DESTROYED)
            if not (count := db.execute(change).rowcount):
                raise UnknownUser(f"the guard has no user called {user}")
            rules.log(db, "user revoked", None, user)
        self._database.scrub()
        return count

    def devices(self) -> Rows:
        columns = devices.c.name, devices.c.added, devices.c.revoked
        return self._rows(sql.select(*columns).order_by(devices.c.name))

    def users(self) -> Rows:
        """One row for each latch."""
        column = latches.c
        failures = (column.guesses - column.forgiven).label("failures")
        query = sql.select(column.user, column.device, column.made, failures)
        return self._rows(query.where(column.seed.is_not(None)).order_by(column.user, column.made))

    def audit(self, last: int, user: str | None = None, device: str | None = None) -> Rows:
        query = sql.select(audit.c.time, audit.c.event, audit.c.device, audit.c.user)
        for column, name in (audit.c.user, user), (audit.c.device, device):
            if name is not None:
                query = query.where(column == text.name(name, f"{column.name}'s name"))
        return self._rows(query.order_by(audit.c.number.desc()).limit(last))[::-1]

    def _rows(self, query: sql.Executable) -> Rows:
        with self._database.transaction() as db:
            return [dict(row) for row in db.execute(query).mappings()]
