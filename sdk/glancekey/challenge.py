"""Challenge and response. A server stores one public key for each user, and nothing secret."""

import fcntl
import math
import os
import secrets
import struct
import threading
import time
import weakref
from typing import TYPE_CHECKING

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, hmac
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from glancekey.basics import text
from glancekey.basics.files import memory_file
from glancekey.errors import BadInput, NoMatch

if TYPE_CHECKING:
    from glancekey.keys import Key

_TICKET = struct.Struct(">d16s")  # expiry and nonce; a challenge is a ticket and its MAC
CHALLENGE_BYTES = _TICKET.size + 32
_PUBLIC_KEY_BYTES = 32
_COLUMNS = 4096


def public_key(key: "Key", relying_party: str) -> bytes:
    """What the server stores. Two relying parties get keys that cannot be linked."""
    return key.signing_key(relying_party).public_key().public_bytes_raw()


def respond(
    key: "Key", relying_party: str, user: str, challenge: bytes, *, successor: bytes = b""
) -> bytes:
    """Sign a challenge. After a rotation, sign with the old key and name the new public key.

    `relying_party` must be the name that the app connected to, never one that the server sent.
    """
    if len(challenge) != CHALLENGE_BYTES:
        raise BadInput(f"a challenge is {CHALLENGE_BYTES} bytes, not {len(challenge)}")
    return key.signing_key(relying_party).sign(_message(relying_party, user, challenge, successor))


class RelyingParty:
    """The server's half. A challenge is good once, for one user, on the object that issued it
    and all its copies in forked processes together.

    Issuing stores nothing, so strangers who ask for challenges cannot fill its memory.
    """

    def __init__(self, name: str, *, lifetime: float = 120.0) -> None:
        if not 0 < lifetime < math.inf:
            raise BadInput("a challenge's lifetime must be a positive number of seconds")
        self.name = text.name(name, "relying party")
        self._lifetime = lifetime
        self._secret = secrets.token_bytes(32)
        self._spent = _Spent()

    def challenge(self, user: str) -> bytes:
        ticket = _TICKET.pack(self._spent.now() + self._lifetime, secrets.token_bytes(16))
        return ticket + self._mac(user, ticket).finalize()

    def check(
        self, user: str, public: bytes, challenge: bytes, response: bytes, *, successor: bytes = b""
    ) -> None:
        """Raise NoMatch unless the holder of `public` signed this challenge, and `successor`."""
        message = _message(self.name, user, challenge, successor)
        ticket, tag = challenge[: _TICKET.size], challenge[_TICKET.size :]
        _check_size(public)
        try:
            self._mac(user, ticket).verify(tag)
            Ed25519PublicKey.from_public_bytes(public).verify(response, message)
        except InvalidSignature:
            raise NoMatch("the response does not answer this challenge") from None
        if not self._spent.add(ticket):
            raise NoMatch("the challenge has expired or was already used")

    def _mac(self, user: str, ticket: bytes) -> hmac.HMAC:
        mac = hmac.HMAC(self._secret, hashes.SHA256())
        mac.update(_message(self.name, user, ticket, b""))
        return mac


class _Spent:
    """The tickets that were used and have not expired, in memory that forked processes share.

    It is a table in which a ticket's nonce picks the column. The ticket takes the place of an
    expired one there, or else starts a new row.
    """

    _threads = threading.Lock()  # the lock on the file only keeps other processes out

    def __init__(self) -> None:
        self._started = time.monotonic()
        self._file = memory_file("glancekey spent challenges")
        weakref.finalize(self, os.close, self._file).atexit = False

    @classmethod
    def after_fork(cls) -> None:
        cls._threads = threading.Lock()  # the thread that held it did not come along

    def now(self) -> float:
        return time.monotonic() - self._started

    def add(self, ticket: bytes) -> bool:
        """Whether the ticket was still good."""
        with self._threads:
            fcntl.lockf(self._file, fcntl.LOCK_EX)  # a worker that dies lets go of it
            try:
                place = self._place_for(ticket)
                return place is not None and os.pwrite(self._file, ticket, place) == len(ticket)
            finally:
                fcntl.lockf(self._file, fcntl.LOCK_UN)

    def _place_for(self, ticket: bytes) -> int | None:
        now, (expiry, nonce) = self.now(), _TICKET.unpack(ticket)
        if expiry < now:
            return None
        free, place = [], int.from_bytes(nonce) % _COLUMNS * _TICKET.size
        while held := os.pread(self._file, _TICKET.size, place):
            if held == ticket:
                return None
            if _TICKET.unpack(held)[0] < now:  # a place that was never written reads as zeros
                free.append(place)
            place += _COLUMNS * _TICKET.size
        return free[0] if free else place


os.register_at_fork(after_in_child=_Spent.after_fork)


def _message(relying_party: str, user: str, challenge: bytes, successor: bytes) -> bytes:
    if successor:
        _check_size(successor)
    parts = (
        b"glancekey challenge 1",
        text.name(relying_party, "relying party").encode(),
        text.name(user).encode(),
        challenge,
        successor,
    )
    return b"".join(len(part).to_bytes(4) + part for part in parts)


def _check_size(public: bytes) -> None:
    if len(public) != _PUBLIC_KEY_BYTES:
        raise BadInput(f"a public key is {_PUBLIC_KEY_BYTES} bytes, not {len(public)}")
