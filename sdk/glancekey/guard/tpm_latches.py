"""A latch in a TPM: two NV indices.

The first is a PIN index, which counts its own failures and leaves the TPM's global lockout alone.
The second holds the answer, for whoever has just passed the first.

The TPM's owner can delete the PIN index and define it again with a PIN of their own. But its name,
which the answer's policy holds, says that it has been written, and the only object that could
authorise a write is gone.
"""

import math
import os
import struct
from typing import Any

from tpm2_pytss import TSS2_Exception
from tpm2_pytss.constants import (
    ESYS_TR,
    TPM2_ALG,
    TPM2_CC,
    TPM2_NT,
    TPM2_RC,
    TPMA_NV,
    TPMA_OBJECT,
    TPMA_SESSION,
)
from tpm2_pytss.types import (
    TPM2B_NV_PUBLIC,
    TPM2B_PUBLIC,
    TPM2B_SENSITIVE_CREATE,
    TPMS_NV_PUBLIC,
    TPMS_SENSITIVE_CREATE,
)

from glancekey.basics.files import sha256
from glancekey.errors import GuardLocked, GuardUnavailable
from glancekey.formats.record import GuardKind, Latch
from glancekey.guard import interface
from glancekey.guard.interface import Note, Question
from glancekey.guard.tpm_link import Link

WRONG_PINS = 32  # in a row
_FIRST_INDEX, _PAIRS = 0x01800000, 1 << 21  # the range that the TCG leaves to the owner
_PIN = TPMA_NV.POLICYWRITE | TPMA_NV.AUTHREAD | TPMA_NV.NO_DA | TPM2_NT.PIN_FAIL << 4
_ANSWER = TPMA_NV.AUTHWRITE | TPMA_NV.POLICYREAD | TPMA_NV.NO_DA
_WRITER = TPMA_OBJECT.FIXEDTPM | TPMA_OBJECT.FIXEDPARENT | TPMA_OBJECT.USERWITHAUTH


def create(link: Link, question: bytes, note: Note) -> tuple[Latch, bytes]:
    tpm, answer = link.tpm, os.urandom(32)
    may_write, latch_id = _one_write(link)
    pin_index, answer_index = _indices(latch_id)
    note(latch := Latch(GuardKind.TPM, link.identity, latch_id))
    pin = _define(link, pin_index, question)
    tpm.nv_write(pin, struct.pack(">II", 0, WRONG_PINS), auth_handle=pin, session1=may_write)
    kept = _define(link, answer_index, os.urandom(32))
    tpm.nv_write(kept, answer, auth_handle=kept, session1=link.session(TPMA_SESSION.DECRYPT))
    tpm.policy_restart(may_write)
    if _read(link, may_write, pin, kept, question) != answer:
        raise GuardUnavailable("the TPM does not give back what it was given")
    return latch, answer


def read(link: Link, latch_id: bytes, question: Question) -> bytes | None:
    """The answer, or None for a wrong PIN."""
    pin, kept = (_find(link, index) for index in _indices(latch_id))
    if pin is None or kept is None:
        raise interface.forgot("the TPM", "the TPM was cleared")
    link.session()  # the slow step, while the PIN is still being stretched
    return _read(link, link.policy(), pin, kept, question())


def holds(link: Link, latch_id: bytes) -> bool:
    return all(_find(link, index) is not None for index in _indices(latch_id))


def destroy(link: Link, latch_id: bytes) -> None:
    for index in reversed(_indices(latch_id)):
        if (handle := _find(link, index, written=False)) is not None:
            link.tpm.nv_undefine_space(handle, session1=link.session())


def _one_write(link: Link) -> tuple[Any, bytes]:
    """A policy session that nobody can ever make again, and its digest: the latch's id."""
    password = os.urandom(32)
    writer, *_ = link.tpm.create_primary(
        TPM2B_SENSITIVE_CREATE(TPMS_SENSITIVE_CREATE(userAuth=password, data=os.urandom(32))),
        TPM2B_PUBLIC.parse("keyedhash", objectAttributes=_WRITER | TPMA_OBJECT.NODA),
        ESYS_TR.NULL,
        session1=link.session(TPMA_SESSION.DECRYPT),
    )
    link.own(writer)
    _prove(link, policy := link.policy(), writer, password)
    return policy, bytes(link.tpm.policy_get_digest(policy))


def _read(link: Link, policy: Any, pin: Any, kept: Any, question: bytes) -> bytes | None:
    try:
        _prove(link, policy, pin, question)
    except TSS2_Exception as error:
        if error.error == TPM2_RC.BAD_AUTH:
            return None
        if error.error == TPM2_RC.AUTH_UNAVAILABLE:
            raise GuardLocked(math.inf) from None
        raise
    hidden = link.session(TPMA_SESSION.ENCRYPT)
    return bytes(link.tpm.nv_read(kept, 32, auth_handle=kept, session1=policy, session2=hidden))


def _prove(link: Link, policy: Any, entity: Any, password: bytes) -> None:
    link.tpm.tr_set_auth(entity, password)
    link.tpm.policy_secret(entity, policy, b"", b"", b"", 0, session1=link.session())


def _define(link: Link, index: Any, password: bytes) -> Any:
    hidden = link.session(TPMA_SESSION.DECRYPT)
    return link.tpm.nv_define_space(password, TPM2B_NV_PUBLIC(index), session1=hidden)


def _indices(latch_id: bytes) -> tuple[Any, Any]:
    """The public areas of the PIN index and of the answer's, as they are defined."""
    number = _FIRST_INDEX + 2 * (int.from_bytes(latch_id[:4], "little") % _PAIRS)
    pin = _public(number, _PIN, latch_id, 8)
    policy = sha256(sha256(bytes(32), struct.pack(">I", TPM2_CC.PolicySecret), _name(pin)))
    return pin, _public(number + 1, _ANSWER, policy, 32)


def _public(number: int, attributes: int, policy: bytes, size: int) -> Any:
    return TPMS_NV_PUBLIC(
        nvIndex=number,
        nameAlg=TPM2_ALG.SHA256,
        attributes=attributes,
        authPolicy=policy,
        dataSize=size,
    )


def _name(index: Any, *, written: bool = True) -> bytes:
    attributes = index.attributes | (TPMA_NV.WRITTEN if written else 0)
    area = _public(index.nvIndex, attributes, bytes(index.authPolicy), index.dataSize).marshal()
    return struct.pack(">H", TPM2_ALG.SHA256) + sha256(area)


def _find(link: Link, index: Any, *, written: bool = True) -> Any:
    """A handle for the index, unless it is absent or its number is now someone else's."""
    try:
        handle = link.tpm.tr_from_tpmpublic(index.nvIndex)
    except TSS2_Exception as error:
        if error.error == TPM2_RC.HANDLE:
            return None
        raise
    names = {_name(index), _name(index, written=written)}
    return handle if bytes(link.tpm.tr_get_name(handle)) in names else None
