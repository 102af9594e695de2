"""A guard in this machine's TPM 2.0."""

import os
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING

from glancekey.errors import BadInput
from glancekey.formats.record import GuardKind, Latch
from glancekey.guard import interface
from glancekey.guard.interface import Answer, Note, Prover, Question

if TYPE_CHECKING:
    from glancekey.guard.tpm_link import Link

DEVICE = Path("/dev/tpmrm0")


class Tpm:
    """`tcti` says how to reach the TPM, as in "swtpm:host=127.0.0.1,port=2321". The default is
    the kernel's resource manager. `owner_password` is needed to enrol and revoke, if one is set."""

    kind = GuardKind.TPM

    def __init__(self, tcti: str | None = None, *, owner_password: bytes = b"") -> None:
        if tcti is not None and not (isinstance(tcti, str) and tcti and tcti.isprintable()):
            raise BadInput("a TCTI is text, such as device:/dev/tpmrm0")
        if not isinstance(owner_password, bytes) or len(owner_password) > 64:
            raise BadInput("a TPM's owner password is at most 64 bytes")
        os.environ.setdefault("TSS2_LOG", "all+none")  # or each wrong PIN would be logged as such
        try:
            from glancekey.guard import tpm_latches, tpm_link
        except ImportError as error:
            raise interface.lacks("tpm", error) from None
        self._latches = tpm_latches
        self._tcti = tcti or f"device:{DEVICE}"
        self._port = tpm_link.Port(self._tcti, owner_password)

    def __repr__(self) -> str:
        return f"<Tpm {self._tcti}>"

    def identify(self) -> bytes:
        with self._port.link() as link:
            return link.identity

    def create(self, user: str, question: bytes, key: Prover, note: Note) -> tuple[Latch, Answer]:
        with self._port.link() as link:
            latch, value = self._latches.create(link, question, note)
        return latch, Answer(value)

    def answer(self, latch: Latch, question: Question) -> Answer:
        with self._link(latch) as link:
            value = self._latches.read(link, latch.id, question)
        # After a wrong PIN the search still runs, and fails as it would for a wrong face.
        return Answer(value or os.urandom(32))

    def holds(self, latch: Latch) -> bool:
        with self._link(latch) as link:
            return self._latches.holds(link, latch.id)

    def destroy(self, latch: Latch) -> None:
        with self._link(latch) as link:
            self._latches.destroy(link, latch.id)

    def _link(self, latch: Latch) -> "AbstractContextManager[Link]":
        return self._port.link(expected=latch.guard)
