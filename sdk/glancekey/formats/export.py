"""One user's enrolment as a file, to carry to another store."""

import struct
from dataclasses import dataclass, field
from typing import Self

from glancekey import limits
from glancekey.basics import text
from glancekey.basics.files import sha256
from glancekey.errors import BadInput, DamagedRecord
from glancekey.formats import wire
from glancekey.formats.record import Record
from glancekey.formats.scheme import Scheme

MAGIC, FORMAT = b"GKEX", 1


@dataclass(frozen=True)
class Export:
    record: Record
    scheme: Scheme = field(repr=False)
    secrets: dict[str, bytes] = field(repr=False)  # still sealed

    def encode(self) -> bytes:
        parts = [MAGIC, struct.pack("<H", FORMAT)]
        parts += *_sized(self.record.encode()), *_sized(self.scheme.encode())
        parts.append(struct.pack("<I", len(self.secrets)))
        for name in sorted(self.secrets):
            parts += wire.text(name), *_sized(self.secrets[name])
        _check_size(sum(map(len, parts)) + 32)
        return b"".join([*parts, sha256(*parts)])

    @classmethod
    def parse(cls, data: bytes) -> Self:
        if not isinstance(data, bytes):
            raise BadInput(f"an export is bytes, not {type(data).__name__}")
        _check_size(len(data))
        body = memoryview(data)[:-32]
        fields = wire.Fields(body, DamagedRecord, "the export")
        fields.start(MAGIC, FORMAT)
        fields.require(sha256(body) == data[-32:], "fails its checksum")
        record = Record.parse(_take_sized(fields))
        scheme = Scheme.parse(_take_sized(fields), DamagedRecord)
        fits = (scheme.id, scheme.lockers) == (record.binding.scheme, record.lockers)
        fields.require(fits, "holds a scheme that is not its record's")
        secrets: dict[str, bytes] = {}
        last = ""
        for _ in range(*fields.numbers("I")):
            name = fields.text()
            fields.require(name > last, "has its secrets out of order")
            secrets[last := name] = _take_sized(fields)
            fields.require(len(secrets[name]) <= limits.SEALED_BYTES + 29, "has too long a secret")
        fields.end()
        names = record.binding.user, *secrets
        fields.require(all(text.name(n, "name") == n for n in names), "has a name not in NFC")
        return cls(record, scheme, secrets)


def _sized(data: bytes) -> tuple[bytes, bytes]:
    return struct.pack("<I", len(data)), data


def _take_sized(fields: wire.Fields) -> bytes:
    return fields.take(*fields.numbers("I"))


def _check_size(size: int) -> None:
    if size > limits.EXPORT_BYTES:
        raise BadInput(f"an export is at most {limits.EXPORT_BYTES >> 20} MiB")
