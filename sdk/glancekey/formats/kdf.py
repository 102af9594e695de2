"""The one derivation of the key schedule."""

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from glancekey.formats import wire


def hkdf(material: bytes, salt: bytes, purpose: str, context: bytes = b"", size: int = 32) -> bytes:
    info = wire.text(f"glancekey {purpose}") + context
    return HKDF(hashes.SHA256(), size, salt, info).derive(material)
