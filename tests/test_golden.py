"""A store written by release 0.1.0. See golden/README.md before changing anything here."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import spec_reader as spec
from glancekey import Enroller, NoMatch, Store, Vault, Verifier
from glancekey.pipeline.images import decode

GOLDEN = Path(__file__).parent / "golden" / "v1"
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
