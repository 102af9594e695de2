"""The store's SQLite file: private from its first byte, and changed only in whole transactions."""

import errno
import os
import sqlite3
import stat
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from glancekey import limits
from glancekey.basics.files import sync_folder
from glancekey.errors import DamagedRecord, GlancekeyError, StoreError, Unsynced

FILE_NAME = "glancekey.db"
PLAIN, GUARDED = 1, 2  # the formats; a store takes the second with its first latch
_APPLICATION_ID = int.from_bytes(b"GKST")
_BUSY_SECONDS = 30
_TABLES = (
    "CREATE TABLE schemes (id BLOB PRIMARY KEY, data BLOB NOT NULL)",
    "CREATE TABLE records (slot INTEGER PRIMARY KEY, user TEXT UNIQUE NOT NULL,"
    " data BLOB NOT NULL)",
    "CREATE TABLE instances (user TEXT, number INTEGER, extractor TEXT NOT NULL,"
    " modality TEXT NOT NULL, profile TEXT NOT NULL, PRIMARY KEY (user, number)) WITHOUT ROWID",
    "CREATE TABLE secrets (user TEXT, name TEXT, data BLOB NOT NULL, PRIMARY KEY (user, name))",
)
_LATCHES = (
    "CREATE TABLE latches (id BLOB PRIMARY KEY, user TEXT NOT NULL, kind INTEGER NOT NULL,"
    " guard BLOB NOT NULL, state TEXT NOT NULL)",
    "CREATE INDEX latches_by_user ON latches (user)",
    "CREATE INDEX latches_by_state ON latches (state)",
)
_SCHEMAS = {PLAIN: {*_TABLES}, GUARDED: {*_TABLES, *_LATCHES}}
_ALWAYS = ("PRAGMA cell_size_check = ON", "PRAGMA temp_store = MEMORY")
_FOR_WRITING = (
    "PRAGMA journal_mode = DELETE",  # a write-ahead log would keep old pages
    "PRAGMA secure_delete = ON",  # a revoked record leaves the file
    "PRAGMA synchronous = EXTRA",  # a key handed out survives a power cut
)
_DAMAGE = (
    sqlite3.SQLITE_CORRUPT,
    sqlite3.SQLITE_NOTADB,
    sqlite3.SQLITE_ERROR,
    sqlite3.SQLITE_TOOBIG,
    sqlite3.SQLITE_CONSTRAINT,
)


class Database:
    """Each transaction has its own connection, so threads and processes can share this."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / FILE_NAME
        try:
            self._create_privately(folder)
        except OSError as error:
            raise StoreError(f"cannot open the store in {folder}: {error.strerror}") from None
        with self.transaction() as db:
            ready = self._is_ready(db)
        if not ready:
            with self.transaction(write=True) as db:
                if not self._is_ready(db):
                    for table in _TABLES:
                        db.execute(table)
                    db.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
                    db.execute(f"PRAGMA user_version = {PLAIN}")

    def _create_privately(self, folder: Path) -> None:
        missing = [path for path in (folder, *folder.parents) if not path.exists()]
        for path in reversed(missing):
            path.mkdir(mode=0o700, exist_ok=True)
            sync_folder(path.parent)
        status = folder.stat()
        if status.st_mode & 0o077:
            ours = all(entry.name.startswith(FILE_NAME) for entry in folder.iterdir())
            if ours and status.st_uid == os.geteuid() and not status.st_mode & stat.S_ISVTX:
                _make_private(folder, 0o700)
            elif status.st_mode & stat.S_IWOTH:
                raise StoreError(f"anyone can write to {folder}; give the store its own folder")
        # Not open(): closing any descriptor of the file would drop this process's SQLite locks.
        try:
            os.mknod(self.path, stat.S_IFREG | 0o600)
        except FileExistsError:
            if self.path.stat().st_mode & 0o077:
                _make_private(self.path, 0o600)

    def _is_ready(self, db: sqlite3.Connection) -> bool:
        (application,) = db.execute("PRAGMA application_id").fetchone()
        (version,) = db.execute("PRAGMA user_version").fetchone()
        query = "SELECT sql FROM sqlite_master WHERE name NOT GLOB 'sqlite_*'"
        tables = {sql for (sql,) in db.execute(query)}
        if not (application or version or tables):
            return False
        if application != _APPLICATION_ID:
            raise StoreError(f"{self.path} is not a glancekey store")
        if version not in _SCHEMAS:
            raise StoreError(f"{self.path} has format {version}, not {GUARDED}; upgrade glancekey")
        # A view or a trigger could run for ever, or keep a copy of a revoked record.
        if tables != _SCHEMAS[version]:
            raise self._damaged()
        return True

    def _damaged(self) -> DamagedRecord:
        return DamagedRecord(f"{self.path} is damaged; restore it from a backup")

    @contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[sqlite3.Connection]:
        """Closing a connection rolls back whatever it has not committed."""
        committed = False
        try:
            uri = f"{self.path.as_uri()}?mode=rw"
            with closing(
                sqlite3.connect(uri, timeout=_BUSY_SECONDS, isolation_level=None, uri=True)
            ) as db:
                db.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, limits.SCHEME_BYTES + 1024)
                for pragma in _ALWAYS + _FOR_WRITING if write else _ALWAYS:
                    db.execute(pragma)
                db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                yield db
                try:
                    db.execute("COMMIT")
                finally:
                    committed = write and not db.in_transaction
        except KeyboardInterrupt:
            if not committed:  # or else it is too late, and the caller must learn of the change
                raise
        except (sqlite3.Error, UnicodeDecodeError) as error:
            raise self._explained(error) from error

    def _explained(self, error: Exception) -> GlancekeyError:
        code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT)  # bad text has no code
        if code & 0xFF in _DAMAGE:
            return self._damaged()
        if code == sqlite3.SQLITE_IOERR_DIR_FSYNC:  # the sync that follows the commit
            return Unsynced(
                f"the change was made, but the disk of {self.path} failed to confirm it, "
                "so a power cut could undo it"
            )
        return StoreError(f"cannot use {self.path}: {error}; nothing was changed or lost")


def has_latches(db: sqlite3.Connection) -> bool:
    return bool(db.execute("PRAGMA user_version").fetchone() == (GUARDED,))


def allow_latches(db: sqlite3.Connection) -> None:
    if not has_latches(db):
        for statement in (*_LATCHES, f"PRAGMA user_version = {GUARDED}"):
            db.execute(statement)


def _make_private(path: Path, mode: int) -> None:
    try:
        path.chmod(mode)
    except OSError as error:
        if error.errno != errno.EROFS:  # a backup on read-only media still has to open
            raise
