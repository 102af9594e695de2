"""Reading and writing the fields of the binary formats. All numbers are little-endian."""

import struct
from typing import Any

from glancekey.errors import GlancekeyError


def text(value: str) -> bytes:
    encoded = value.encode()
    return bytes([len(encoded)]) + encoded


class Fields:
    """Takes fields from the front of some bytes, and raises `error` if they are not as required."""

    def __init__(self, data: bytes | memoryview, error: type[GlancekeyError], what: str) -> None:
        self._rest = memoryview(data)
        self._error = error
        self._what = what

    def require(self, condition: bool, problem: str) -> None:
        if not condition:
            raise self._error(f"{self._what} {problem}")

    def start(self, magic: bytes, version: int, oldest: int | None = None) -> int:
        self.require(self.take(len(magic)) == magic, "does not start as one should")
        (found,) = self.numbers("H")
        self.require(
            (oldest or version) <= found <= version,
            f"has format {found}, not {version} (if a later release wrote it, upgrade glancekey)",
        )
        return int(found)

    def view(self, size: int) -> memoryview:
        self.require(size <= len(self._rest), "is cut short")
        taken, self._rest = self._rest[:size], self._rest[size:]
        return taken

    def take(self, size: int) -> bytes:
        return bytes(self.view(size))

    def numbers(self, codes: str) -> tuple[Any, ...]:
        return struct.unpack(f"<{codes}", self.view(struct.calcsize(f"<{codes}")))

    def text(self) -> str:
        try:
            value = self.take(self.view(1)[0]).decode()
        except UnicodeDecodeError:
            raise self._error(f"{self._what} holds a name that is not UTF-8") from None
        self.require(bool(value), "holds an empty name")
        return value

    def end(self) -> None:
        self.require(not self._rest, "has bytes after its end")
