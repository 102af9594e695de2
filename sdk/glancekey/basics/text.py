"""What people type, in one form: composed and decomposed accents are the same text."""

import unicodedata

from glancekey import limits
from glancekey.errors import BadInput


def _normal(value: str, what: str, most_bytes: int) -> str:
    if not isinstance(value, str):
        raise BadInput(f"the {what} must be a str, not {type(value).__name__}")
    if not value:
        raise BadInput(f"the {what} is empty")
    # Composing never shortens text to less than a quarter, so longer text is refused unread.
    normal = unicodedata.normalize("NFC", value[: 4 * most_bytes + 4])
    if len(normal.encode(errors="replace")) > most_bytes:
        raise BadInput(f"the {what} is longer than {most_bytes} bytes")
    # A code point that is unassigned today may normalise differently later, and strand a key.
    if any(unicodedata.category(character) in ("Cc", "Cs", "Cn") for character in normal):
        raise BadInput(f"the {what} holds a control character, or one that Unicode does not define")
    return normal


def name(value: str, what: str = "user name") -> str:
    return _normal(value, what, limits.NAME_BYTES)


def pin(value: str) -> bytes:
    return _normal(value, "PIN", limits.PIN_BYTES).encode()
