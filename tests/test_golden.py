"""Stores written by releases. See golden/README.md before changing anything here."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import guards
import spec_reader as spec
from glancekey import Enroller, GuardUnavailable, NoMatch, Store, Vault, Verifier
from glancekey.pipeline.images import decode

GOLDEN = Path(__file__).parent / "golden" / "v1"
GUARDED = GOLDEN.with_name("v2")
EXPECTED = json.loads((GOLDEN / "expected.json").read_text())
DEVICE_SECRET = bytes.fromhex(EXPECTED["device_secret"])


@pytest.fixture
def store(tmp_path):
    shutil.copy(GOLDEN / "glancekey.db", tmp_path)
    return Store(tmp_path)


def images(name):
    return sorted(GOLDEN.glob(f"{name}-?.jpg"))


def is_key_of(user, key):
    return key.derive("disk", 32).hex() == EXPECTED["disk_keys"][user]


def secrets(store, key):
    vault = Vault(store)
    return {name: vault.unseal("ada", name, key=key).hex() for name in vault.names("ada")}


@pytest.mark.parametrize("look", ["ada-left", "ada-right"])
def test_each_look_opens_with_pin_and_device_secret(iris, store, look):
    verifier = Verifier(iris, store, device_secret=DEVICE_SECRET)
    key = verifier.verify("ada", images(look), pin=EXPECTED["pin"])
    assert is_key_of("ada", key) and secrets(store, key) == EXPECTED["secrets"]


def test_biometric_only(iris, store):
    assert is_key_of("bob", Verifier(iris, store).verify("bob", images("bob")))
    with pytest.raises(NoMatch):
        Verifier(iris, store).verify("bob", images("ada-left"))


def test_a_face(face, store):
    assert is_key_of("zoë", Verifier(face, store).verify("zoë", [GOLDEN / "drawn-face.png"]))


def test_recovery_and_rotation_to_todays_bundle(iris, store):
    key = Verifier(iris, store).recover("ada", EXPECTED["recovery_code"])
    assert is_key_of("ada", key)
    enroller = Enroller(iris, store, device_secret=DEVICE_SECRET)
    new = enroller.rotate("ada", images("ada-left") * 2, key=key, pin=None)
    assert secrets(store, new) == EXPECTED["secrets"]
    enroller.enroll("gone", images("bob") * 2, pin=None)
    instances = {entry.user: entry.instance for entry in store.users()}
    assert instances == {"ada": 2, "bob": 0, "gone": 1, "zoë": 0}


def test_the_specification_opens_it(store):
    with store.transaction() as transaction:
        ada, bob = (transaction.blob("records", 1 << 20, user=user) for user in ("ada", "bob"))
        sealed = transaction.blob("secrets", 100, user="ada", name="disk")
        scheme = transaction.blob("schemes", 1 << 20, id=spec.read_head(bob, "bob").scheme)
    key = spec.recover(ada, "ada", EXPECTED["recovery_code"])
    assert spec.unseal(key, "ada", "disk", sealed).hex() == EXPECTED["secrets"]["disk"]
    key = spec.open_record(
        bob, "bob", spec.read_scheme(scheme), EXPECTED["readings"]["bob enrolled"]
    )
    assert spec.derive(key, "disk", 32).hex() == EXPECTED["disk_keys"]["bob"]


@pytest.mark.parametrize(
    ("modality", "user", "image"), [("iris", "bob", "bob-1.jpg"), ("face", "zoë", "drawn-face.png")]
)
def test_preprocessing_has_not_drifted(request, store, modality, user, image):
    """The lockers would absorb a small change, and real users would pay for it in accept rate."""
    bundle = request.getfixturevalue(modality)
    with store.transaction() as transaction:
        reader = bundle.reader(transaction.scheme(transaction.head(user)))
    reading = reader.read([bundle.modality.crop(decode(GOLDEN / image))])
    assert reading @ EXPECTED["readings"][image] > 0.997


def test_face_alignment_has_not_drifted(face):
    crop = face.modality.crop(decode(GOLDEN / "drawn-face.png")).pixels
    assert np.abs(crop.astype(int) - decode(GOLDEN / "drawn-face-crop.png")).mean() < 0.5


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


def test_a_guard_is_added_to_a_version_1_store(iris, store, tmp_path):
    before = store.enrolment("zoë")
    key = Verifier(iris, store).verify("bob", images("bob"))
    with guards.SoftwareTpm(tmp_path / "tpm") as rig:
        guard = rig.guard()
        Enroller(iris, store).change_guard("bob", images("bob") * 2, key=key, pin=None, to=guard)
        store = Store(store.folder)
        assert is_key_of("bob", Verifier(iris, store, guard=guard).verify("bob", images("bob")))
    key = Verifier(iris, store).recover("ada", EXPECTED["recovery_code"])
    assert secrets(store, key) == EXPECTED["secrets"] and store.enrolment("zoë") == before
