"""The PIN, the device secret and the guard's answer, and the HMAC key that they go into."""

import os
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import TYPE_CHECKING, Self

from glancekey import limits
from glancekey.basics import text
from glancekey.errors import BadInput, GuardUnavailable
from glancekey.formats.kdf import hkdf
from glancekey.formats.record import Binding, Latch, Stretch

if TYPE_CHECKING:
    from glancekey.guard.interface import Answer, Guard, Prover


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


def check_guard(guard: "Guard | None") -> "Guard | None":
    if guard is not None and not hasattr(guard, "answer"):
        raise BadInput(f"a guard is a glancekey.guard.Tpm or Server, not {type(guard).__name__}")
    return guard


def require_guard(binding: Binding, guard: "Guard | None") -> None:
    if binding.latch and (guard is None or guard.kind != binding.latch.kind):
        raise GuardUnavailable(
            f"the enrolment of {binding.user} is guarded by a {binding.latch.kind}; "
            "pass that guard (--guard), or use the recovery code"
        )


class Factors:
    """Nothing stored can check these apart from the biometric, so guessing costs multiply.

    A PIN is stretched, and a guard asked, on other threads. Leaving a `with` block waits for them.
    """

    def __init__(self, binding: Binding, pin: bytes | None, device_secret: bytes | None) -> None:
        self.binding = binding
        self._device_secret = device_secret or b""
        self._background = ThreadPoolExecutor(2)
        self._stretching: Future[bytes] | None = None
        self._asking: Future[Answer] | None = None
        if binding.stretch and pin is not None:
            self._stretching = self._background.submit(stretched, pin, binding.stretch)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._background.shutdown()

    def ask(self, guard: "Guard | None") -> None:
        """Spend one of the guard's guesses, if the record has a guard."""
        if guard and (latch := self.binding.latch):
            self._asking = self._background.submit(guard.answer, latch, self.question)

    def confirm(self, key: "Prover") -> None:
        """Tell the guard that the guess was right."""
        if self._asking:
            self._asking.result().confirm(key)

    def bind(self, latch: Latch, answer: "Answer") -> None:
        """Lock to a new latch, which has just given its first answer."""
        self.binding = replace(self.binding, latch=latch)
        self._asking = Future()
        self._asking.set_result(answer)

    @property
    def ready(self) -> bool:
        return all(step.done() for step in (self._stretching, self._asking) if step)

    def question(self) -> bytes:
        """What a guard answers. It stands for the PIN."""
        return hkdf(self._pin(), self.binding.enrolment, "guard question")

    def locker_key(self, salt: bytes) -> bytes:
        if not self._asking:
            require_guard(self.binding, None)
        answer = self._asking.result().value if self._asking else b""
        material = self._pin() + answer + self._device_secret
        return hkdf(material, salt, "lockers", self.binding.encode())

    def proof(self) -> bytes:
        """Equal for an equal PIN and device secret. It must never be stored."""
        return hkdf(self._pin() + self._device_secret, self.binding.enrolment, "factors")

    def _pin(self) -> bytes:
        pin = self._stretching.result() if self._stretching else b""
        return bytes([len(pin)]) + pin


def stretched(pin: bytes, stretch: Stretch) -> bytes:
    """Argon2id. libsodium's is the fastest, but has one lane only."""
    salt, kib, passes, lanes = stretch
    if lanes == 1:
        from nacl.bindings import crypto_pwhash_alg, crypto_pwhash_ALG_ARGON2ID13

        return crypto_pwhash_alg(32, pin, salt, passes, kib << 10, crypto_pwhash_ALG_ARGON2ID13)
    from cryptography.hazmat.primitives.kdf.argon2 import Argon2id

    argon2 = Argon2id(salt=salt, length=32, iterations=passes, lanes=lanes, memory_cost=kib)
    return argon2.derive(pin)
