"""The failure counts: a file of fixed slots beside the database.

A login overwrites its slot in place. It therefore needs no journal and no free space, and never
writes to the file that holds the keys.
"""

import fcntl
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, Self

from glancekey.basics.files import sha256
from glancekey.errors import StoreError
from glancekey.store import database

FILE_NAME = f"{database.FILE_NAME}-failures"
_FIELDS = struct.Struct("<Qd16sdd")
_SLOT_BYTES = 64  # divides a sector, so a slot is written whole or not at all
_SLOTS = 1 << 24
_FLAGS = os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW


class Moment(NamedTuple):
    boot: bytes = b""
    uptime: float = 0
    time: float = 0


class Tally(NamedTuple):
    failures: int = 0
    wait: float = 0  # seconds that were left at `moment`
    moment: Moment = Moment()


class Slot:
    """One user's tally. It is tied to a record's MAC, so a changed record starts from zero."""

    def __init__(self, folder: Path, number: int, mac: bytes) -> None:
        self._path = folder / FILE_NAME
        self._offset = number % _SLOTS * _SLOT_BYTES
        self._mac = mac

    def __enter__(self) -> Self:
        with self._reporting():
            self._file = self._open()
        return self

    def _open(self) -> int:
        """The file belongs to the database's owner, or root's attempt would shut them out."""
        owner = self._path.with_name(database.FILE_NAME).stat()
        try:
            file = os.open(self._path, _FLAGS, 0o600)
        except PermissionError:
            foreign = self._path.exists() and self._path.lstat().st_uid != owner.st_uid
            if not foreign or os.geteuid() != owner.st_uid:
                raise
            self._path.unlink()
            file = os.open(self._path, _FLAGS, 0o600)
        status = os.fstat(file)
        if os.geteuid() == 0 and status.st_uid != owner.st_uid and not status.st_size:
            with suppress(OSError):  # the owner can still replace it, as above
                os.fchown(file, owner.st_uid, owner.st_gid)
        return file

    def __exit__(self, *_: object) -> None:
        try:
            self._lock(fcntl.F_UNLCK)  # closing would not do, if a forked child has the file too
        finally:
            os.close(self._file)

    def take_turn(self) -> bool:
        """Lock the slot, unless another thread or process has. The lock dies with its holder."""
        with self._reporting():
            try:
                self._lock(fcntl.F_WRLCK)
            except BlockingIOError:
                return False
        return True

    def read(self) -> Tally:
        with self._reporting():
            data = os.pread(self._file, _SLOT_BYTES, self._offset)
        if data != self._sealed(data[: _FIELDS.size]):
            return Tally()
        failures, wait, *moment = _FIELDS.unpack_from(data)
        return Tally(failures, wait, Moment(*moment))

    def write(self, tally: Tally) -> None:
        data = self._sealed(_FIELDS.pack(tally.failures, tally.wait, *tally.moment))
        with self._reporting():
            if os.pwrite(self._file, data, self._offset) < len(data):
                raise OSError(None, "the write was cut short")

    def sync(self) -> None:
        with self._reporting():
            os.fdatasync(self._file)

    def _sealed(self, fields: bytes) -> bytes:
        return fields + sha256(fields, self._mac)[: _SLOT_BYTES - _FIELDS.size]

    def _lock(self, kind: int) -> None:
        flock = struct.pack("hhqqi4x", kind, os.SEEK_SET, self._offset, _SLOT_BYTES, 0)
        fcntl.fcntl(self._file, fcntl.F_OFD_SETLK, flock)

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StoreError(f"cannot count attempts in {self._path}: {error.strerror}") from None
