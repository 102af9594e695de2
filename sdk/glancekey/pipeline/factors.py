"""The PIN and the device secret, and the lockers' HMAC key that they go into."""

import os
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Self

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
    """Nothing stored can check these apart from the biometric, so guessing costs multiply.

    A PIN is stretched on another thread, which leaving a `with` block waits for.
    """

    def __init__(self, binding: Binding, pin: bytes | None, device_secret: bytes | None) -> None:
        self._binding = binding
        self._device_secret = device_secret or b""
        self._background = ThreadPoolExecutor(1)
        self._stretching: Future[bytes] | None = None
        if binding.stretch and pin is not None:
            self._stretching = self._background.submit(stretched, pin, binding.stretch)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._background.shutdown()

    @property
    def ready(self) -> bool:
        return self._stretching is None or self._stretching.done()

    def locker_key(self, salt: bytes) -> bytes:
        return hkdf(self._material(), salt, "lockers", self._binding.encode())

    def proof(self) -> bytes:
        """Equal for equal factors. It must never be stored."""
        return hkdf(self._material(), self._binding.enrolment, "factors")

    def _material(self) -> bytes:
        pin = self._stretching.result() if self._stretching else b""
        return bytes([len(pin)]) + pin + self._device_secret


def stretched(pin: bytes, stretch: Stretch) -> bytes:
    """Argon2id. libsodium's is the fastest, but has one lane only."""
    salt, kib, passes, lanes = stretch
    if lanes == 1:
        from nacl.bindings import crypto_pwhash_alg, crypto_pwhash_ALG_ARGON2ID13

        return crypto_pwhash_alg(32, pin, salt, passes, kib << 10, crypto_pwhash_ALG_ARGON2ID13)
    from cryptography.hazmat.primitives.kdf.argon2 import Argon2id

    argon2 = Argon2id(salt=salt, length=32, iterations=passes, lanes=lanes, memory_cost=kib)
    return argon2.derive(pin)
