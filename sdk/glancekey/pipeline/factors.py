"""The PIN and the device secret, and the lockers' HMAC key that they go into."""

import os

from cryptography.hazmat.primitives.kdf.argon2 import Argon2id

from glancekey import limits
from glancekey.basics import text
from glancekey.errors import BadInput
from glancekey.formats.kdf import hkdf
from glancekey.formats.record import Binding, Stretch


def new_stretch() -> Stretch:
    """RFC 9106's memory and passes for small machines, on one lane: the other cores embed."""
    return Stretch(os.urandom(16), kib=64 << 10, passes=3, lanes=1)


def check_device_secret(secret: bytes | None) -> bytes | None:
    sizes = limits.DEVICE_SECRET_BYTES
    if secret is None:
        return None
    if not isinstance(secret, bytes | bytearray) or len(secret) not in sizes:
        raise BadInput(f"a device secret is {sizes[0]} to {sizes[-1]} bytes")
    return bytes(secret)


def check_pin(pin: str | None) -> bytes | None:
    return None if pin is None else text.pin(pin)


class Factors:
    """Nothing stored can check these apart from the biometric, so guessing costs multiply."""

    def __init__(self, binding: Binding, pin: bytes | None, device_secret: bytes | None) -> None:
        stretched = b""
        if binding.stretch and pin is not None:
            salt, kib, passes, lanes = binding.stretch
            argon2 = Argon2id(salt=salt, length=32, iterations=passes, lanes=lanes, memory_cost=kib)
            stretched = argon2.derive(pin)
        self._material = bytes([len(stretched)]) + stretched + (device_secret or b"")
        self._binding = binding

    def locker_key(self, salt: bytes) -> bytes:
        return hkdf(self._material, salt, "lockers", self._binding.encode())

    def proof(self) -> bytes:
        return hkdf(self._material, self._binding.enrolment, "factors")
