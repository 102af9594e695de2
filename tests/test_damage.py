"""Damage gives an error that names its cause, and never a wrong key."""

import json
import shutil
from dataclasses import replace

import pytest

import damage
from glancekey import BadBundle, Bundle, DamagedRecord, Enroller, NoMatch, Verifier, eyes
from glancekey.formats.manifest import Manifest
from glancekey.formats.record import Record


@pytest.fixture
def victim(tmp_path):
    return damage.Victim(tmp_path)


def test_every_flipped_byte_and_every_cut_is_noticed(victim):
    for place in range(len(victim.record)):
        for data in (damage.flipped(victim.record, place), victim.record[:place]):
            with pytest.raises(DamagedRecord):
                Record.parse(data)


def test_every_byte_of_the_head_is_covered_by_more_than_the_checksum(victim):
    assert victim.rechecked(victim.record) == victim.record
    for place in range(victim.head_bytes + 64):
        forged = victim.rechecked(damage.flipped(victim.record, place))
        if forged != victim.record:
            damage.overwrite(victim.site, "ada", forged)
            with pytest.raises((DamagedRecord, NoMatch)):
                victim.verify()


def test_random_damage_to_a_record(victim):
    outcomes = damage.damaged_records(victim, 400)
    assert outcomes["as damaged", "DamagedRecord"] == 200
    assert outcomes["recomputed", "NoMatch"] and outcomes["recomputed", "DamagedRecord"]
    assert victim.verify() == victim.key


def test_random_damage_to_the_database(victim):
    assert damage.damaged_files(victim, 150)["DamagedRecord"] > 50


def test_a_swapped_record_is_named(victim):
    damage.overwrite(victim.site, "ada", victim.other)
    with pytest.raises(DamagedRecord, match="another user"):
        victim.verify()
    assert [entry.damaged for entry in victim.site.store.users()] == [True, False]
    victim.site.store.revoke("ada", discard_secrets=True)
    assert victim.site.enrol("ada") == victim.verify()


@pytest.mark.parametrize("value", ["text", 7, 0.5, b""])
def test_a_record_of_another_type(victim, value):
    damage.overwrite(victim.site, "ada", value)
    with pytest.raises(DamagedRecord):
        victim.verify()


@pytest.fixture
def copy(iris, tmp_path):
    return shutil.copytree(iris.folder, tmp_path / "bundle")


def use(folder):
    Bundle.load(folder, device="onnx-cpu").embed(eyes.generate(0, 0))


@pytest.mark.parametrize("part", ["model", "scheme"])
def test_a_changed_or_missing_bundle_file_is_named(iris, copy, part):
    backbone = iris.manifest.backbones[0]
    path = copy / (backbone.extractor.model if part == "model" else backbone.schemes["default"])
    path.write_bytes(damage.flipped(path.read_bytes(), 200))
    with pytest.raises(BadBundle, match=f"{path.name} has changed"):
        use(copy)
    path.unlink()
    with pytest.raises(BadBundle, match=f"{path.name} is missing"):
        use(copy)


def test_a_model_swapped_and_pinned_again_is_named(iris, copy):
    path = copy / iris.manifest.backbones[0].extractor.model
    path.write_bytes(path.read_bytes() + b"\0")
    iris.manifest.write(copy)
    with pytest.raises(BadBundle, match=f"{path.name} or its preprocessing has changed"):
        use(copy)


def test_a_record_names_the_model_that_it_needs(iris, store):
    images = [eyes.generate(0, capture) for capture in range(3)]
    older = Bundle.load("iris", device="onnx-cpu")
    reader, scheme = iris.reader(iris.schemes[0]), replace(iris.schemes[0], extractor="older")
    older.schemes, older.reader = (scheme,), lambda _: reader
    Enroller(older, store).enroll("ada", images, pin=None)
    with pytest.raises(BadBundle, match="needs the model older"):
        Verifier(iris, store).verify("ada", images)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"format": 2', '"format": 3'),
        ('"format": 2', '"format": true'),
        ('"format": 2', '"format": 2, "format": 2'),
        ('"format": 2', '"format": 2, "run": "this"'),
        ('"name": "iris"', '"name": "\\u001b[2J"'),
        ('"name": "iris"', '"name": "\\ud800"'),
        ('"default": "', '"default": "../'),
        ('"figures": {', '"figures": {"other": 3, '),
        ('"height": 32', '"height": 1000000'),
        ('"height": 32', '"height": 64'),
        ('"backbones": [', '"backbones": ' + "[" * 100_000),
    ],
    ids=lambda text: text[:30],
)
def test_a_malformed_manifest(iris, old, new):
    text = json.dumps(json.loads((iris.folder / "manifest.json").read_text()))
    assert old in text and Manifest.parse(text.encode()) == iris.manifest
    with pytest.raises(BadBundle):
        Manifest.parse(text.replace(old, new).encode())
