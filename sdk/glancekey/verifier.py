"""Images to the user's key."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from glancekey.basics import text
from glancekey.bundle import Bundle
from glancekey.cancel import Cancel
from glancekey.errors import DamagedRecord, NoMatch, StoreError
from glancekey.formats import recovery
from glancekey.formats.record import Binding, Head
from glancekey.keys import Key
from glancekey.pipeline.capture import Capture, checks
from glancekey.pipeline.engine import Opening
from glancekey.pipeline.factors import (
    Factors,
    check_device_secret,
    check_guard,
    check_pin,
    require_guard,
)
from glancekey.pipeline.frames import Feedback, Liveness
from glancekey.pipeline.images import Image
from glancekey.store import Store, Transaction, lockout

if TYPE_CHECKING:
    from glancekey.guard import Guard

TIMEOUT = 10.0


class Verifier:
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

    def verify(
        self,
        user: str,
        images: Iterable[Image],
        *,
        pin: str | None = None,
        timeout: float = TIMEOUT,
        feedback: Feedback | None = None,
        cancel: Cancel | None = None,
    ) -> Key:
        """The user's key, or NoMatch. It stops reading images once it has the key."""
        user, typed = text.name(user), check_pin(pin)
        capture = Capture(images, timeout, feedback, cancel or Cancel(), self._liveness)
        self._store.sweeper.try_to_sweep(self._guard)
        with self._store.transaction() as transaction:
            record = transaction.record(user)
            scheme = transaction.scheme(record, self._bundle.schemes)
            lockout.check(transaction, user)
        binding = record.binding
        require_guard(binding, self._guard)
        _require_factor(binding, "PIN", binding.stretch is not None, pin is not None)
        _require_factor(binding, "device secret", binding.has_device_secret, self._has_secret)
        with Factors(binding, typed, self._device_secret) as factors:
            opening = Opening(record, self._bundle.reader(scheme), factors, capture)
            with lockout.attempt(self._store, user, capture.cancel):
                factors.ask(self._guard)
                secret, owner, effort = opening.run()
                key = Key(secret, binding.enrolment, factors.proof(), owner, effort)
                with self._still_current(record.head, key) as transaction:
                    lockout.forgive(transaction, user)
                factors.confirm(key)
        return key

    def recover(self, user: str, code: str) -> Key:
        """The user's key from their recovery code. It works during a lockout, and ends it.

        It needs no guard, and leaves a guard's count of guesses as it is.
        """
        user = text.name(user)
        with self._store.transaction() as transaction:
            head = transaction.head(user)
        binding = head.binding
        if self._has_secret:  # a code outlives a lost device secret, but no enrolment lacks it
            _require_factor(binding, "device secret", binding.has_device_secret, given=True)
        if not head.recovery:
            raise NoMatch(f"{user} has no recovery code")
        key = Key(recovery.unwrap(code, binding.enrolment, head.recovery), binding.enrolment)
        with self._still_current(head, key) as transaction, suppress(StoreError):
            lockout.forgive(transaction, user)  # a read-only backup must still give the key
        return key

    @property
    def _has_secret(self) -> bool:
        return self._device_secret is not None

    @contextmanager
    def _still_current(self, head: Head, key: Key) -> Iterator[Transaction]:
        """A transaction in which the record that was opened is whole, and is still the user's."""
        user = head.binding.user
        if not head.is_signed_by(key):
            raise DamagedRecord(f"the record of {user} has been tampered with")
        with self._store.transaction() as transaction:
            if transaction.head(user).binding != head.binding:
                raise NoMatch(f"the enrolment of {user} was replaced during this attempt")
            yield transaction


def _require_factor(binding: Binding, name: str, needed: bool, given: bool) -> None:
    """Which factors an enrolment has is public, so saying so gives nothing away."""
    if needed != given:
        raise NoMatch(f"the enrolment of {binding.user} {'needs a' if needed else 'has no'} {name}")
