"""What the daemon does for a request, and for whom."""

import logging
import pwd
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, TypeVar

from glancekey.basics import text
from glancekey.bundle import Bundle
from glancekey.camera import FRAME_SECONDS, Camera
from glancekey.cancel import Cancel
from glancekey.daemon import protocol
from glancekey.daemon.deadline import deadline
from glancekey.daemon.passwords import Passwords
from glancekey.daemon.peer import Peer
from glancekey.daemon.protocol import Reply, Request, Status, Verb
from glancekey.daemon.sealed import SealedPasswords
from glancekey.daemon.throttle import Throttle
from glancekey.daemon.turns import Turns
from glancekey.enroller import Enroller
from glancekey.errors import (
    BadCapture,
    BadInput,
    Cancelled,
    GlancekeyError,
    GuardForgot,
    GuardLocked,
    LockedOut,
    NoMatch,
    SecretsRemain,
    UnknownUser,
)
from glancekey.keys import Key
from glancekey.liveness import HeadTurn
from glancekey.pipeline.frames import PROMPTS, Hint
from glancekey.store import Store, lockout
from glancekey.verifier import Verifier

if TYPE_CHECKING:
    from glancekey.guard import Guard

T = TypeVar("T")

NOT_SEALED = (
    "the password is not sealed, so the keyring will prompt: with no TPM, guard or device secret, "
    "a photo and a copy of the store would give it away (the daemon's --seal-password accepts that)"
)
_ENROL_SECONDS, _ENROL_LOGINS = 30.0, 3  # an enrolment may take the longer of the two
_TURN_LOGINS = 2  # a login with head turns may take as long as so many without
_HINT_AFTER = 5  # frames with one fault and no good frame among them

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Settings:
    camera: str
    timeout: float
    allow_no_pin: bool
    device_secret: bytes | None = field(default=None, repr=False)
    head_turn: bool | None = None  # None asks for it only where there is no PIN
    guard: "Guard | None" = None
    seal_password: bool = False


