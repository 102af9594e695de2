"""Named secrets, sealed under a user's key."""

import os

from cryptography.exceptions import InvalidTag

from glancekey import limits
from glancekey.basics import text
from glancekey.errors import BadInput, DamagedRecord, UnknownSecret
from glancekey.keys import Key
from glancekey.store import Store, Transaction

_VERSION = b"\x01"
_NONCE_BYTES = 12
_LARGEST = 1 + _NONCE_BYTES + limits.SEALED_BYTES + 16


def write(transaction: Transaction, user: str, name: str, data: bytes, key: Key) -> None:
    nonce = os.urandom(_NONCE_BYTES)
    sealed = _VERSION + nonce + key.cipher(user, name).encrypt(nonce, data, _VERSION)
    transaction.db.execute("REPLACE INTO secrets VALUES (?, ?, ?)", (user, name, sealed))


def read(transaction: Transaction, user: str, name: str, key: Key) -> bytes:
    sealed = transaction.blob("secrets", _LARGEST + 1, user=user, name=name)
    if not sealed and name not in transaction.secret_names(user):
        raise unknown(user, name)
    start = 1 + _NONCE_BYTES
    try:
        return key.cipher(user, name).decrypt(sealed[1:start], sealed[start:], sealed[:1])
    except (InvalidTag, ValueError):
        raise DamagedRecord(
            f"the secret {name} of {user} is damaged; restore the store from a backup, or delete it"
        ) from None


def unknown(user: str, name: str) -> UnknownSecret:
    return UnknownSecret(f"{user} has no sealed secret called {name}")


def taken(user: str, name: str) -> BadInput:
    return BadInput(
        f"{user} already has a secret called {name}; pass replace=True (--replace) to overwrite it"
    )


def check_data(data: bytes) -> bytes:
    if not isinstance(data, bytes | bytearray) or len(data) > limits.SEALED_BYTES:
        raise BadInput(f"a secret is bytes, and at most {limits.SEALED_BYTES} of them")
    return bytes(data)


class Vault:
    """Secrets follow the user through `rotate`, which keys from `Key.derive` do not."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def seal(self, user: str, name: str, data: bytes, *, key: Key, replace: bool = False) -> None:
        user, name = text.name(user), text.name(name, "secret's name")
        data = check_data(data)
        with self._store.transaction(write=True) as transaction:
            transaction.require_key(user, key)
            if not replace and name in transaction.secret_names(user):
                raise taken(user, name)
            write(transaction, user, name, data, key)

    def unseal(self, user: str, name: str, *, key: Key) -> bytes:
        user, name = text.name(user), text.name(name, "secret's name")
        with self._store.transaction() as transaction:
            transaction.require_key(user, key)
            return read(transaction, user, name, key)

    def delete(self, user: str, name: str, *, key: Key) -> None:
        user, name = text.name(user), text.name(name, "secret's name")
        with self._store.transaction(write=True) as transaction:
            transaction.require_key(user, key)
            query = "DELETE FROM secrets WHERE user = ? AND name = ?"
            if not transaction.db.execute(query, (user, name)).rowcount:
                raise unknown(user, name)

    def names(self, user: str) -> list[str]:
        user = text.name(user)
        with self._store.transaction() as transaction:
            transaction.require_user(user)
            return transaction.secret_names(user)
