"""What an Enroller and a Verifier need of a guard."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol

from glancekey.errors import GuardForgot, GuardUnavailable
from glancekey.formats.record import GuardKind, Latch

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

Note = Callable[[Latch], None]
Question = Callable[[], bytes]  # it may wait for the PIN to be stretched, so call it late


class Prover(Protocol):
    """What a guard needs of a key."""

    def login_signer(self, latch_id: bytes) -> "Ed25519PrivateKey": ...


@dataclass(frozen=True)
class Answer:
    """32 bytes for the lockers' key. To a wrong question they look no different."""

    value: bytes = field(repr=False)
    confirm: Callable[[Prover], None] = lambda _: None  # for when they have opened the record


class Guard(Protocol):
    """Low level. It keeps one latch for each record, and fails only with a GuardError."""

    kind: GuardKind

    def identify(self) -> bytes:
        """32 bytes that tell this TPM or server from every other."""

    def create(self, user: str, question: bytes, key: Prover, note: Note) -> tuple[Latch, Answer]:
        """A new latch. It is passed to `note` before the guard keeps anything."""

    def answer(self, latch: Latch, question: Question) -> Answer:
        """One guess."""

    def holds(self, latch: Latch) -> bool:
        """Whether the latch is still there. It costs no guess."""

    def destroy(self, latch: Latch) -> None:
        """Whatever there is of the latch, for good."""


def another(guard: str) -> GuardUnavailable:
    return GuardUnavailable(
        f"{guard} is not the one that guards this enrolment, or has lost all its data; "
        "use the right one, or the recovery code"
    )


def forgot(guard: str, otherwise: str) -> GuardForgot:
    return GuardForgot(
        f"{guard} no longer has this record: it was revoked or replaced, or {otherwise}; "
        "import the current one, or use the recovery code"
    )


def lacks(extra: str, error: ImportError) -> GuardUnavailable:
    return GuardUnavailable(f"this needs the `{extra}` extra of glancekey ({error})")
