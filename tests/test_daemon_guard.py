"""The daemon's guard, and when it seals the login password."""

import argparse
import shutil

import pytest

import guards
from glancekey import Store
from glancekey.cli import daemon
from glancekey.daemon.protocol import Status, Verb
from glancekey.guard import tpm
from login_rig import PASSWORD, PIN, Rig, sitting

UNGUARDED = "--guard", "none", "--timeout", "60"


@pytest.fixture
def rig(shared):
    with Rig() as rig:
        rig.set_password("ada", PASSWORD)
        yield rig


def secrets(rig):
    return Store(rig.store).enrolment("ada").secrets


@pytest.mark.pam
def test_with_no_guard_the_password_is_not_sealed_and_still_ends_face_logins(rig, shared):
    rig.start(*UNGUARDED)
    rig.show(sitting(shared)[:5])
    assert b"the keyring will prompt" in rig.ask(Verb.ENROLL, "ada", PIN, PASSWORD).text
    assert "the keyring will prompt" in rig.log.read_text()
    rig.show(sitting(shared)[5:])
    login = rig.login("ada", PIN)
    assert (login.accepted, login.token, login.asked_password) == (True, None, False)
    for changed in (None, "second horse"):
        rig.set_password("ada", changed)
        assert rig.ask(Verb.LOGIN, "ada", PIN).status is Status.STALE
    assert rig.login("ada", "second horse").accepted
    login = rig.login("ada", PIN)
    assert (login.accepted, login.token, secrets(rig)) == (True, None, ("login-stamp",))


@pytest.mark.pam
def test_a_password_sealed_earlier_lasts_until_it_changes(rig, shared):
    rig.start("--timeout", "60")
    rig.enrol("ada", sitting(shared))
    rig.start(*UNGUARDED)
    assert rig.login("ada", PASSWORD).accepted and rig.login("ada", PIN).token == PASSWORD
    rig.set_password("ada", "second horse")
    assert rig.login("ada", "second horse").accepted
    assert (rig.ask(Verb.LOGIN, "ada", PIN).text, secrets(rig)) == (b"", ("login-stamp",))


@pytest.mark.pam
def test_a_tpm_guards_the_password(rig, shared, tmp_path):
    with guards.SoftwareTpm(tmp_path / "tpm") as chip:
        rig.start(*chip.options, "--timeout", "60")
        rig.enrol("ada", sitting(shared))
        assert (rig.login("ada", PIN).token, chip.latches()) == (PASSWORD, 1)
        assert Store(shutil.copytree(rig.store, tmp_path / "copy")).enrolment("ada").guard == "tpm"
        chip.wipe()
        login = rig.login("ada", PIN, PASSWORD)
        assert login.fell_through and "glancekey login revoke" in login.output
        rig.enrol("ada", sitting(shared))
        assert rig.ask(Verb.REVOKE, "ada").status is Status.OK and chip.latches() == 0


def test_the_machines_tpm_is_used_if_it_is_there_and_works(tmp_path, monkeypatch, caplog):
    args = argparse.Namespace(guard=None, guard_token=None, guard_ca=None)
    monkeypatch.setattr(tpm, "DEVICE", tmp_path / "tpmrm0")
    assert daemon._machines_tpm(args) is None and not caplog.text
    tpm.DEVICE.mkdir()
    assert daemon._machines_tpm(args) is None and "not using the TPM" in caplog.text
    with guards.SoftwareTpm(tmp_path / "tpm") as chip:
        real = tpm.Tpm.__init__
        monkeypatch.setattr(tpm.Tpm, "__init__", lambda self, *_, **__: real(self, chip.tcti))
        assert daemon._machines_tpm(args).identify() == chip.guard().identify()
