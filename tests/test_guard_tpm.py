"""The TPM guard, on swtpm: what the TPM's owner can do to it, and what it does to others."""

import multiprocessing
import os
import socket
import struct
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

import guards
import stand_in
from glancekey import GuardLocked, GuardUnavailable, Key
from glancekey.guard import Tpm

pytest.importorskip("tpm2_pytss", reason="no tpm2-pytss; run `make tools`")
from tpm2_pytss import TSS2_Exception
from tpm2_pytss.constants import ESYS_TR, TPM2_CAP, TPM2_PT, TPM2_RC
from tpm2_pytss.types import TPM2B_NV_PUBLIC

from glancekey.guard import tpm_latches

KEY, RIGHT, WRONG = Key(bytes(16), bytes(32)), b"r" * 32, b"w" * 32


@pytest.fixture
def rig(tmp_path):
    with guards.SoftwareTpm(tmp_path / "tpm") as running:
        yield running


def create(guard):
    return guard.create("ada", RIGHT, KEY, lambda _: None)


def test_wrong_pins_lock_one_latch_and_nobody_else(rig):
    guard = rig.guard()
    (latch, answer), (bystander, theirs) = create(guard), create(guard)
    wrong = {guard.answer(latch, lambda: WRONG).value for _ in range(tpm_latches.WRONG_PINS)}
    assert len(wrong) == tpm_latches.WRONG_PINS and answer.value not in wrong
    with pytest.raises(GuardLocked):
        guard.answer(latch, lambda: RIGHT)
    assert guard.answer(bystander, lambda: RIGHT).value == theirs.value
    with rig.raw() as tpm:
        _, found = tpm.get_capability(TPM2_CAP.TPM_PROPERTIES, TPM2_PT.LOCKOUT_COUNTER, 2)
    counter, limit = (entry.value for entry in found.data.tpmProperties)
    assert counter == 0 < limit < tpm_latches.WRONG_PINS


def test_the_owner_can_neither_read_the_answer_nor_reset_the_count(rig):
    create(rig.guard())
    with rig.raw() as tpm:
        pin, kept = map(tpm.tr_from_tpmpublic, rig.indices())
        for refused in (
            lambda: tpm.nv_read(kept, 32, auth_handle=ESYS_TR.OWNER),
            lambda: tpm.nv_read(kept, 32, auth_handle=kept),
            lambda: tpm.nv_write(pin, bytes(4) + b"\xff" * 4, auth_handle=ESYS_TR.OWNER),
            lambda: tpm.nv_write(pin, bytes(4) + b"\xff" * 4, auth_handle=pin),
        ):
            with pytest.raises(TSS2_Exception) as refusal:
                refused()
            assert refusal.value.error in (TPM2_RC.NV_AUTHORIZATION, TPM2_RC.AUTH_UNAVAILABLE)


def test_the_owner_cannot_put_in_a_pin_index_of_their_own(rig):
    guard = rig.guard()
    latch, _ = create(guard)
    public, _ = tpm_latches._indices(latch.id)
    with guard._link(latch) as link:
        tpm = link.tpm
        old, kept = map(tpm.tr_from_tpmpublic, rig.indices())
        tpm.nv_undefine_space(old)
        pin = tpm.nv_define_space(WRONG, TPM2B_NV_PUBLIC(public))
        policy, _ = tpm_latches._one_write(link)
        with pytest.raises(TSS2_Exception) as refusal:
            tpm.nv_write(pin, struct.pack(">II", 0, 9), auth_handle=pin, session1=policy)
        assert refusal.value.error == TPM2_RC.POLICY_FAIL
        with pytest.raises(GuardLocked):  # unwritten, it accepts no PIN at all
            tpm_latches._read(link, policy, pin, kept, WRONG)


def test_it_destroys_no_index_that_only_shares_a_number(rig):
    guard = rig.guard()
    latch, answer = create(guard)
    namesake = latch._replace(id=latch.id[:4] + bytes(28))
    guard.destroy(namesake)
    assert not guard.holds(namesake) and guard.answer(latch, lambda: RIGHT).value == answer.value


def test_the_bus_shows_neither_question_nor_answer(rig):
    seen, port = [], guards.free_port()

    def relay(listener, target):
        with suppress(OSError):
            while True:
                client, _ = listener.accept()
                with client, socket.create_connection(("127.0.0.1", target)) as tpm:
                    if command := client.recv(4096):
                        tpm.sendall(command)
                        client.sendall(response := tpm.recv(4096))
                        seen.append(command + response)

    listeners = [socket.create_server(("127.0.0.1", port + n)) for n in (0, 1)]
    for n, listener in enumerate(listeners):
        threading.Thread(target=relay, args=(listener, rig.port + n), daemon=True).start()
    guard = Tpm(f"swtpm:host=127.0.0.1,port={port}")
    latch, answer = create(guard)
    assert guard.answer(latch, lambda: RIGHT).value == answer.value
    for listener in listeners:
        listener.shutdown(socket.SHUT_RDWR)
        listener.close()
    traffic = b"".join(seen)
    assert latch.id in traffic and RIGHT not in traffic and answer.value not in traffic


def test_a_full_tpm_says_so_and_keeps_nothing_of_the_attempt(rig, tmp_path):
    from tpm2_pytss.constants import TPMA_NV

    with rig.raw() as tpm:
        number, attributes = 0x01000000, TPMA_NV.OWNERREAD | TPMA_NV.OWNERWRITE
        for size in (2048, 8):
            with suppress(TSS2_Exception):
                while True:
                    area = tpm_latches._public(number := number + 1, attributes, b"", size)
                    tpm.nv_define_space(b"", TPM2B_NV_PUBLIC(area))
        tpm.nv_undefine_space(tpm.tr_from_tpmpublic(0x01000001))
    site, others = stand_in.Site(tmp_path, stand_in.Bundle(), guard=rig.guard()), rig.latches()
    with pytest.raises(GuardUnavailable, match="no room"):
        for number in range(20):
            site.enrol(f"user {number}")
    assert 0 < number == rig.latches() - others and site.verify("user 0")


def test_an_owner_password_is_needed_to_enrol_but_not_to_log_in(rig):
    with rig.raw() as tpm:
        tpm.hierarchy_change_auth(ESYS_TR.OWNER, b"owner")
    with pytest.raises(GuardUnavailable, match="has a password"):
        create(rig.guard())
    latch, answer = create(Tpm(rig.tcti, owner_password=b"owner"))
    assert rig.guard().answer(latch, lambda: RIGHT).value == answer.value


def test_it_outlasts_killed_processes_and_threads_take_turns(rig):
    guard = rig.guard()
    latch, answer = create(guard)

    def die_with_handles_loaded():
        with guard._link(latch) as link:
            link.session(), link.policy()
            tpm_latches._one_write(link)
            os._exit(0)

    def die_with_a_key_loaded():
        with guard._link(latch):
            os._exit(0)

    for target in [die_with_handles_loaded] + [die_with_a_key_loaded] * 4:
        child = multiprocessing.get_context("fork").Process(target=target)
        child.start(), child.join()
        assert child.exitcode == 0
    with ThreadPoolExecutor(4) as pool:
        values = set(pool.map(lambda _: rig.guard().answer(latch, lambda: RIGHT).value, range(8)))
    assert values == {answer.value}
