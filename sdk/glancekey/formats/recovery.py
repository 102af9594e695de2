"""Recovery codes: 130 random bits, to be written down, that unwrap an enrolment's secret."""

import os

from cryptography.hazmat.primitives import keywrap

from glancekey.basics.files import sha256
from glancekey.errors import BadInput, NoMatch
from glancekey.formats.kdf import hkdf

_DIGITS = "0123456789ABCDEFGHJKMNPQRSTVWXYZ"  # Crockford's base 32: no I, L, O or U
_MISREAD = str.maketrans("ILO", "110")
_RANDOM, _CHECK = 26, 2


def _with_check(digits: str) -> str:
    return digits + "".join(_DIGITS[byte % 32] for byte in sha256(digits.encode())[:_CHECK])


def new_code() -> str:
    code = _with_check("".join(_DIGITS[byte % 32] for byte in os.urandom(_RANDOM)))
    return "-".join(code[start : start + 4] for start in range(0, len(code), 4))


def _wrapping_key(code: str, enrolment: bytes) -> bytes:
    typed = code[:256] if isinstance(code, str) else ""
    digits = "".join(filter(str.isalnum, typed)).upper().translate(_MISREAD)
    if len(digits) != _RANDOM + _CHECK or digits != _with_check(digits[:_RANDOM]):
        raise BadInput("the recovery code is mistyped; it is seven groups of four characters")
    return hkdf(digits.encode(), enrolment, "recovery")


def wrap(code: str, enrolment: bytes, secret: bytes) -> bytes:
    return keywrap.aes_key_wrap(_wrapping_key(code, enrolment), secret)


def unwrap(code: str, enrolment: bytes, wrapped: bytes) -> bytes:
    try:
        return keywrap.aes_key_unwrap(_wrapping_key(code, enrolment), wrapped)
    except keywrap.InvalidUnwrap:
        raise NoMatch("this is not the enrolment's current recovery code") from None
