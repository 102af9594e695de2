"""A connection to a TPM, with sessions that someone on its bus can neither read nor replay."""

import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from typing import Any

from tpm2_pytss import ESAPI, TSS2_Exception
from tpm2_pytss.constants import (
    ESYS_TR,
    TPM2_ALG,
    TPM2_CAP,
    TPM2_HC,
    TPM2_PT_HR,
    TPM2_RC,
    TPM2_SE,
    TPMA_OBJECT,
    TPMA_SESSION,
)
from tpm2_pytss.types import TPM2B_PUBLIC, TPM2B_SENSITIVE_CREATE, TPMT_SYM_DEF

from glancekey.basics.files import sha256
from glancekey.errors import GuardUnavailable
from glancekey.guard import interface

_TURN_SECONDS = 10
_SESSIONS = 2  # at once, beside one object
_SALT_KEY = TPM2B_PUBLIC.parse(
    "ecc256:null:aes128cfb",
    objectAttributes=TPMA_OBJECT.DEFAULT_TPM2_TOOLS_CREATEPRIMARY_ATTRS | TPMA_OBJECT.NODA,
)
_CIPHER = TPMT_SYM_DEF.parse("aes128cfb")
_CAUSES = {
    TPM2_RC.NV_SPACE: "it has no room for another enrolment",
    TPM2_RC.BAD_AUTH: "its owner or endorsement hierarchy has a password",
    TPM2_RC.HIERARCHY: "its owner or endorsement hierarchy is switched off",
}


class Link:
    """All that it loads into the TPM is flushed when `cleanup` closes."""

    def __init__(self, tpm: Any, cleanup: ExitStack, salt_key: Any) -> None:
        self.tpm = tpm
        self._cleanup = cleanup
        self._salt_key = self.own(salt_key)
        self.identity = bytes(tpm.tr_get_name(salt_key))[2:]

    def own(self, handle: Any) -> Any:
        self._cleanup.callback(self._flush, handle)
        return handle

    @cached_property
    def _salted(self) -> Any:
        session = self._start(TPM2_SE.HMAC, self._salt_key)
        self._flush(self._salt_key)  # a TPM may have room for few objects
        self._salt_key = None
        return session

    def session(self, encrypt: int = 0) -> Any:
        """The salted session. `encrypt` hides the next command's first parameter (DECRYPT) or that
        of its response (ENCRYPT)."""
        self.tpm.trsess_set_attributes(self._salted, TPMA_SESSION.CONTINUESESSION | encrypt)
        return self._salted

    def policy(self) -> Any:
        return self._start(TPM2_SE.POLICY, ESYS_TR.NONE)

    def _start(self, kind: int, salt_key: Any) -> Any:
        start = self.tpm.start_auth_session
        return self.own(start(salt_key, ESYS_TR.NONE, kind, _CIPHER, TPM2_ALG.SHA256))

    def _flush(self, handle: Any) -> None:
        with suppress(TSS2_Exception):  # it may be gone already, or the TPM may be
            self.tpm.flush_context(handle)


class Port:
    """Makes links to one TPM."""

    def __init__(self, tcti: str, owner_password: bytes) -> None:
        self._tcti, self._owner_password = tcti, owner_password
        self._managed = "tpmrm" in tcti or "tabrmd" in tcti
        self._saved_key: Any = None

    @contextmanager
    def link(self, expected: bytes | None = None) -> Iterator[Link]:
        try:
            with self._turn(), ESAPI(self._tcti) as tpm, ExitStack() as cleanup:
                if not self._managed:
                    _make_room(tpm)
                tpm.tr_set_auth(ESYS_TR.OWNER, self._owner_password)
                link = Link(tpm, cleanup, self._salt_key(tpm))
                if expected not in (None, link.identity):  # before a PIN is sent to it
                    raise interface.another("this TPM")
                yield link
        except TSS2_Exception as error:
            cause = _CAUSES.get(error.error, error)
            raise GuardUnavailable(f"cannot use the TPM at {self._tcti}: {cause}") from None

    def _salt_key(self, tpm: Any) -> Any:
        """From the endorsement seed, so a cleared TPM can be told from another one. A chip takes
        long to derive it, and loads it again quickly until it restarts."""
        if self._saved_key is not None:
            with suppress(TSS2_Exception):
                return tpm.context_load(self._saved_key)
        key, *_ = tpm.create_primary(TPM2B_SENSITIVE_CREATE(), _SALT_KEY, ESYS_TR.ENDORSEMENT)
        self._saved_key = tpm.context_save(key)
        return key

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """With no resource manager, processes take turns by holding an abstract socket's name."""
        if self._managed:
            yield
            return
        name = b"\0glancekey-tpm-" + sha256(self._tcti.encode()).hex().encode()
        deadline = time.monotonic() + _TURN_SECONDS
        with socket.socket(socket.AF_UNIX) as holder:
            while not holder.getsockname():
                if time.monotonic() > deadline:
                    raise GuardUnavailable(f"the TPM at {self._tcti} is busy")
                try:
                    holder.bind(name)
                except OSError:
                    time.sleep(0.002)
            yield


def _make_room(tpm: Any) -> None:
    """With no resource manager, what killed processes had loaded stays until the TPM is full."""
    first, last = TPM2_PT_HR.LOADED_AVAIL, TPM2_PT_HR.TRANSIENT_AVAIL
    _, found = tpm.get_capability(TPM2_CAP.TPM_PROPERTIES, first, last - first + 1)
    free = {entry.property: entry.value for entry in found.data.tpmProperties}
    for start, full in (
        (TPM2_HC.LOADED_SESSION_FIRST, free[first] < _SESSIONS),
        (TPM2_HC.TRANSIENT_FIRST, free[last] < 1),
    ):
        if full:
            _, found = tpm.get_capability(TPM2_CAP.HANDLES, start, 64)
            for handle in found.data.handles:
                tpm.flush_context(tpm.tr_from_tpmpublic(handle))
