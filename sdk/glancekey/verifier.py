"""Images to the user's key."""

from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain

from glancekey.basics import text
from glancekey.bundle import Bundle
from glancekey.cancel import Cancel
from glancekey.errors import DamagedRecord, NoMatch
from glancekey.formats import recovery
from glancekey.formats.record import Binding, Head, Record
from glancekey.keys import Key
from glancekey.pipeline.capture import Capture, Feedback, Liveness, checks
from glancekey.pipeline.factors import Factors, check_device_secret, check_pin
from glancekey.pipeline.images import Image
from glancekey.pipeline.lockers import Opener
from glancekey.pipeline.reading import Reader
from glancekey.pipeline.schedule import Try, tries
from glancekey.pipeline.symbols import instance
from glancekey.store import Store, lockout

TIMEOUT = 10.0
_READ_AHEAD = 3  # frames to read while Argon2id runs


class Verifier:
    def __init__(
        self,
        bundle: Bundle,
        store: Store,
        *,
        device_secret: bytes | None = None,
        liveness: Liveness | Iterable[Liveness] = (),
    ) -> None:
        self._bundle = bundle
        self._store = store
        self._device_secret = check_device_secret(device_secret)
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
        """The user's key, or NoMatch. It takes no more images than it needs."""
        user, typed = text.name(user), check_pin(pin)
        capture = Capture(images, timeout, feedback, cancel or Cancel(), self._liveness)
        with self._store.transaction() as transaction:
            record = transaction.record(user)
            scheme = transaction.scheme(record, self._bundle.schemes)
            lockout.check(transaction, user)
        self._check_factors(record.binding, pin)
        with ThreadPoolExecutor(1) as background:
            factors = background.submit(Factors, record.binding, typed, self._device_secret)
            reader = self._bundle.reader(scheme)
            schedule = tries(capture.frames(reader.modality), stream=capture.length is None)
            if not (first := next(schedule, None)):
                raise capture.shortage(0, 1)
            with lockout.attempt(self._store, user, capture.cancel):
                key = _search(record, reader, capture, factors, chain([first], schedule))
                return self._accept(record.head, key)

    def recover(self, user: str, code: str) -> Key:
        """The user's key from their recovery code. It works during a lockout, and ends it."""
        with self._store.transaction() as transaction:
            head = transaction.head(text.name(user))
        if not head.recovery:
            raise NoMatch(f"{head.binding.user} has no recovery code")
        enrolment = head.binding.enrolment
        return self._accept(head, Key(recovery.unwrap(code, enrolment, head.recovery), enrolment))

    def _check_factors(self, binding: Binding, pin: str | None) -> None:
        """Which factors an enrolment has is public, so saying so gives nothing away."""
        for name, needed, given in (
            ("PIN", binding.stretch is not None, pin is not None),
            ("device secret", binding.has_device_secret, self._device_secret is not None),
        ):
            if needed != given:
                raise NoMatch(
                    f"the enrolment of {binding.user} {'needs a' if needed else 'has no'} {name}"
                )

    def _accept(self, head: Head, key: Key) -> Key:
        user = head.binding.user
        if not head.is_signed_by(key):
            raise DamagedRecord(f"the record of {user} has been tampered with")
        with self._store.transaction() as transaction:
            if transaction.head(user).binding != head.binding:
                raise NoMatch(f"the enrolment of {user} was replaced during this attempt")
            lockout.forgive(transaction, user)
        return key


def _search(
    record: Record,
    reader: Reader,
    capture: Capture,
    factors: Future[Factors],
    schedule: Iterable[Try],
) -> Key:
    binding, opener = record.binding, None
    frames = instance(reader.scheme, binding.instance)
    for now in schedule:
        # Liveness comes first, or its error would confirm the face and PIN to a forger.
        if now.last:
            capture.require_live(now.frames)
        elif not capture.is_live(now.frames):
            continue
        readings = now.readings(reader)
        upright = next(readings)
        if binding.stretch and not factors.done() and now.quick and len(now.frames) < _READ_AHEAD:
            continue
        opener = opener or Opener(frames, record.looks, factors.result(), capture.cancel)
        if secret := opener.open(chain([upright], readings), now.share):
            return Key(secret, binding.enrolment, factors.result().proof())
    raise NoMatch("no match")
