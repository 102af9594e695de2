"""The messages on the daemon's socket. native/pam/wire.c is the other end.

A message is a two-byte big-endian length, then that many bytes: fields, each ended by a NUL.
A client sends one request: the version, a verb, a user, a PIN and a password, and for change-pin
the new PIN. It gets any number of hints, then one outcome; each is a status and a text.
"""

from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from glancekey import limits
from glancekey.errors import BadInput

SOCKET = Path("/run/glancekey.sock")
VERSION = b"glancekey1"
HEADER_BYTES = 2
BODY_BYTES = 4096
PASSWORD_BYTES = 1024
CHANGE_LOOK, CHANGE_LOOK_SECONDS = "change your look", 5  # add-look's hint, and its pause
WEAKER = "; weaker than the default, so run `glancekey login upgrade`"  # may end a status


class Verb(StrEnum):
    STATUS = "status"
    LOGIN = "login"
    ENROLL = "enroll"
    SEAL = "seal"
    CHECK = "check"  # is this the password? If so, it is sealed for the next face login
    CHANGE_PIN = "change-pin"
    ADD_LOOK = "add-look"
    UPGRADE = "upgrade"
    REVOKE = "revoke"


class Status(StrEnum):
    OK = "ok"
    HINT = "hint"
    NEEDS_PIN = "needs-pin"
    NOT_ENROLLED = "not-enrolled"
    LOCKED_OUT = "locked-out"
    NO_MATCH = "no-match"
    IS_PASSWORD = "is-password"
    STALE = "stale"
    REFUSED = "refused"


@dataclass(frozen=True)
class Request:
    verb: Verb
    user: str
    pin: str | None = field(default=None, repr=False)
    password: bytes = field(default=b"", repr=False)
    new_pin: str | None = field(default=None, repr=False)


@dataclass(frozen=True)
class Reply:
    """`text` is for people, except in root's successful login, where it is the password."""

    status: Status
    text: bytes = field(default=b"", repr=False)


def body_size(header: bytes) -> int:
    size = int.from_bytes(header)
    if not 0 < size <= BODY_BYTES:
        raise BadInput(f"a message holds 1 to {BODY_BYTES} bytes")
    return size


def parse_request(body: bytes) -> Request:
    """Decode a body, or raise BadInput. The error never quotes the body."""
    changes_pin = body.split(b"\0", 2)[1:2] == [Verb.CHANGE_PIN.encode()]
    version, verb, user, pin, password, *rest = _split(body, 6 if changes_pin else 5)
    new_pin = b"".join(rest)
    if version != VERSION:
        raise BadInput("the client and the daemon are of different versions")
    if not 0 < len(user) <= limits.NAME_BYTES:
        raise BadInput(f"a user name holds 1 to {limits.NAME_BYTES} bytes")
    if max(len(pin), len(new_pin)) > limits.PIN_BYTES or len(password) > PASSWORD_BYTES:
        raise BadInput("the PIN or the password is too long")
    try:
        # What was typed as a PIN may be a password in any encoding, so its bytes are kept.
        return Request(Verb(verb.decode()), user.decode(), _text(pin), password, _text(new_pin))
    except ValueError:
        raise BadInput("unknown request, or a user name that is not UTF-8") from None


def parse_reply(body: bytes) -> Reply:
    status, text = _split(body, 2)
    try:
        return Reply(Status(status.decode()), text)
    except ValueError:
        raise BadInput("unknown reply") from None


def encode_request(request: Request) -> bytes:
    user, pin = raw(request.user), raw(request.pin or "")
    rest = [raw(request.new_pin or "")] if request.verb is Verb.CHANGE_PIN else []
    return _join(VERSION, request.verb.encode(), user, pin, request.password, *rest)


def encode_reply(reply: Reply) -> bytes:
    return _join(reply.status.encode(), reply.text)


def raw(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _text(data: bytes) -> str | None:
    return data.decode(errors="surrogateescape") or None


def _split(body: bytes, count: int) -> list[bytes]:
    *fields, rest = body.split(b"\0", count)
    if len(fields) != count or rest:
        raise BadInput("malformed message")
    return fields


def _join(*fields: bytes) -> bytes:
    body = b"".join(part + b"\0" for part in fields)
    if len(body) > BODY_BYTES or body.count(0) != len(fields):
        raise BadInput("a name, PIN or password is too long or holds a NUL")
    return len(body).to_bytes(HEADER_BYTES) + body
