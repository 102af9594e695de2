"""A user's login password, sealed under their key and kept up to date without it.

A password login has no face and no PIN, so no key. It leaves the password in a letterbox instead:
a file beside the store's database, encrypted to a public key that is derived from the user's key.
The next face login moves it into the vault. The file holds the enrolment's id (32 bytes), the
X25519 public key (32 bytes) and, while a password waits, a libsodium sealed box.

Where a photo and six digits would open a copy of the store, a stamp takes the password's place: a
digest of the account's salted hash, which is of no use for guessing. It still ends face logins when
the password is changed or locked.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from nacl.exceptions import CryptoError
from nacl.public import PrivateKey, PublicKey, SealedBox

from glancekey.basics.files import replacing, sha256
from glancekey.daemon.protocol import PASSWORD_BYTES
from glancekey.daemon.shadow import stored_hash
from glancekey.errors import StoreError, UnknownSecret, UnknownUser
from glancekey.keys import Key
from glancekey.store import Store
from glancekey.vault import Vault

SECRET, STAMP = "login-password", "login-stamp"
_STAMP_MARK = b"\0"  # which no password holds
_ADDRESS_BYTES = 64

log = logging.getLogger(__name__)


class SealedPasswords:
    """`always` seals passwords under enrolments that have no guard and no device secret too."""

    def __init__(self, store: Store, *, always: bool) -> None:
        self._always = always
        self._store = store
        self._vault = Vault(store)

    def seal(self, user: str, password: bytes, key: Key) -> bool:
        """Whether the password itself was sealed."""
        self._keep(user, word := self._word(user, password), key)
        return word == password

    def post(self, user: str, password: bytes) -> None:
        """Leave a password for the next face login, if the user has a letterbox."""
        address = self._read(user)[:_ADDRESS_BYTES]
        with _optional(user), suppress(UnknownUser, CryptoError):
            # Never to the key of an earlier enrolment, which may have been revoked for a leak.
            if address[: -PublicKey.SIZE] == self._enrolment(user):
                box = SealedBox(PublicKey(address[-PublicKey.SIZE :]))
                self._write(user, address + box.encrypt(self._word(user, password)))

    def current(self, user: str, key: Key, works: Callable[[bytes], bool]) -> bytes | None:
        """The sealed or the posted password, whichever still works. For a stamp it is empty."""
        address, letterbox = self._address(user, key), self._read(user)
        sealed = posted = b""
        for name in (SECRET, STAMP):
            with suppress(UnknownSecret):
                sealed = sealed or self._vault.unseal(user, name, key=key)
        with suppress(CryptoError):
            posted = SealedBox(_private(key)).decrypt(letterbox[_ADDRESS_BYTES:])
        known = [word for word in (sealed, posted) if 0 < len(word) <= PASSWORD_BYTES]
        password = next((word for word in known if not _is_stamp(word) and works(word)), None)
        if password is None and (stamp := _stamp(user)) in known and stamp != _STAMP_MARK:
            password = stamp
        with _optional(user):
            if password and password != sealed:
                self._keep(
                    user, password if _is_stamp(password) else self._word(user, password), key
                )
                log.info("resealed the password of %r", user)
            elif letterbox[:_ADDRESS_BYTES] != address or (password and posted):
                self._write(user, address)
        return b"" if password and _is_stamp(password) else password

    def others(self, user: str) -> set[str]:
        """The names of the user's other secrets."""
        return set(self._vault.names(user)) - {SECRET, STAMP}

    def remove_letterbox(self, user: str) -> None:
        with _optional(user):
            self._path(user).unlink(missing_ok=True)

    def _word(self, user: str, password: bytes) -> bytes:
        with self._store.transaction() as transaction:
            binding = transaction.head(user).binding
        safe = self._always or binding.latch or binding.has_device_secret
        return password if safe else _stamp(user)

    def _keep(self, user: str, word: bytes, key: Key) -> None:
        name, other = (STAMP, SECRET) if _is_stamp(word) else (SECRET, STAMP)
        self._vault.seal(user, name, word, key=key, replace=True)
        if other in self._vault.names(user):
            self._vault.delete(user, other, key=key)
        self._write(user, self._address(user, key))

    def _enrolment(self, user: str) -> bytes:
        with self._store.transaction() as transaction:
            return transaction.head(user).binding.enrolment

    def _address(self, user: str, key: Key) -> bytes:
        return self._enrolment(user) + bytes(_private(key).public_key)

    def _path(self, user: str) -> Path:
        return self._store.folder / f"letterbox-{sha256(user.encode()).hex()[:32]}"

    def _read(self, user: str) -> bytes:
        with suppress(OSError), self._path(user).open("rb") as file:
            return file.read(2 * PASSWORD_BYTES)
        return b""

    def _write(self, user: str, content: bytes) -> None:
        with _optional(user), replacing(self._path(user), 0o600) as file:
            file.write(content)


def _stamp(user: str) -> bytes:
    """The mark alone, which never logs in, if the account is locked or has no local hash."""
    stored = stored_hash(user)
    return _STAMP_MARK + (sha256(stored) if stored else b"")


def _is_stamp(word: bytes) -> bool:
    return word.startswith(_STAMP_MARK)


def _private(key: Key) -> PrivateKey:
    return PrivateKey(key.derive("daemon letterbox", PrivateKey.SIZE))


@contextmanager
def _optional(user: str) -> Iterator[None]:
    """A full disk must not fail the login that is under way."""
    try:
        yield
    except (OSError, StoreError) as error:
        log.warning("cannot keep the password of %r up to date: %s", user, error)
