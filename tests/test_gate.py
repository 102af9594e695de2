"""Readings that say nothing: refused at enrolment, and useless against records already stored."""

import itertools
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import spoilt
from glancekey import BadBundle, BadCapture, Bundle, Enroller, NoMatch, Verifier, eyes
from glancekey.formats.gate import Gate
from glancekey.formats.manifest import ExtractorSpec
from glancekey.pipeline.images import decode
from glancekey_export.calibrate import shapes

OWNER, STRANGER = "Amelie_Mauresmo", "Carlos_Moya"
KINDS = ["blur 8, noise", "blur 8, JPEG 30", "smeared across", "upscaled 10x, smooth", "JPEG 3"]


@pytest.fixture
def faces(photos):
    def of(name, kind=None):
        pixels = [decode(path) for path in photos(name)[:5]]
        return [*map(spoilt.FITTED[kind], pixels)] if kind else pixels

    return of


class Ungated(Bundle):
    """Enrols whatever it is given, as the first release did."""

    def gate(self, extractor_id):
        return replace(super().gate(extractor_id), enrol_limit=2, verify_limit=2)


def like_the_first_scheme(bundle):
    """It had 66 bits, and the gate still has its whitening."""
    spec = bundle.manifest.backbones[0].extractor
    gate, shape = bundle.gate(spec.id), shapes.Shape(112, 16, 900)
    names = "face/1", spec, "default"
    return shapes.scheme(*names, gate.mean, gate.matrix, shape, lockers=17_600, agreement=0.25)


def without_gates(folder):
    manifest = json.loads((folder / "manifest.json").read_text())
    for backbone in manifest["backbones"]:
        name = backbone.pop("gate")
        del manifest["files"][name]
        (folder / name).unlink()
    (folder / "manifest.json").write_text(json.dumps(manifest | {"format": 1}))
    return folder


@pytest.mark.parametrize("kind", KINDS)
def test_a_spoilt_face_does_not_enrol(face, faces, store, kind):
    for images in faces(OWNER, kind), iter(faces(OWNER, kind)):
        with pytest.raises(BadCapture) as caught:
            Enroller(face, store).enroll("ada", images, pin=None)
        assert caught.value.reason in ("unclear", "hold still", "no face")
    assert store.users() == []


@pytest.mark.parametrize("method", ["rotate", "change_pin", "add_look"])
def test_no_relocking_takes_a_weak_reading(face, faces, store, method):
    enroller = Enroller(face, store)
    key = enroller.enroll("ada", faces(OWNER), pin=None)
    before = store.enrolment("ada")
    with pytest.raises(BadCapture, match=r"unclear.*it looks .*sharp, well-lit"):
        getattr(enroller, method)("ada", faces(OWNER, "blur 4, noise"), key=key, pin=None)
    assert store.enrolment("ada") == before


@pytest.mark.whole_budget
def test_a_weak_record_that_is_already_stored_no_longer_opens_for_a_stranger(face, faces, store):
    old, probe = Ungated.load("face"), faces(STRANGER, "blur 8, noise")
    old.schemes = (like_the_first_scheme(face),)
    key = Enroller(old, store).enroll("ada", faces(OWNER, "blur 8, noise"), pin=None)
    assert Verifier(old, store).verify("ada", probe) == key
    heard = []
    with pytest.raises(BadCapture) as caught:
        Verifier(face, store).verify("ada", probe, feedback=heard.append)
    assert caught.value.reason == "unclear" and "ok" not in heard


def test_a_bundle_of_format_1_borrows_the_built_in_gate(face, faces, store, tmp_path):
    old = Bundle.load(without_gates(shutil.copytree(face.folder, tmp_path / "old")))
    with pytest.raises(BadCapture, match="unclear"):
        Enroller(old, store).enroll("ada", faces(OWNER, "blur 4, noise"), pin=None)
    key = Enroller(old, store).enroll("ada", faces(OWNER), pin=None)
    assert Verifier(face, store).verify("ada", faces(OWNER)[:3]) == key


def test_one_with_an_unknown_extractor_gets_a_gate_from_generated_pictures(
    face, faces, store, tmp_path, monkeypatch
):
    monkeypatch.setattr("glancekey.pipeline.voids._GENERATED_EACH", 4)
    folder = shutil.copytree(face.folder, tmp_path / "old")
    backbone, scheme = (
        face.manifest.backbones[0],
        replace(like_the_first_scheme(face), extractor="their own"),
    )
    (folder / "own.scheme").write_bytes(scheme.encode())
    spec = ExtractorSpec(**vars(backbone.extractor) | {"id": "their own"})
    backbone = replace(backbone, extractor=spec, schemes={"default": "own.scheme"})
    replace(face.manifest, backbones=(backbone,)).write(folder)
    old = Bundle.load(without_gates(folder))
    old.extractor("their own")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    Enroller(old, store).enroll("ada", faces(OWNER), pin=None)
    for kind in "blur 8, noise", "JPEG 3":
        with pytest.raises(BadCapture, match=r"unclear|no face"):
            Enroller(old, store).enroll("bob", faces(STRANGER, kind), pin=None)
    (cached,) = (tmp_path / "cache").glob("*/gate-*")
    assert cached.read_bytes() == old.gate("their own").encode()


def test_a_stream_waits_for_the_exposure_to_settle(face, faces, store):
    good = faces(OWNER)
    dim = (spoilt.noise(good[n % 5] * 0.2, 7) for n in itertools.count())
    key = Enroller(face, store).enroll("ada", good, pin=None)
    stream = itertools.chain(itertools.islice(dim, 40), itertools.cycle(good))
    assert Verifier(face, store).verify("ada", stream, timeout=60) == key


def test_a_stream_is_read_until_its_timeout_however_many_frames_are_usable(iris, store):
    owner, other = ([eyes.generate(identity, n) for n in range(5)] for identity in (1, 2))
    key = Enroller(iris, store).enroll("ada", owner, pin=None)
    stream = itertools.chain(itertools.islice(itertools.cycle(other), 70), itertools.cycle(owner))
    assert Verifier(iris, store).verify("ada", stream, timeout=600) == key
    with pytest.raises(NoMatch):
        Verifier(iris, store).verify("ada", itertools.cycle(other), timeout=0.5)


def test_clear_faces_of_ordinary_people_are_usable(face, shared):
    from glancekey.pipeline.quality import emptiness

    reader, paths = face.reader(face.schemes[0]), (shared / "data/face-london").glob("*/*/*.jpg")
    crops = (face.modality.crop(decode(path)) for path in sorted(paths)[::4])
    scores = [emptiness(reader.gate, *reader.embedder([crop], quick=True)) for crop in crops]
    assert len(scores) > 50 and max(scores) < reader.gate.verify_limit
    assert np.median(scores) < reader.gate.enrol_limit - 0.1


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.integers(0, 120), st.integers(0, 255), st.integers(0, 3))
def test_a_damaged_gate_is_refused_or_means_what_it_says(place, value, cut):
    rows = np.eye(3, dtype=np.float32)
    data = bytearray(Gate(rows[0], rows, rows[:2], ("dim", "odd"), 9, 0.5, 0.25, 0.5).encode())
    data[place % len(data)] = value
    data = bytes(data[: len(data) - cut])
    try:
        assert Gate.parse(data).encode() == data
    except BadBundle as error:
        assert "the gate" in str(error)
