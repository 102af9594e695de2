"""The key that a login yields, and everything derived from it."""

import struct
from collections.abc import Callable
from typing import TYPE_CHECKING, NoReturn, TypeVar

from cryptography.hazmat.primitives import constant_time, hashes, hmac
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305

from glancekey.basics import text
from glancekey.errors import BadInput
from glancekey.formats import recovery, wire
from glancekey.formats.kdf import hkdf

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

    from glancekey.pipeline.engine import Effort
    from glancekey.pipeline.owner import Owner

T = TypeVar("T")
_LONGEST = 255 * 32  # HKDF's limit


class Key:
    """An enrolment's key. It cannot be printed or pickled; `derive` gives bytes to use.

    It also remembers how it was opened: with which factors, and by whom. That stays in memory, as
    on disk it would be a PIN check and a template. A key from a recovery code knows neither.
    """

    __slots__ = ("_enrolment", "_owner", "_proof", "_secret", "effort")

    def __init__(
        self,
        secret: bytes,
        enrolment: bytes,
        proof: bytes = b"",
        owner: "Owner | None" = None,
        effort: "Effort | None" = None,
    ) -> None:
        self._secret = secret
        self._enrolment = enrolment
        self._proof = proof
        self._owner = owner
        self.effort = effort  # of the login that gave this key, if one did

    def derive(self, label: str, length: int = 32) -> bytes:
        """Each label and length gives an independent key."""
        if not isinstance(length, int) or not 1 <= length <= _LONGEST:
            raise BadInput(f"a derived key is 1 to {_LONGEST} bytes long")
        context = wire.text(text.name(label, "label")) + struct.pack("<H", length)
        return self._subkey("derive", context, length)

    def signing_key(self, relying_party: str) -> "Ed25519PrivateKey":
        """An Ed25519 key for one relying party, unlinkable to those for others."""
        return self._signer("sign", wire.text(text.name(relying_party, "relying party")))

    # Low level, from here on: for Enroller, Vault and the record.

    def sign_head(self, head: bytes) -> bytes:
        mac = hmac.HMAC(self._subkey("record"), hashes.SHA256())
        mac.update(head)
        return mac.finalize()

    def login_signer(self, latch_id: bytes) -> "Ed25519PrivateKey":
        """What proves a login to a guard server."""
        return self._signer("guard login", latch_id)

    def cipher(self, user: str, name: str) -> ChaCha20Poly1305:
        """What seals one named secret."""
        return ChaCha20Poly1305(self._subkey("seal", wire.text(user) + wire.text(name)))

    def wrapped(self, code: str) -> bytes:
        """The secret under a recovery code."""
        return recovery.wrap(code, self._enrolment, self._secret)

    def relock(self, lock: Callable[[bytes], T]) -> T:
        """Lend the secret to something that makes new lockers for it."""
        return lock(self._secret)

    @property
    def owner(self) -> "Owner | None":
        """Whom new images must show. None lets a recovery code's key take anyone's."""
        return self._owner

    @property
    def knows_factors(self) -> bool:
        return bool(self._proof)

    def has_factors(self, proof: bytes) -> bool:
        return constant_time.bytes_eq(proof, self._proof)

    def note_factors(self, proof: bytes) -> None:
        """The enrolment's PIN or device secret has been changed with this key."""
        self._proof = proof

    def _signer(self, purpose: str, context: bytes) -> "Ed25519PrivateKey":
        from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

        return Ed25519PrivateKey.from_private_bytes(self._subkey(purpose, context))

    def _subkey(self, purpose: str, context: bytes = b"", size: int = 32) -> bytes:
        return hkdf(self._secret, self._enrolment, purpose, context, size)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Key):
            return NotImplemented
        # One-way images that serve nothing else, so the time this takes tells nothing.
        return self._subkey("identity") == other._subkey("identity")

    def __hash__(self) -> int:
        return hash(self._enrolment)

    def __repr__(self) -> str:
        return "<glancekey.Key>"

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Key cannot be pickled or copied; pass on key.derive(label) instead")