class Hints:
    """Passes on a fault once it persists, and only once: greeters pause for each message.

    With `prompts`, it also passes on each new request to turn the head.
    """

    def __init__(self, send: Callable[[str], None], *, prompts: bool = False) -> None:
        self.send = send
        self.any_usable = False
        self._prompts, self._prompt = prompts, ""
        self._faults: Counter[str] = Counter()
        self._sent: set[str] = set()

    def __call__(self, reason: str) -> None:
        self.any_usable |= isinstance(reason, Hint) and reason.usable
        reason = str(reason)  # and not the image that comes with it
        if reason == "ok" or reason in PROMPTS:
            self._faults.clear()
            if self._prompts and reason not in ("ok", self._prompt):
                self._prompt = reason
                self.send(reason)
            return
        self._faults[reason] += 1
        if self._faults[reason] >= _HINT_AFTER and reason not in self._sent:
            self._sent.add(reason)
            self.send(reason)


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
        secret, guard = settings.device_secret, settings.guard
        self._enroller = Enroller(bundle, store, device_secret=secret, guard=guard)
        self._verifier = Verifier(bundle, store, device_secret=secret, guard=guard)
        self._head_verifier = Verifier(
            bundle, store, device_secret=secret, guard=guard, liveness=HeadTurn()
        )
        self._sealed = SealedPasswords(store, always=settings.seal_password)
        self._passwords = passwords
        self._settings = settings
        self._enrol_seconds = max(_ENROL_SECONDS, _ENROL_LOGINS * settings.timeout)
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
            Verb.CHECK: self._check,
            Verb.CHANGE_PIN: self._change_pin,
            Verb.ADD_LOOK: self._add_look,
            Verb.UPGRADE: self._upgrade,
            Verb.REVOKE: self._revoke,
        }[request.verb]
        cause = ""
        try:
            cancel.check()
            # A login without head turns is over before anyone could follow a prompt.
            hints = Hints(hint, prompts=request.verb is not Verb.LOGIN)
            reply = handle(_Call(peer, request, hints, cancel))
        except GlancekeyError as error:
            cause = f" ({error})"
            reply = _refusal(error, request.verb)
        if request.verb is not Verb.STATUS:
            log.info(
                "%s %r from uid %d: %s%s", request.verb, request.user, peer.uid, reply.status, cause
            )
        return reply

    def _status(self, call: _Call) -> Reply:
        needs_pin = self._needs_pin(call)
        try:
            self._check_lockout(call.request.user)
        except LockedOut as error:
            return Reply(Status.LOCKED_OUT, str(error).encode())
        advice = b""
        with suppress(GlancekeyError):  # advice must not stand in the way of a login
            if self._enroller.can_upgrade(call.request.user):
                advice = protocol.WEAKER.encode()
        if needs_pin:
            return Reply(Status.NEEDS_PIN, b"enrolled with a PIN" + advice)
        return Reply(Status.OK, b"enrolled without a PIN" + advice)

    def _login(self, call: _Call) -> Reply:
        if (key := self._key_unless_password(call)) is None:
            return Reply(Status.IS_PASSWORD)
        user = call.request.user
        # Also for a screen locker: changing or locking the password must end face logins.
        password = self._sealed.current(
            user, key, lambda word: self._passwords.still_accepts(user, word, key)
        )
        if password is None:
            return Reply(Status.STALE, b"your password has changed; type it to log in")
        return Reply(Status.OK, password if call.peer.is_root else b"")

    def _key_unless_password(self, call: _Call) -> Key | None:
        """The one prompt takes a PIN or the password. None says that it was the password."""
        user, has_pin = call.request.user, self._needs_pin(call)
        typed = protocol.raw(call.request.pin or "")
        # The likelier one is tried first. If that is the password, a caller who then hangs up has
        # learnt that the guess was wrong, so after one such login the PIN always comes first.
        likely_pin = has_pin and typed.isdigit()
        early = bool(typed) and not likely_pin and self._throttle.can_excuse(user)
        if early and self._is_password(user, typed, or_pin=True):
            return None
        try:
            key = self._verify(call, call.request.pin if has_pin else None)
        except Cancelled:
            if early:
                self._throttle.excuse(user, typed)
            raise
        except GlancekeyError:
            if typed and not early and self._is_password(user, typed, or_pin=True):
                return None
            raise
        if has_pin:
            self._throttle.refund(user, typed)
        return key

    def _check(self, call: _Call) -> Reply:
        self._needs_pin(call)
        right = self._is_password(call.request.user, call.request.password, or_pin=True)
        return Reply(Status.IS_PASSWORD if right else Status.NO_MATCH)

    def _enroll(self, call: _Call) -> Reply:
        user, pin = call.request.user, call.request.pin
        _require_local(call.peer)
        self._allow_new_pin(pin)
        self._require_password(call.request)
        key = self._watch(call, self._enroller.enroll, pin=pin, timeout=self._enrol_seconds)
        if self._sealed.seal(user, call.request.password, key):
            return Reply(Status.OK, b"enrolled, and the password is sealed")
        return Reply(Status.OK, f"enrolled, but {NOT_SEALED}".encode())

    def _seal(self, call: _Call) -> Reply:
        sealed = self._sealed.seal(call.request.user, call.request.password, self._as_owner(call))
        return Reply(Status.OK, b"the password is sealed" if sealed else NOT_SEALED.encode())

    def _change_pin(self, call: _Call) -> Reply:
        user, pin = call.request.user, call.request.new_pin
        self._allow_new_pin(pin)
        key, looks = self._as_owner(call), self._store.enrolment(user).looks
        change = self._enroller.change_pin
        self._watch(call, change, key=key, pin=pin, drop_looks=True, timeout=self._enrol_seconds)
        if self._settings.guard:  # which the enrolment may only now have
            self._sealed.seal(user, call.request.password, key)
        return Reply(Status.OK, b"the PIN is changed" + _dropped(looks))

    def _upgrade(self, call: _Call) -> Reply:
        user, pin = call.request.user, call.request.pin
        _require_local(call.peer)
        if not self._enroller.can_upgrade(user):
            return Reply(Status.OK, b"nothing to do: the enrolment is no weaker than the default")
        key, looks = self._as_owner(call), self._store.enrolment(user).looks
        upgrade = self._enroller.upgrade
        self._watch(call, upgrade, key=key, pin=pin, drop_looks=True, timeout=self._enrol_seconds)
        return Reply(Status.OK, b"the enrolment is upgraded" + _dropped(looks))

    def _add_look(self, call: _Call) -> Reply:
        key = self._as_owner(call)
        call.hints.send(protocol.CHANGE_LOOK)
        end = time.monotonic() + protocol.CHANGE_LOOK_SECONDS
        while time.monotonic() < end:
            call.cancel.check()
            time.sleep(0.05)
        add = self._enroller.add_look
        self._watch(call, add, key=key, pin=call.request.pin, timeout=self._enrol_seconds)
        return Reply(Status.OK, b"the look is added")

    def _revoke(self, call: _Call) -> Reply:
        user = call.request.user
        if not call.peer.is_root:
            self._require_password(call.request)
        if self._sealed.others(user):
            raise SecretsRemain(
                "other secrets are sealed under this enrolment; "
                "root can discard them with `glancekey revoke`"
            )
        self._sealed.remove_letterbox(user)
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

    def _check_lockout(self, user: str) -> None:
        with self._store.transaction() as transaction:
            lockout.check(transaction, user)

    def _require_pin(self, has_pin: bool) -> None:
        if not (has_pin or self._settings.allow_no_pin):
            raise BadInput("the administrator has not allowed logins without a PIN")

    def _allow_new_pin(self, pin: str | None) -> None:
        self._require_pin(pin is not None)
        if pin is not None:
            text.new_pin(pin)

    def _require_password(self, request: Request) -> None:
        if not self._is_password(request.user, request.password):
            raise NoMatch("wrong password")

    def _is_password(self, user: str, guess: bytes, *, or_pin: bool = False) -> bool:
        self._throttle.charge(user, guess if or_pin else None)
        if right := self._passwords.accepts(user, guess):
            self._throttle.forgive(user)
            self._sealed.post(user, guess)
        return right

    def _as_owner(self, call: _Call) -> Key:
        """The key, for a change that takes the password, the PIN and the face."""
        self._needs_pin(call)
        self._require_password(call.request)
        return self._verify(call, call.request.pin)

    def _verify(self, call: _Call, pin: str | None) -> Key:
        self._check_lockout(call.request.user)  # before the camera's light goes on
        timeout, head_turn = self._settings.timeout, self._settings.head_turn
        verifier = self._verifier
        if pin is None if head_turn is None else head_turn:
            verifier, timeout = self._head_verifier, _TURN_LOGINS * timeout
            call = replace(call, hints=Hints(call.hints.send, prompts=True))

        def verify(user: str, camera: Camera, feedback: Hints, cancel: Cancel) -> Key:
            with deadline(timeout, cancel, lambda: feedback.any_usable) as timed:
                return verifier.verify(
                    user, camera, pin=pin, timeout=timeout, feedback=feedback, cancel=timed
                )

        return self._watch(call, verify)

    def _watch(self, call: _Call, method: Callable[..., T], **options: object) -> T:
        """Give a method of the Enroller or the Verifier its turn at the camera."""

        def job() -> T:
            with Camera(self._settings.camera, timeout=patience, cancel=call.cancel) as camera:
                user = call.request.user
                return method(user, camera, feedback=call.hints, cancel=call.cancel, **options)

        patience = max(self._settings.timeout, FRAME_SECONDS)
        return self._turns.run(job, call.cancel, urgent=call.peer.is_root)


def _dropped(looks: int) -> bytes:
    return b"; it replaces every look, so add the others again" if looks > 1 else b""


def _refusal(error: GlancekeyError, verb: Verb) -> Reply:
    status, words = Status.REFUSED, str(error)
    if isinstance(error, UnknownUser):
        status = Status.NOT_ENROLLED
    elif isinstance(error, NoMatch):
        status = Status.NO_MATCH
    elif isinstance(error, GuardForgot | GuardLocked) and "recovery code" in words:
        # The daemon's users have their password in place of a code.
        words = f"{words.partition(';')[0]}; run `glancekey login revoke`, and enrol again"
    elif verb is Verb.LOGIN and type(error) is BadCapture:
        words = error.reason  # a greeter has room for a few words; the log gets them all
    return Reply(status, protocol.raw(words))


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
