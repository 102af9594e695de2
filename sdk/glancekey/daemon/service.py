"""What the daemon does for a request, and for whom."""

import logging
import pwd
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from glancekey.basics import text
from glancekey.bundle import Bundle
from glancekey.camera import Camera
from glancekey.cancel import Cancel
from glancekey.daemon import protocol
from glancekey.daemon.passwords import Passwords
from glancekey.daemon.peer import Peer
from glancekey.daemon.protocol import Reply, Request, Status, Verb
from glancekey.daemon.throttle import Throttle
from glancekey.daemon.turns import Turns
from glancekey.enroller import Enroller
from glancekey.errors import (
    BadInput,
    Cancelled,
    GlancekeyError,
    NoMatch,
    SecretsRemain,
    UnknownSecret,
)
from glancekey.keys import Key
from glancekey.store import Store, lockout
from glancekey.vault import Vault
from glancekey.verifier import Verifier

T = TypeVar("T")

SECRET = "login-password"
_ENROL_SECONDS = 30.0
_HINT_AFTER = 5  # frames with one fault and no good frame among them

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Settings:
    camera: str
    timeout: float
    allow_no_pin: bool
    device_secret: bytes | None = field(default=None, repr=False)


class Hints:
    """Passes on a fault once it persists, and only once: greeters pause for each message."""

    def __init__(self, send: Callable[[str], None]) -> None:
        self._send = send
        self._faults: Counter[str] = Counter()
        self._sent: set[str] = set()

    def __call__(self, reason: str) -> None:
        if reason == "ok":
            self._faults.clear()
            return
        self._faults[reason] += 1
        if self._faults[reason] >= _HINT_AFTER and reason not in self._sent:
            self._sent.add(reason)
            self._send(reason)


@dataclass(frozen=True)
class _Call:
    peer: Peer
    request: Request
    hints: Hints
    cancel: Cancel


