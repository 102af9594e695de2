"""A guard across the network. It sees neither the PIN nor whether a guess was right."""

import http.client
import json
import math
import os
import ssl
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from glancekey import limits
from glancekey.errors import BadInput, GuardError, GuardForgot, GuardLocked, GuardUnavailable
from glancekey.formats.record import GuardKind, Latch
from glancekey.guard import interface, protocol
from glancekey.guard.interface import Answer, Note, Prover, Question

Line = http.client.HTTPConnection


class Server:
    """`token` is this device's credential, from `glancekey guard add-device`. `ca` is a PEM file
    to trust in place of the system's authorities. Threads and forked processes may share it."""

    kind = GuardKind.SERVER

    def __init__(
        self,
        url: str,
        token: str,
        *,
        ca: str | os.PathLike[str] | None = None,
        timeout: float = 5.0,
    ) -> None:
        try:
            from glancekey.guard import oprf
        except ImportError as error:
            raise interface.lacks("guard", error) from None
        self._blind = oprf.blind
        self._connect, self._prefix = _connector(url, ca, timeout)
        self._url, self._name = url, f"the guard server at {url}"
        if not isinstance(token, str) or not protocol.TOKEN.fullmatch(token.strip()):
            raise BadInput("the token is not one that `glancekey guard add-device` gives")
        self._token = token.strip()

    def __repr__(self) -> str:
        return f"<Server {self._url}>"

    def identify(self) -> bytes:
        with self._understood():
            return _bytes(self._call("GET", "/v1/guard")["guard"], 32)

    def create(self, user: str, question: bytes, key: Prover, note: Note) -> tuple[Latch, Answer]:
        latch = Latch(self.kind, self.identify(), os.urandom(32))
        blinded, finalize = self._blind(question)
        login_key = key.login_signer(latch.id).public_key().public_bytes_raw()
        note(latch)
        with self._understood():
            reply = self._call(
                "PUT", _path(latch), user=user, login_key=login_key.hex(), blinded=blinded.hex()
            )
            latch = latch._replace(public_key=_bytes(reply["public_key"], 32))
            return latch, Answer(finalize(_bytes(reply["evaluation"], 96), latch.public_key)[:32])

    def answer(self, latch: Latch, question: Question) -> Answer:
        line = self._connect()  # one handshake for the whole login, while the PIN is stretched
        with ExitStack() as unless_answered, self._understood():
            unless_answered.callback(line.close)
            with self._reachable():
                line.connect()
            blinded, finalize = self._blind(question())
            reply = self._send(line, "POST", f"{_path(latch)}/guesses", blinded=blinded.hex())
            value = finalize(_bytes(reply["evaluation"], 96), latch.public_key)[:32]
            if (serial := int(reply["serial"])) not in range(2**63):
                raise ValueError
            unless_answered.pop_all()
        answer = Answer(value, partial(self._confirm, line, latch, serial))
        weakref.finalize(answer.confirm, line.close)
        return answer

    def holds(self, latch: Latch) -> bool:
        with self._understood(), suppress(GuardForgot):
            self._call("GET", _path(latch))
            return True
        return False

    def destroy(self, latch: Latch) -> None:
        with self._understood():
            if self._call("DELETE", _path(latch))["destroyed"] != latch.id.hex():
                raise ValueError

    def _confirm(self, line: Line, latch: Latch, serial: int, key: Prover) -> None:
        message = protocol.login_message(latch.guard, latch.id, serial)
        signature = key.login_signer(latch.id).sign(message).hex()
        # The line may have closed during a long search. If it fails twice, the next login will do.
        for _ in range(2):
            with closing(line), suppress(GuardError), self._understood():
                path = f"{_path(latch)}/logins"
                self._send(line, "POST", path, serial=serial, signature=signature)
                return

    def _call(self, method: str, path: str, **body: object) -> Any:
        with closing(self._connect()) as line:
            return self._send(line, method, path, **body)

    def _send(self, line: Line, method: str, path: str, **body: object) -> Any:
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": "application/json"}
        data = json.dumps(body).encode() if body else None
        with self._reachable():
            line.request(method, self._prefix + path, data, headers)
            response = line.getresponse()
            content = response.read(limits.GUARD_MESSAGE_BYTES)
        if response.status == 200:
            return json.loads(content)
        raise self._refusal(response.status, content)

    def _refusal(self, status: int, content: bytes) -> GuardError:
        """By the reply's own word, as a proxy or another service may give any status."""
        with suppress(ValueError, RecursionError):
            match json.loads(content):
                case {"error": "credential"}:
                    return GuardUnavailable(
                        f"{self._name} refuses this device: its token is revoked, or not from there"
                    )
                case {"error": "another guard"}:
                    return interface.another(self._name)
                case {"error": "unknown latch"}:
                    return interface.forgot(self._name, "the server's data was put back")
                case {"error": "wait", "retry_after": float(wait)} if 0 <= wait < math.inf:
                    return GuardLocked(wait)
                case {"error": "database"}:
                    return GuardUnavailable(f"{self._name} cannot use its database")
        return GuardUnavailable(f"{self._name} answered with HTTP status {status}")

    @contextmanager
    def _reachable(self) -> Iterator[None]:
        try:
            yield
        except (OSError, http.client.HTTPException) as error:
            cause = error if isinstance(error, OSError) else "it broke off, or does not speak HTTP"
            raise GuardUnavailable(f"cannot reach {self._name}: {cause}") from None

    @contextmanager
    def _understood(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, LookupError, TypeError, OverflowError, RecursionError):
            message = f"the reply of {self._name} is malformed, or fails its proof"
            raise GuardUnavailable(message) from None


def _path(latch: Latch) -> str:
    return f"/v1/guards/{latch.guard.hex()}/latches/{latch.id.hex()}"


def _bytes(digits: str, size: int) -> bytes:
    if len(value := bytes.fromhex(digits)) != size:
        raise ValueError
    return value


def _connector(
    url: str, ca: str | os.PathLike[str] | None, timeout: float
) -> tuple[Callable[[], Line], str]:
    """It follows no redirect and uses no proxy, so the token goes to this host alone."""
    try:
        parts = urlsplit(url)
        host, port = parts.hostname or "", parts.port
        host.encode("idna")  # or connecting would fail on an empty label
        plain = url.isascii() and url.isprintable() and not set(url) & set(" @?#")
    except (ValueError, AttributeError, TypeError):
        plain = False
    if not (plain and host and parts.scheme in ("http", "https")):
        raise BadInput("a guard's URL is https://HOST[:PORT][/PATH], with no password or query")
    if not 0 < timeout < math.inf:
        raise BadInput("a guard's timeout is a positive number of seconds")
    prefix = parts.path.rstrip("/")
    if parts.scheme == "http":
        if not protocol.is_loopback(host):
            raise BadInput(f"plain HTTP is only for loopback; use https:// for {host}")
        return partial(http.client.HTTPConnection, host, port or 80, timeout), prefix
    try:
        context = ssl.create_default_context(cafile=ca)
    except OSError as error:
        raise BadInput(f"cannot read certificates from {ca}: {error.strerror}") from None
    secure = http.client.HTTPSConnection
    return partial(secure, host, port or 443, timeout=timeout, context=context), prefix
