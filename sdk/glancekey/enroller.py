"""Making, changing and destroying enrolments."""

import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from cryptography.hazmat.primitives import constant_time

from glancekey import limits, vault
from glancekey.basics import text
from glancekey.bundle import Bundle
from glancekey.cancel import Cancel
from glancekey.errors import BadInput, WrongKey
from glancekey.formats import recovery
from glancekey.formats.record import Binding, Head, Look, Record
from glancekey.formats.scheme import Scheme
from glancekey.keys import SECRET_BYTES, Key
from glancekey.pipeline.capture import Capture, Feedback, Liveness, checks
from glancekey.pipeline.enrolment import enrolment_reading
from glancekey.pipeline.factors import Factors, check_device_secret, check_pin, new_stretch
from glancekey.pipeline.images import Image
from glancekey.pipeline.lockers import lock
from glancekey.pipeline.symbols import instance
from glancekey.store import Store, Transaction, lockout

TIMEOUT = 20.0


class Enroller:
    """`images` is a list or a stream of paths, encoded bytes or arrays; `timeout` ends a stream.
    `feedback` hears "ok" or a BadCapture reason for each image. `pin=None` is biometric only."""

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

    def enroll(
        self,
        user: str,
        images: Iterable[Image],
        *,
        pin: str | None,
        timeout: float = TIMEOUT,
        feedback: Feedback | None = None,
        cancel: Cancel | None = None,
    ) -> Key:
        """Enrol a new user and return their key."""
        user = text.name(user)
        capture = Capture(images, timeout, feedback, cancel or Cancel(), self._liveness)
        with self._store.transaction() as transaction:
            transaction.require_no_user(user)
            binding, scheme = self._next_instance(transaction, user, pin)
        look, key = self._lock(binding, scheme, capture, pin, os.urandom(SECRET_BYTES))
        with self._store.transaction(write=True) as transaction:
            transaction.require_no_user(user)
            transaction.add(Record(binding, (look,)).signed(key), scheme)
            lockout.forgive(transaction, user)  # takes the space now that a login will write to
        return key

    def rotate(
        self,
        user: str,
        images: Iterable[Image],
        *,
        key: Key,
        pin: str | None,
        timeout: float = TIMEOUT,
        feedback: Feedback | None = None,
        cancel: Cancel | None = None,
    ) -> Key:
        """Revoke and enrol in one transaction, and return the new key.

        Sealed secrets move to it. The old key, looks and recovery code end.
        """
        user = text.name(user)
        capture = Capture(images, timeout, feedback, cancel or Cancel(), self._liveness)
        with self._store.transaction() as transaction:
            self._head_to_change(transaction, user, key)
            binding, scheme = self._next_instance(transaction, user, pin)
        look, new_key = self._lock(binding, scheme, capture, pin, os.urandom(SECRET_BYTES))
        with self._store.transaction(write=True) as transaction:
            transaction.require_key(user, key)
            transaction.add(Record(binding, (look,)).signed(new_key), scheme)
            for name in transaction.secret_names(user):
                data = vault.read(transaction, user, name, key)
                vault.write(transaction, user, name, data, new_key)
        return new_key

    def revoke(self, user: str, *, discard_secrets: bool = False) -> None:
        """Destroy the user's record and retire their instance. It needs no biometric."""
        self._store.revoke(user, discard_secrets=discard_secrets)

    def add_look(
        self,
        user: str,
        images: Iterable[Image],
        *,
        key: Key,
        pin: str | None,
        timeout: float = TIMEOUT,
        feedback: Feedback | None = None,
        cancel: Cancel | None = None,
    ) -> None:
        """Let another look (glasses, say) give the same key. `pin` is the current PIN."""
        user = text.name(user)
        capture = Capture(images, timeout, feedback, cancel or Cancel(), self._liveness)
        with self._store.transaction() as transaction:
            self._head_to_change(transaction, user, key)
            record = transaction.record(user)
            scheme = transaction.scheme(record, self._bundle.schemes)
        if len(record.looks) == limits.LOOKS:
            raise BadInput(
                f"{user} has {limits.LOOKS} looks, the most there can be; rotate instead"
            )
        if key._pin_proof is None:
            raise WrongKey("a key from a recovery code cannot add a look; change the PIN instead")
        look, relocked = self._lock(record.binding, scheme, capture, pin, key._secret)
        same_pin = constant_time.bytes_eq(relocked._pin_proof or b"", key._pin_proof)
        if not same_pin or (pin is None) != (record.binding.stretch is None):
            raise WrongKey("the PIN or device secret is not the one that this key was opened with")
        self._replace(record.head, replace(record, looks=(*record.looks, look)), key)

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
        """
        user = text.name(user)
        capture = Capture(images, timeout, feedback, cancel or Cancel(), self._liveness)
        with self._store.transaction() as transaction:
            head = self._head_to_change(transaction, user, key)
            scheme = transaction.scheme(head, self._bundle.schemes)
        if head.looks > 1 and not drop_looks:
            raise BadInput(
                f"a new PIN replaces all {head.looks} looks of {user} with one; "
                "pass drop_looks=True (--drop-looks), then add the others again"
            )
        binding = replace(
            head.binding,
            has_device_secret=self._device_secret is not None,
            stretch=None if pin is None else new_stretch(),
        )
        look, relocked = self._lock(binding, scheme, capture, pin, key._secret)
        self._replace(head, Record(binding, (look,), head.recovery), key)
        key._pin_proof = relocked._pin_proof

    def new_recovery_code(self, user: str, key: Key) -> str:
        """A code that gives the key by itself, in place of any earlier one. Show it once."""
        user, code = text.name(user), recovery.new_code()
        with self._store.transaction(write=True) as transaction:
            transaction.require_key(user, key)
            record = transaction.record(user)
            wrapped = recovery.wrap(code, record.binding.enrolment, key._secret)
            transaction.put(replace(record, recovery=wrapped).signed(key))
        return code

    def _head_to_change(self, transaction: Transaction, user: str, key: Key) -> Head:
        head = transaction.require_key(user, key)
        if head.binding.has_device_secret and self._device_secret is None:
            raise BadInput(f"the enrolment of {user} has a device secret; give one again")
        return head

    def _next_instance(
        self, transaction: Transaction, user: str, pin: str | None
    ) -> tuple[Binding, Scheme]:
        """A new frame seed, on the backbone that the user has had least."""
        past = transaction.instances(user)
        extractors = [extractor for _, extractor, *_ in past]
        scheme = min(self._bundle.schemes, key=lambda scheme: extractors.count(scheme.extractor))
        binding = Binding(
            user=user,
            enrolment=os.urandom(32),
            scheme=scheme.id,
            instance=past[-1][0] + 1 if past else 0,
            has_device_secret=self._device_secret is not None,
            stretch=None if pin is None else new_stretch(),
        )
        return binding, scheme

    def _lock(
        self, binding: Binding, scheme: Scheme, capture: Capture, pin: str | None, secret: bytes
    ) -> tuple[Look, Key]:
        with ThreadPoolExecutor(1) as background:
            stretching = background.submit(Factors, binding, check_pin(pin), self._device_secret)
            reading = enrolment_reading(capture, self._bundle.reader(scheme))
        factors = stretching.result()
        look = lock(instance(scheme, binding.instance), reading, factors, secret)
        capture.cancel.check()
        return look, Key(secret, binding.enrolment, factors.proof())

    def _replace(self, old: Head, new: Record, key: Key) -> None:
        user = old.binding.user
        with self._store.transaction(write=True) as transaction:
            if transaction.require_key(user, key) != old:
                raise WrongKey(f"the enrolment of {user} changed meanwhile; start over")
            transaction.put(new.signed(key))