class Service:
    def __init__(
        self, bundle: Bundle, store: Store, passwords: Passwords, settings: Settings
    ) -> None:
        self._store = store
        self._enroller = Enroller(bundle, store, device_secret=settings.device_secret)
        self._verifier = Verifier(bundle, store, device_secret=settings.device_secret)
        self._vault = Vault(store)
        self._passwords = passwords
        self._settings = settings
        self._throttle = Throttle()
        self._turns = Turns()

    def answer(
        self, peer: Peer, request: Request, hint: Callable[[str], None], cancel: Cancel
    ) -> Reply:
        if not _may_act_for(peer, request.user):
            # The name stays out of the log: people type their password at the name prompt.
            return Reply(Status.REFUSED, b"no such user, or not yours")
        handle = {
            Verb.STATUS: self._status,
            Verb.LOGIN: self._login,
            Verb.ENROLL: self._enroll,
            Verb.SEAL: self._seal,
            Verb.REVOKE: self._revoke,
        }[request.verb]
        cause = ""
        try:
            cancel.check()
            reply = handle(_Call(peer, request, Hints(hint), cancel))
        except GlancekeyError as error:
            cause = f" ({error})"
            status = Status.NO_MATCH if isinstance(error, NoMatch) else Status.REFUSED
            reply = Reply(status, protocol.raw(str(error)))
        if request.verb is not Verb.STATUS:
            log.info(
                "%s %r from uid %d: %s%s", request.verb, request.user, peer.uid, reply.status, cause
            )
        return reply

    def _status(self, call: _Call) -> Reply:
        needs_pin = self._needs_pin(call)
        with self._store.transaction() as transaction:
            lockout.check(transaction, call.request.user)
        if needs_pin:
            return Reply(Status.NEEDS_PIN, b"enrolled with a PIN")
        return Reply(Status.OK, b"enrolled without a PIN")

    def _login(self, call: _Call) -> Reply:
        user, typed = call.request.user, call.request.pin or ""
        self._needs_pin(call)
        # People, and programs that know of one prompt only, give the password for the PIN. That
        # is checked first when it is likely, and else only once it has failed as a PIN. Checking
        # first tells a caller who then hangs up that the guess was wrong, so it is free only once.
        early = bool(typed) and not typed.isdecimal() and self._throttle.can_excuse(user)
        if early and self._is_password(user, protocol.raw(typed)):
            return Reply(Status.IS_PASSWORD)
        try:
            key = self._verify(call)
        except Cancelled:
            if early:
                self._throttle.excuse(user)
            raise
        except GlancekeyError:
            if typed and not early and self._is_password(user, protocol.raw(typed)):
                return Reply(Status.IS_PASSWORD)
            raise
        if early:
            self._throttle.refund(user)

        try:
            password = self._vault.unseal(user, SECRET, key=key)
        except UnknownSecret:
            password = b""
        # Also for a screen locker: changing or locking the password must end face logins.
        fits = len(password) <= protocol.PASSWORD_BYTES
        if not (fits and self._passwords.still_accepts(user, password, key)):
            return Reply(Status.STALE, b"your password has changed; type it to log in")
        return Reply(Status.OK, password if call.peer.is_root else b"")

    def _enroll(self, call: _Call) -> Reply:
        user, pin = call.request.user, call.request.pin
        _require_local(call.peer)
        self._require_pin(pin is not None)
        self._require_password(call.request)
        key = self._with_camera(
            call,
            lambda camera: self._enroller.enroll(
                user,
                camera,
                pin=pin,
                timeout=_ENROL_SECONDS,
                feedback=call.hints,
                cancel=call.cancel,
            ),
        )
        self._vault.seal(user, SECRET, call.request.password, key=key)
        return Reply(Status.OK, b"enrolled, and the password is sealed")

    def _seal(self, call: _Call) -> Reply:
        self._needs_pin(call)
        self._require_password(call.request)
        key = self._verify(call)
        self._vault.seal(call.request.user, SECRET, call.request.password, key=key, replace=True)
        return Reply(Status.OK, b"the password is sealed")

    def _revoke(self, call: _Call) -> Reply:
        user = call.request.user
        if not call.peer.is_root:
            self._require_password(call.request)
        if set(self._vault.names(user)) - {SECRET}:
            raise SecretsRemain(
                "other secrets are sealed under this enrolment; "
                "root can discard them with `glancekey revoke`"
            )
        self._enroller.revoke(user, discard_secrets=True)
        return Reply(Status.OK, b"revoked")

    def _needs_pin(self, call: _Call) -> bool:
        """Whether a login needs a PIN. Raises if the camera should not be started at all."""
        _require_local(call.peer)
        with self._store.transaction() as transaction:
            has_pin = transaction.head(call.request.user).binding.stretch is not None
        self._require_pin(has_pin)
        # No PIN prompt unless a password given in its place could be recognised and passed on.
        self._throttle.check(call.request.user)
        self._passwords.require_stack()
        return has_pin

    def _require_pin(self, has_pin: bool) -> None:
        if not (has_pin or self._settings.allow_no_pin):
            raise BadInput("the administrator has not allowed logins without a PIN")

    def _require_password(self, request: Request) -> None:
        if not self._is_password(request.user, request.password):
            raise NoMatch("wrong password")

    def _is_password(self, user: str, guess: bytes) -> bool:
        self._throttle.charge(user)
        if right := self._passwords.accepts(user, guess):
            self._throttle.forgive(user)
        return right

    def _verify(self, call: _Call) -> Key:
        return self._with_camera(
            call,
            lambda camera: self._verifier.verify(
                call.request.user,
                camera,
                pin=call.request.pin,
                timeout=self._settings.timeout,
                feedback=call.hints,
                cancel=call.cancel,
            ),
        )

    def _with_camera(self, call: _Call, use: Callable[[Camera], T]) -> T:
        def job() -> T:
            with Camera(self._settings.camera, cancel=call.cancel) as camera:
                return use(camera)

        return self._turns.run(job, call.cancel, urgent=call.peer.is_root)


def _may_act_for(peer: Peer, user: str) -> bool:
    """Root acts for any account, and everyone else for their own."""
    try:
        account = pwd.getpwnam(user)
        # Two spellings of a name are one enrolment in the store, but may be two accounts.
        canonical = account.pw_name == user == text.name(user)
    except (KeyError, ValueError):
        return False
    return canonical and peer.uid in (0, account.pw_uid)


def _require_local(peer: Peer) -> None:
    if not peer.is_local():
        raise BadInput("the camera is only for whoever is sitting at this machine")
