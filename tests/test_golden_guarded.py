"""A guarded store, with its guards. See golden/v2/README.md before changing anything here."""

import shutil
from pathlib import Path

import pytest

import guards
import spec_reader as spec
from glancekey import Enroller, GuardUnavailable, Store, Verifier
from test_golden import DEVICE_SECRET, EXPECTED, GOLDEN, images, is_key_of, secrets

GUARDED = GOLDEN.with_name("v2")


@pytest.fixture
def guarded(tmp_path):
    """A folder with the guarded store, its server's database and its TPM's state."""
    return Path(shutil.copytree(GUARDED, tmp_path / "v2", copy_function=shutil.copyfile))


def test_a_store_guarded_by_a_server(iris, guarded):
    store = Store(guarded)
    with pytest.raises(GuardUnavailable):
        Verifier(iris, store, device_secret=DEVICE_SECRET).verify("ada", [], pin=EXPECTED["pin"])
    assert is_key_of("ada", Verifier(iris, store).recover("ada", EXPECTED["recovery_code"]))
    with guards.GuardServer(guarded) as rig:
        assert (store.pending(), rig.latches()) == (["gone"], 2)
        guard = rig.guard((GUARDED / "token").read_text())
        verifier = Verifier(iris, store, device_secret=DEVICE_SECRET, guard=guard)
        key = verifier.verify("ada", images("ada-left"), pin=EXPECTED["pin"])
        assert (store.pending(), rig.latches()) == ([], 1)
    assert is_key_of("ada", key) and secrets(store, key) == EXPECTED["secrets"]


def test_a_store_guarded_by_a_tpm(iris, guarded):
    store = Store(guarded)
    with guards.SoftwareTpm(guarded) as rig:
        verifier = Verifier(iris, store, guard=rig.guard())
        assert is_key_of("bob", verifier.verify("bob", images("bob"), pin=EXPECTED["pin"]))
        with rig.raw() as tpm, store.transaction() as transaction:
            names = [bytes(tpm.tr_get_name(tpm.tr_from_tpmpublic(n))) for n in rig.indices()]
            head = spec.read_head(transaction.blob("records", 1 << 20, user="bob"), "bob")
    assert tuple(names) == spec.tpm_names(head)


def test_a_guard_is_added_to_a_version_1_store(iris, tmp_path):
    shutil.copy(GOLDEN / "glancekey.db", tmp_path)
    store = Store(tmp_path)
    before = store.enrolment("zoë")
    key = Verifier(iris, store).verify("bob", images("bob"))
    with guards.SoftwareTpm(tmp_path / "tpm") as rig:
        guard = rig.guard()
        Enroller(iris, store).change_guard("bob", images("bob") * 2, key=key, pin=None, to=guard)
        store = Store(store.folder)
        assert is_key_of("bob", Verifier(iris, store, guard=guard).verify("bob", images("bob")))
    key = Verifier(iris, store).recover("ada", EXPECTED["recovery_code"])
    assert secrets(store, key) == EXPECTED["secrets"] and store.enrolment("zoë") == before
