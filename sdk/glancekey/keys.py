"""The key that a login yields, and everything derived from it."""

import struct
from typing import TYPE_CHECKING, NoReturn

from cryptography.hazmat.primitives import hashes, hmac

from glancekey.basics import text
from glancekey.errors import BadInput
from glancekey.formats import wire
from glancekey.formats.kdf import hkdf

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

SECRET_BYTES = 16
_LONGEST = 255 * 32  # HKDF's limit


class Key:
    """An enrolment's key. It cannot be printed or pickled; `derive` gives bytes to use."""

    __slots__ = ("_enrolment", "_pin_proof", "_secret")

    def __init__(self, secret: bytes, enrolment: bytes, pin_proof: bytes | None = None) -> None:
        self._secret = secret
        self._enrolment = enrolment
        # Says which PIN opened this key. It stays in memory: on disk it would be a PIN check.
        self._pin_proof = pin_proof

    def derive(self, label: str, length: int = 32) -> bytes:
        """Each label and length gives an independent key."""
        if not isinstance(length, int) or not 1 <= length <= _LONGEST:
            raise BadInput(f"a derived key is 1 to {_LONGEST} bytes long")
        context = wire.text(text.name(label, "label")) + struct.pack("<H", length)
        return self._subkey("derive", context, length)

    def signing_key(self, relying_party: str) -> "Ed25519PrivateKey":
        """An Ed25519 key for one relying party, unlinkable to those for others."""
        from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

        context = wire.text(text.name(relying_party, "relying party"))
        return Ed25519PrivateKey.from_private_bytes(self._subkey("sign", context))

    def _subkey(self, purpose: str, context: bytes = b"", size: int = 32) -> bytes:
        return hkdf(self._secret, self._enrolment, purpose, context, size)

    def sign_head(self, head: bytes) -> bytes:
        mac = hmac.HMAC(self._subkey("record"), hashes.SHA256())
        mac.update(head)
        return mac.finalize()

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
