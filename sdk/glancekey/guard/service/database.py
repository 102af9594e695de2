"""The guard server's tables, in SQLite or PostgreSQL."""

import os
import stat
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sql
from sqlalchemy import BigInteger, Column, Double, Integer, LargeBinary, Table, Text
from sqlalchemy.exc import ArgumentError, SQLAlchemyError

from glancekey.errors import BadInput, StoreError

FORMAT = 1
_SETUP_LOCK = int.from_bytes(b"GKGD")
_SQLITE = (
    "PRAGMA secure_delete = ON",
    "PRAGMA journal_mode = WAL",
    "PRAGMA synchronous = FULL",  # a guess is on disk before it is answered
)
_POSTGRESQL = (
    "SET lock_timeout = '10s'",
    "SET idle_in_transaction_session_timeout = '10s'",  # a frozen replica gives up its rows
)

_TABLES = sql.MetaData()
guard = Table(
    "guard",
    _TABLES,
    Column("id", LargeBinary, primary_key=True),
    Column("format", Integer, nullable=False),
)
devices = Table(
    "devices",
    _TABLES,
    Column("name", Text, primary_key=True),
    Column("token_hash", LargeBinary, nullable=False, unique=True),
    Column("added", Double, nullable=False),
    Column("revoked", Double),
)
# A destroyed latch keeps its id alone, so that a request which was slow cannot make it again.
latches = Table(
    "latches",
    _TABLES,
    Column("id", LargeBinary, primary_key=True),
    Column("user", Text, index=True),
    Column("seed", LargeBinary),
    Column("login_key", LargeBinary),
    Column("device", Text),
    Column("made", Double),
    Column("guesses", BigInteger, nullable=False, default=0),
    Column("forgiven", BigInteger, nullable=False, default=0),
    Column("last_guess", Double, nullable=False, default=0),
)
audit = Table(
    "audit",
    _TABLES,
    Column("number", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    Column("time", Double, nullable=False),
    Column("event", Text, nullable=False),
    Column("device", Text),
    Column("user", Text),
)


class Database:
    """`where` is an SQLite file's path, or a postgresql:// URL that replicas share."""

    def __init__(self, where: str) -> None:
        self._sqlite = "://" not in where
        self._engine = _sqlite(Path(where)) if self._sqlite else _postgresql(where)
        # SQLite's own lock is polled, so its writers would starve.
        self._turn: AbstractContextManager[object]
        self._turn = threading.Lock() if self._sqlite else nullcontext()
        sql.event.listen(self._engine, "connect", self._configure)
        with self.transaction() as db:
            if not self._sqlite:
                db.execute(sql.select(sql.func.pg_advisory_xact_lock(_SETUP_LOCK)))
            present = set(sql.inspect(db).get_table_names())
            if guard.name not in present:
                if present & set(_TABLES.tables):
                    raise StoreError("the database has another program's tables; use an empty one")
                _TABLES.create_all(db)
                db.execute(guard.insert().values(id=os.urandom(32), format=FORMAT))
            row = db.execute(guard.select()).one()
        if row.format != FORMAT:
            raise StoreError(f"the guard's database has format {row.format}; upgrade glancekey")
        self.identity: bytes = row.id

    @contextmanager
    def transaction(self) -> Iterator[sql.Connection]:
        try:
            with self._turn, self._engine.begin() as db:
                if self._sqlite:
                    db.exec_driver_sql("BEGIN IMMEDIATE")
                yield db
        except SQLAlchemyError as error:
            # Only the first line: the others may quote a row.
            cause = str(getattr(error, "orig", error)).partition("\n")[0]
            raise StoreError(f"cannot use the guard's database: {cause}") from None

    def scrub(self) -> None:
        """Take destroyed seeds out of SQLite's log. PostgreSQL's keeps them until it is reused."""
        if self._sqlite:
            with suppress(SQLAlchemyError), self._turn, self._engine.connect() as db:
                db.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        self._engine.dispose()

    def _configure(self, connection: Any, _: object) -> None:
        if self._sqlite:
            connection.isolation_level = None
        for statement in _SQLITE if self._sqlite else _POSTGRESQL:
            connection.execute(statement)
        connection.commit()


def _sqlite(path: Path) -> sql.Engine:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with suppress(FileExistsError):
        os.mknod(path, stat.S_IFREG | 0o600)
    if path.is_file() and path.stat().st_mode & 0o077:
        path.chmod(0o600)
    url = sql.URL.create("sqlite", database=str(path.absolute()))
    return sql.create_engine(url, hide_parameters=True, connect_args={"timeout": 10})


def _postgresql(where: str) -> sql.Engine:
    try:
        url = sql.make_url(where)
    except (ArgumentError, ValueError):
        url = None
    if url is None or url.drivername not in ("postgresql", "postgres"):
        raise BadInput("the guard's database is a file's path or a postgresql:// URL")
    return sql.create_engine(
        url.set(drivername="postgresql+psycopg"),
        hide_parameters=True,
        isolation_level="READ COMMITTED",
        pool_size=16,
        max_overflow=0,
        pool_pre_ping=True,
        connect_args={"connect_timeout": 5},
    )
