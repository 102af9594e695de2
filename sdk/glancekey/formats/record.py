"""An enrolment as it is stored: a short signed head, then lockers for each look."""

import os
import struct
import time
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property
from itertools import chain
from typing import NamedTuple, Protocol, Self

from cryptography.hazmat.primitives import constant_time

from glancekey import limits
from glancekey.basics.files import sha256
from glancekey.errors import DamagedRecord
from glancekey.formats import wire

MAGIC = b"GKRC"
PLAIN, GUARDED = 1, 2  # the versions
LOCKER_BYTES = 18
RECOVERY_BYTES = 24
LARGEST_HEAD = 640
_DATED = struct.Struct("<6sI22s")  # an enrolment id: a mark, Unix time and random bytes
_DATE_MARK = b"GKTIME"


class Signer(Protocol):
    """What a record needs of its key."""

    def sign_head(self, head: bytes) -> bytes: ...


class Look(NamedTuple):
    """The public result of locking the secret to one reading."""

    salt: bytes
    commitment: bytes
    data: bytes | memoryview


class Stretch(NamedTuple):
    """Argon2id's settings for a PIN."""

    salt: bytes
    kib: int
    passes: int
    lanes: int


class GuardKind(IntEnum):
    TPM = 1
    SERVER = 2

    def __str__(self) -> str:
        return "TPM" if self is GuardKind.TPM else "server"


class Latch(NamedTuple):
    """Names what a guard keeps for one record. None of it is secret."""

    kind: GuardKind
    guard: bytes  # which TPM or server
    id: bytes
    public_key: bytes = b""  # a server's, to check its answers with

    def encode(self) -> bytes:
        return bytes([self.kind]) + self.guard + self.id + self.public_key

    @classmethod
    def parse(cls, fields: wire.Fields) -> Self:
        kind, guard, id_ = fields.numbers("B32s32s")
        fields.require(kind in list(GuardKind), "has an unknown kind of guard")
        return cls(GuardKind(kind), guard, id_, fields.take(32 * (kind == GuardKind.SERVER)))


def new_enrolment() -> bytes:
    return _DATED.pack(_DATE_MARK, int(time.time()) % 2**32, os.urandom(22))


@dataclass(frozen=True)
class Binding:
    """What the lockers are bound to: all of it goes into their HMAC key."""

    user: str
    enrolment: bytes  # from `new_enrolment`; stays the same for as long as the key does
    scheme: bytes
    instance: int
    has_device_secret: bool
    stretch: Stretch | None  # None without a PIN
    latch: Latch | None = None  # None without a guard

    @property
    def enrolled_at(self) -> int | None:
        """In Unix time, unless the id is wholly random."""
        mark, seconds, _ = _DATED.unpack(self.enrolment)
        return int(seconds) if mark == _DATE_MARK else None

    def encode(self) -> bytes:
        flags = (self.stretch is not None) | self.has_device_secret << 1
        return b"".join(
            [
                MAGIC + struct.pack("<H", GUARDED if self.latch else PLAIN),
                wire.text(self.user),
                struct.pack("<32s32sIB", self.enrolment, self.scheme, self.instance, flags),
                struct.pack("<16sIBB", *self.stretch) if self.stretch else b"",
                self.latch.encode() if self.latch else b"",
            ]
        )

    @classmethod
    def parse(cls, fields: wire.Fields) -> Self:
        version = fields.start(MAGIC, GUARDED, oldest=PLAIN)
        user = fields.text()
        enrolment, scheme, instance, flags = fields.numbers("32s32sIB")
        fields.require(flags < 4, "has unknown flags")
        stretch = Stretch(*fields.numbers("16sIBB")) if flags & 1 else None
        if stretch:
            fields.require(
                1 <= stretch.lanes <= limits.ARGON2_LANES
                and 1 <= stretch.passes <= limits.ARGON2_PASSES
                and 8 * stretch.lanes <= stretch.kib <= limits.ARGON2_KIB,
                "asks for Argon2 settings out of range",
            )
        latch = Latch.parse(fields) if version == GUARDED else None
        return cls(user, enrolment, scheme, instance, bool(flags & 2), stretch, latch)


@dataclass(frozen=True)
class Head:
    """A record without its lockers. It is checked by itself, so that a recovery code and the
    sealed secrets outlive damage to the lockers, which are nearly all of the bytes."""

    binding: Binding
    lockers: int
    looks: int
    digest: bytes = field(repr=False)  # of the looks
    recovery: bytes = field(repr=False)
    mac: bytes = field(repr=False)

    @property
    def signed_part(self) -> bytes:
        counts = struct.pack("<IBB", self.lockers, self.looks, bool(self.recovery))
        return self.binding.encode() + counts + self.digest + self.recovery

    @property
    def record_bytes(self) -> int:
        return len(self.encode()) + self.looks * (64 + self.lockers * LOCKER_BYTES)

    def is_signed_by(self, key: Signer) -> bool:
        return constant_time.bytes_eq(key.sign_head(self.signed_part), self.mac)

    def encode(self) -> bytes:
        # The checksum needs no key, so damage is told from a wrong face before any search.
        body = self.signed_part + self.mac
        return body + sha256(body)

    @classmethod
    def parse(cls, data: bytes) -> Self:
        """The head that `data` starts with."""
        return cls._take(_fields(data))

    @classmethod
    def _take(cls, fields: wire.Fields) -> Self:
        binding = Binding.parse(fields)
        lockers, looks, has_recovery, digest = fields.numbers("IBB32s")
        fields.require(
            1 <= lockers <= limits.LOCKERS and 1 <= looks <= limits.LOOKS and has_recovery < 2,
            "has counts out of range",
        )
        recovery = fields.take(RECOVERY_BYTES * has_recovery)
        head = cls(binding, lockers, looks, digest, recovery, mac=fields.take(32))
        fields.require(fields.take(32) == head.encode()[-32:], "fails its checksum")
        return head


@dataclass(frozen=True)
class Record:
    binding: Binding
    looks: tuple[Look, ...] = field(repr=False)
    recovery: bytes = field(default=b"", repr=False)  # the secret, wrapped by a recovery code
    mac: bytes = field(default=b"", repr=False)

    @property
    def lockers(self) -> int:
        return len(self.looks[0].data) // LOCKER_BYTES

    @cached_property
    def head(self) -> Head:
        digest = sha256(*chain(*self.looks))
        return Head(self.binding, self.lockers, len(self.looks), digest, self.recovery, self.mac)

    def signed(self, key: Signer) -> Self:
        return replace(self, mac=key.sign_head(self.head.signed_part))

    def is_signed_by(self, key: Signer) -> bool:
        return self.head.is_signed_by(key)

    def encode(self) -> bytes:
        return b"".join([self.head.encode(), *chain(*self.looks)])

    @classmethod
    def parse(cls, data: bytes) -> Self:
        fields = _fields(data)
        head = Head._take(fields)
        looks = tuple(
            Look(fields.take(32), fields.take(32), fields.view(head.lockers * LOCKER_BYTES))
            for _ in range(head.looks)
        )
        fields.end()
        record = cls(head.binding, looks, head.recovery, head.mac)
        fields.require(record.head == head, "has damaged lockers")
        return record


def _fields(data: bytes) -> wire.Fields:
    return wire.Fields(data, DamagedRecord, "the record")
