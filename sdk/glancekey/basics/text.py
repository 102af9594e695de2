"""What people type, in one form: composed and decomposed accents are the same text."""

import re
import unicodedata
from itertools import groupby, pairwise

from glancekey import limits
from glancekey.errors import BadInput

FEWEST_PIN_CHARACTERS = 6
_ROWS = ("0123456789" * 3, "qwertyuiop", "qwertzuiop", "azertyuiop", "asdfghjkl", "zxcvbnm")
# Letters and marks that draw nothing: fillers, joiners, variation selectors and blank braille.
_BLANKS = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0"
    "\U000e0100-\U000e01ef]"
)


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


def new_name(value: str) -> str:
    """A name for a new user, which nobody can mistake for another's."""
    normal = name(value)
    for character in normal:
        if shown(character) != character:
            raise BadInput(f"the user name holds the invisible character U+{ord(character):04X}")
    if normal != normal.strip():
        raise BadInput("the user name begins or ends with a space")
    return normal


def new_pin(value: str) -> bytes:
    """As `pin`, for one that is being chosen."""
    typed = pin(value)
    visible = "".join(typed.decode().casefold().split())
    if len(typed.decode().strip()) < FEWEST_PIN_CHARACTERS:
        raise BadInput(f"a new PIN needs at least {FEWEST_PIN_CHARACTERS} characters")
    if _is_repeat(visible) or _is_run(visible):
        raise BadInput("a new PIN cannot be a plain run or repeat, such as 123456 or 121212")
    return typed


def _is_repeat(typed: str) -> bool:
    return any(typed[period:] == typed[:-period] for period in range(1, len(typed) // 2 + 1))


def _is_run(typed: str) -> bool:
    """Up or down the digits, the alphabet or a row of keys. 112233 is one too."""
    keys = [key for key, _ in groupby(typed)]
    steps = {ord(after) - ord(before) for before, after in pairwise(keys)}
    rows = (row[::way] for row in _ROWS for way in (1, -1))
    return steps <= {1} or steps <= {-1} or any("".join(keys) in row for row in rows)


def shown(value: object) -> str:
    """A file's or user's name with whatever could steer a terminal, or hide on one, escaped."""
    return "".join(
        c if c.isprintable() and not _BLANKS.match(c) else ascii(c)[1:-1] for c in str(value)
    )
