"""Making, changing and destroying enrolments."""

from collections.abc import Awaitable, Callable, Iterable
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from glancekey import limits, profiles, vault
from glancekey.basics import text
from glancekey.bundle import Bundle
from glancekey.cancel import Cancel
from glancekey.errors import BadBundle, BadInput, DamagedRecord, GuardUnavailable, WrongKey
from glancekey.formats import recovery
from glancekey.formats.record import Binding, Head, Look, Record, new_enrolment
from glancekey.formats.scheme import Scheme
from glancekey.keys import Key
from glancekey.pipeline import engine
from glancekey.pipeline.capture import Capture, checks
from glancekey.pipeline.factors import (
    Factors,
    check_device_secret,
    check_guard,
    check_pin,
    new_stretch,
    require_guard,
)
from glancekey.pipeline.frames import Feedback, Liveness
from glancekey.pipeline.images import Image
from glancekey.pipeline.owner import Owner
from glancekey.store import Store, Transaction, lockout

if TYPE_CHECKING:
    from glancekey.guard import Guard

TIMEOUT = 20.0
ShowCode = Callable[[str], object]


class Enroller:
    """`images` is a list or a stream of paths, encoded bytes or arrays; `timeout` ends a stream.
    `feedback` hears "ok" or a BadCapture reason for each image. `pin=None` is biometric only.

    `show_code` asks for a recovery code, and is given it before anything is stored. So whatever
    stops the change, either the old code or the one shown works.

    With a `guard`, every record that this makes needs it, and the one replaced ends in all copies.
    """

    def __init__(
        self,
        bundle: Bundle,
        store: Store,
        *,
        device_secret: bytes | None = None,
        guard: "Guard | None" = None,
        liveness: Liveness | Iterable[Liveness] = (),
    ) -> None:
        self._bundle = bundle
        self._store = store
        self._device_secret = check_device_secret(device_secret)
        self._guard = check_guard(guard)
        self._liveness = checks(liveness)

    def enroll(
        self,
        user: str,
        images: Iterable[Image],
        *,
        pin: str | None,
        show_code: ShowCode | None = None,
        timeout: float = TIMEOUT,
        feedback: Feedback | None = None,
        cancel: Cancel | None = None,
    ) -> Key:
        """Enrol a new user and return their key."""
        user, typed = text.new_name(user), None if pin is None else text.new_pin(pin)
        capture = Capture(images, timeout, feedback, cancel or Cancel(), self._liveness)
        with self._store.transaction() as transaction:
            transaction.require_no_user(user)
            scheme = self._next_scheme(transaction, user)
            binding = self._next_instance(transaction, user, scheme, pin)
        self._require_guard(None, None)
        with self._store.sweeper.change(self._guard):
            record, key = self._new_record(binding, scheme, capture, typed, None, show_code)
            with self._change(capture.cancel) as transaction:
                transaction.require_no_user(user)
                transaction.add(record, scheme)
                lockout.forgive(transaction, user)  # takes the space now that a login will write to
        return key

    def rotate(
        self,
        user: str,
        images: Iterable[Image],
        *,
        key: Key,
        pin: str | None,
        show_code: ShowCode | None = None,
        allow_weaker: bool = False,
        timeout: float = TIMEOUT,
        feedback: Feedback | None = None,
        cancel: Cancel | None = None,
    ) -> Key:
        """Revoke and enrol in one transaction, and return the new key.

        Sealed secrets move to it. The old key, looks and recovery code end. A record that is
        stronger than the bundle's profile stays so, unless `allow_weaker`.
        """
        user = text.name(user)
        capture = Capture(images, timeout, feedback, cancel or Cancel(), self._liveness)
        with self._store.transaction() as transaction:
            head = self._head_to_change(transaction, user, key)
            scheme = self._next_scheme(transaction, user)
            if not allow_weaker:
                with suppress(DamagedRecord):  # a rotation also mends a lost scheme
                    scheme = self._no_weaker(scheme, transaction.scheme(head, self._bundle.schemes))
            binding = self._next_instance(transaction, user, scheme, pin)
        self._require_guard(head, key)
        typed = self._next_pin(head, key, pin)
        with self._store.sweeper.change(self._guard):
            record, fresh = self._new_record(binding, scheme, capture, typed, key.owner, show_code)
            with self._change(capture.cancel) as transaction:
                transaction.require_key(user, key)
                transaction.add(record, scheme)
                for name in transaction.secret_names(user):
                    data = vault.read(transaction, user, name, key)
                    vault.write(transaction, user, name, data, fresh)
        return fresh

    def revoke(self, user: str, *, discard_secrets: bool = False) -> None:
        """Destroy the user's record and retire their instance. It needs no biometric."""
        self._store.revoke(user, discard_secrets=discard_secrets, guard=self._guard)

    def add_look(
        self,
        user: str,
        images: Iterable[Image],
        *,
        key: Key,
        pin: str | None,
        recovered: Key | None = None,
        timeout: float = TIMEOUT,
        feedback: Feedback | None = None,
        cancel: Cancel | None = None,
    ) -> None:
        """Let another look (glasses, say) give the same key. `pin` is the current PIN.

        With `recovered`, the key from the recovery code, the look may be unlike the first.
        At the limit of looks, it takes the place of the oldest extra one.
        """
        user = text.name(user)
        capture = Capture(images, timeout, feedback, cancel or Cancel(), self._liveness)
        with self._store.transaction() as transaction:
            self._head_to_change(transaction, user, key)
            transaction.require_key(user, recovered or key)
            record = transaction.record(user)
            scheme = transaction.scheme(record, self._bundle.schemes)
        if not key.knows_factors:
            raise WrongKey("a key from a recovery code cannot add a look; change the PIN instead")
        require_guard(record.binding, self._guard)
        with Factors(record.binding, check_pin(pin), self._device_secret) as factors:
            sitter = engine.sit(capture, self._bundle.reader(scheme), (recovered or key).owner)
            _require_same_factors(key, factors, pin)
            factors.ask(self._guard)
            look = _lock(key, sitter, factors)
            factors.confirm(key)
        looks = [*record.looks, look]
        if len(looks) > limits.LOOKS:
            del looks[1]
        self._replace(record.head, replace(record, looks=tuple(looks)), scheme, key, capture)

    def change_pin(
        self,
        user: str,
        images: Iterable[Image],
        *,
        key: Key,
        pin: str | None,
        drop_looks: bool = False,
        timeout: float = TIMEOUT,
        feedback: Feedback | None = None,
        cancel: Cancel | None = None,
    ) -> None:
        """Keep the key, secrets and recovery code under a new `pin`.

        The PIN is part of every locker, so this takes new images, which replace all looks.
        It therefore also repairs damaged lockers, given the key from a recovery code.
        A record that is weaker than the bundle's profile is upgraded on the way.
        """
        capture = Capture(images, timeout, feedback, cancel or Cancel(), self._liveness)
        head, scheme = self._to_relock(text.name(user), key, drop_looks)
        self._require_guard(head, key)
        self._relock(head, scheme, capture, key, self._next_pin(head, key, pin), self._guard)

    def change_guard(
        self,
        user: str,
        images: Iterable[Image],
        *,
        key: Key,
        pin: str | None,
        to: "Guard | None",
        drop_looks: bool = False,
        timeout: float = TIMEOUT,
        feedback: Feedback | None = None,
        cancel: Cancel | None = None,
    ) -> None:
        """As `change_pin`, from this Enroller's guard `to` another, or to None.

        `pin` is the current PIN. With the key from a recovery code it is a new one, and the old
        guard may be dead.
        """
        capture = Capture(images, timeout, feedback, cancel or Cancel(), self._liveness)
        head, scheme = self._to_relock(text.name(user), key, drop_looks)
        if key.knows_factors:
            self._require_current(head, key, pin)
        if guard := check_guard(to):
            guard.identify()
        self._relock(head, scheme, capture, key, self._next_pin(head, key, pin), guard)

    def can_upgrade(self, user: str) -> bool:
        """Whether the user's record is weaker than the bundle's profile. It loads no model.

        BadBundle if the record is of a model that the bundle lacks, as they cannot be compared.
        """
        with self._store.transaction() as transaction:
            old = transaction.scheme(transaction.head(text.name(user)), self._bundle.schemes)
        if (offered := profiles.counterpart(old, self._bundle.schemes)) is None:
            raise BadBundle(
                f"the enrolment is for {old.modality} and the model {old.extractor}, which this "
                "bundle does not have; load the bundle that it was made with, or rotate"
            )
        return profiles.is_weaker(old, offered)

    def upgrade(
        self,
        user: str,
        images: Iterable[Image],
        *,
        key: Key,
        pin: str | None,
        drop_looks: bool = False,
        timeout: float = TIMEOUT,
        feedback: Feedback | None = None,
        cancel: Cancel | None = None,
    ) -> bool:
        """Lock the same key with the bundle's profile. False, with no image read, unless that is
        stronger. `pin` is the current PIN. Only the looks change: `images` replace them all.

        With no guard, an older copy of the store still holds the weaker lockers; see `rotate`.
        """
        user = text.name(user)
        capture = Capture(images, timeout, feedback, cancel or Cancel(), self._liveness)
        if not self.can_upgrade(user):
            return False
        head, scheme = self._to_relock(user, key, drop_looks)
        if not key.knows_factors:
            raise WrongKey("a key from a recovery code cannot keep the PIN; change the PIN instead")
        self._require_current(head, key, pin)
        guard = self._guard if head.binding.latch else None
        self._relock(head, scheme, capture, key, check_pin(pin), guard)
        return True

    def new_recovery_code(self, user: str, key: Key, *, show_code: ShowCode | None = None) -> str:
        """A code that gives the key by itself, in place of any earlier one. Show it once."""
        user, code = text.name(user), recovery.new_code()
        if show_code:
            with self._store.transaction() as transaction:
                transaction.require_key(user, key)
            _show(show_code, code)
        with self._store.transaction(write=True) as transaction:
            transaction.require_key(user, key)
            record = transaction.record(user)
            transaction.put(replace(record, recovery=key.wrapped(code)).signed(key))
        return code

    def _head_to_change(self, transaction: Transaction, user: str, key: Key) -> Head:
        head = transaction.require_key(user, key)
        if head.binding.has_device_secret and self._device_secret is None:
            raise BadInput(f"the enrolment of {user} has a device secret; give one again")
        return head

    def _to_relock(self, user: str, key: Key, drop_looks: bool) -> tuple[Head, Scheme]:
        """The head to replace, and the stronger of its scheme and the bundle's."""
        with self._store.transaction() as transaction:
            head = self._head_to_change(transaction, user, key)
            old = transaction.scheme(head, self._bundle.schemes)
        if not drop_looks:
            require_one_look(user, head.looks)
        return head, next((s for s in self._bundle.schemes if profiles.is_weaker(old, s)), old)

    def _require_current(self, head: Head, key: Key, pin: str | None) -> None:
        """The PIN, device secret and guard are the ones that opened the key."""
        with Factors(head.binding, check_pin(pin), self._device_secret) as current:
            _require_same_factors(key, current, pin)
        self._require_guard(head, key)

    def _require_guard(self, head: Head | None, key: Key | None) -> None:
        """Before anyone poses: the guard is there, and can end the record that is to be replaced.
        Only a recovery code's key may leave a guard behind, as that one may be dead."""
        identity = self._guard.identify() if self._guard else None
        if not (head and key and (latch := head.binding.latch)) or latch.guard == identity:
            return
        if identity is None or key.knows_factors:
            raise GuardUnavailable(
                f"the enrolment of {head.binding.user} is guarded by a {latch.kind} that was not "
                "given; pass it (--guard), or leave it with change_guard (change-guard)"
            )

    def _next_pin(self, head: Head, key: Key, pin: str | None) -> bytes | None:
        """A PIN that would be too weak to choose may still be kept."""
        try:
            return None if pin is None else text.new_pin(pin)
        except BadInput:
            with Factors(head.binding, check_pin(pin), self._device_secret) as current:
                if not (head.binding.stretch and key.has_factors(current.proof())):
                    raise
        return check_pin(pin)

    def _next_scheme(self, transaction: Transaction, user: str) -> Scheme:
        """That of the backbone which the user has had least."""
        extractors = [extractor for _, extractor, *_ in transaction.instances(user)]
        return min(self._bundle.schemes, key=lambda scheme: extractors.count(scheme.extractor))

    def _no_weaker(self, scheme: Scheme, old: Scheme) -> Scheme:
        """`scheme`, unless its profile is a step down: then the old profile, or `old` itself."""
        if any(profiles.is_weaker(offered, old) for offered in self._bundle.schemes):
            scheme = self._bundle.scheme(scheme.extractor, old.profile) or scheme
        return old if profiles.is_weaker(scheme, old) else scheme

    def _next_instance(
        self, transaction: Transaction, user: str, scheme: Scheme, pin: str | None
    ) -> Binding:
        past = transaction.instances(user)
        return Binding(
            user=user,
            enrolment=new_enrolment(),
            scheme=scheme.id,
            instance=past[-1][0] + 1 if past else 0,
            has_device_secret=self._device_secret is not None,
            stretch=None if pin is None else new_stretch(),
        )

    def _new_record(
        self,
        binding: Binding,
        scheme: Scheme,
        capture: Capture,
        pin: bytes | None,
        owner: Owner | None,
        show_code: ShowCode | None,
    ) -> tuple[Record, Key]:
        """A new key, locked to the images."""
        secret = engine.new_secret()
        with Factors(binding, pin, self._device_secret) as factors:
            sitter = engine.sit(capture, self._bundle.reader(scheme), owner)
            key = Key(secret, binding.enrolment, factors.proof(), sitter)
            record = self._first_look(key, sitter, factors, self._guard)
        if show_code:
            capture.cancel.check()
            _show(show_code, code := recovery.new_code())
            record = replace(record, recovery=key.wrapped(code))
        return record.signed(key), key

    def _relock(
        self,
        old: Head,
        scheme: Scheme,
        capture: Capture,
        key: Key,
        pin: bytes | None,
        guard: "Guard | None",
    ) -> None:
        """Store the same key, locked to new images and factors."""
        binding = replace(
            old.binding,
            scheme=scheme.id,
            has_device_secret=self._device_secret is not None,
            stretch=None if pin is None else new_stretch(),
            latch=None,
        )
        with self._store.sweeper.change(self._guard, guard):
            with Factors(binding, pin, self._device_secret) as factors:
                sitter = engine.sit(capture, self._bundle.reader(scheme), key.owner)
                record = self._first_look(key, sitter, factors, guard)
            self._replace(old, replace(record, recovery=old.recovery), scheme, key, capture)
            key.note_factors(factors.proof())

    def _first_look(
        self, key: Key, sitter: Owner, factors: Factors, guard: "Guard | None"
    ) -> Record:
        """A record with one look, and with a latch of its own if there is a guard."""
        if guard:
            user = factors.binding.user
            note = partial(self._store.sweeper.note, user)
            factors.bind(*guard.create(user, factors.question(), key, note))
        return Record(factors.binding, (_lock(key, sitter, factors),))

    def _replace(self, old: Head, new: Record, scheme: Scheme, key: Key, capture: Capture) -> None:
        user = old.binding.user
        with self._change(capture.cancel) as transaction:
            if transaction.require_key(user, key) != old:
                raise WrongKey(f"the enrolment of {user} changed meanwhile; start over")
            transaction.adopt(new.signed(key), scheme)

    def _change(self, cancel: Cancel) -> AbstractContextManager[Transaction]:
        cancel.last_chance()
        return self._store.transaction(write=True)


def _show(show_code: ShowCode, code: str) -> None:
    if isinstance(show_code(code), Awaitable):  # so it has shown nothing yet
        raise BadInput("an async show_code needs aio.run; nothing was changed")


def _lock(key: Key, sitter: Owner, factors: Factors) -> Look:
    return key.relock(partial(engine.lock, factors.binding, sitter, factors))


def _require_same_factors(key: Key, factors: Factors, pin: str | None) -> None:
    if not key.has_factors(factors.proof()) or (pin is None) != (factors.binding.stretch is None):
        raise WrongKey("the PIN or device secret is not the one that this key was opened with")


def require_one_look(user: str, looks: int) -> None:
    if looks > 1:
        raise BadInput(
            f"a new PIN, guard or profile replaces all {looks} looks of {user} with one; "
            "pass drop_looks=True (--drop-looks), then add the others again"
        )
