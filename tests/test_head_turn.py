"""Guided enrolment, what a screen hears, and HeadTurn. Heads are real; movement is simulated."""

import copy
import pickle
from itertools import chain, repeat

import cv2
import numpy as np
import pytest

import heads
import spoilt
from glancekey import BadCapture, BadInput, Enroller, NoMatch, NotLive, Store, Verifier, eyes
from glancekey.liveness import HeadTurn
from glancekey.pipeline.images import decode

BRISK = {"delay": 0, "slowness": 1}


@pytest.fixture(scope="module")
def people(shared):
    folders = sorted((shared / "data/face-pose/calibration").iterdir())
    return [heads.series(folder, 1) for folder in folders[:2]]


@pytest.fixture(scope="module")
def ada(face, people, tmp_path_factory):
    """Her store, her key and her stream, after a guided enrolment."""
    store, sitter = Store(tmp_path_factory.mktemp("store")), heads.person(people[0], frames=300)
    key = Enroller(face, store).enroll("ada", iter(sitter), pin=None, feedback=sitter.feedback)
    return store, key, sitter


@pytest.fixture
def log_in(face, ada):
    (ada[0].folder / "glancekey.db-failures").unlink()
    verifier = Verifier(face, ada[0], liveness=HeadTurn())

    def attempt(follower, stream=None):
        frames = iter(stream or follower)
        return verifier.verify("ada", frames, feedback=follower.feedback, timeout=600)

    return attempt


@pytest.fixture(params=[1, -1])
def either_order(request, monkeypatch):
    monkeypatch.setattr("glancekey.liveness.secrets.choice", lambda _: request.param)
    return request.param


def test_enrolment_asks_for_each_side_and_ends_when_it_has_them(ada):
    sitter = ada[2]
    assert list(dict.fromkeys(sitter.heard)) == ["turn left", "turn right", "look ahead", "ok"]
    assert sitter.frames < 45


def test_someone_who_cannot_turn_is_asked_and_then_enrolled(face, people, store, monkeypatch):
    monkeypatch.setattr("glancekey.pipeline.enrolment._PROMPTED_PATIENCE", 15)
    still = heads.person(people[0], reach=0, frames=300)
    Enroller(face, store).enroll("ada", iter(still), pin=None, feedback=still.feedback, timeout=600)
    assert still.heard.count("turn left") == 15 and still.frames == 16


def test_a_head_that_follows_gets_the_key(log_in, ada, people, either_order):
    follower = heads.person(people[0], 1)
    assert log_in(follower) == ada[1]
    turns = [prompt for prompt in dict.fromkeys(follower.heard) if prompt.startswith("turn")]
    assert turns == ["turn left", "turn right"][::either_order]


def test_the_order_is_random():
    assert len({HeadTurn().begin()._sides for _ in range(64)}) == 2


def test_infrared_frames_with_every_second_one_dark(log_in, ada, people, either_order):
    grey = {pan: cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY) for pan, pixels in people[0].items()}
    follower = heads.Follower(lambda pan: grey[pan].astype(np.uint16) * 4, **BRISK)
    frames = (frame for lit in follower for frame in (lit, lit // 40))
    assert log_in(follower, frames) == ada[1]


def test_a_turn_the_wrong_way_ends_the_attempt(log_in, people, either_order):
    contrary = heads.person(people[0], obeys=-1, reach=45, **BRISK)
    with pytest.raises(NotLive, match="refused"):
        log_in(contrary)
    assert contrary.frames < 6


@pytest.mark.parametrize("motion", ["still", "zoomed", "swung 70", "swung 55, close up"])
def test_a_flat_photo_does_not_pass(log_in, people, motion):
    with pytest.raises(NotLive):
        log_in(heads.forger(people[0][0], heads.FLAT[motion], frames=20))


@pytest.mark.parametrize(("before", "after"), [(0, 6), (6, 0), (3, 3)])
def test_a_strangers_turns_do_not_vouch_for_a_photo(log_in, people, before, after):
    stranger, photo = heads.Follower(people[1].get, frames=10, **BRISK), people[0][0]
    with pytest.raises(NoMatch):
        log_in(stranger, chain(repeat(photo, before), stranger, repeat(photo, after)))


def test_enrolment_can_demand_a_head_too(face, people, store):
    enroller = Enroller(face, store, liveness=[HeadTurn(), lambda frames: True])
    forger = heads.forger(people[0][0], heads.FLAT["moved"], frames=12)
    with pytest.raises(NotLive):
        enroller.enroll("ada", iter(forger), pin=None, feedback=forger.feedback)
    sitter = heads.person(people[0], **BRISK)
    enroller.enroll("ada", iter(sitter), pin=None, feedback=sitter.feedback)
    assert sitter.frames < 20


def test_an_eye_cannot_be_asked_to_turn(iris, store):
    with pytest.raises(BadInput, match="head"):
        Enroller(iris, store, liveness=HeadTurn()).enroll("ada", [eyes.generate(0, 0)], pin=None)


def test_a_hint_carries_what_a_screen_needs_at_no_second_detection(
    face, people, store, monkeypatch
):
    sitter, hints, looks = heads.person(people[0], **BRISK), [], []
    crop = face.modality.crop
    monkeypatch.setattr(face.modality, "crop", lambda image: looks.append(image) or crop(image))
    hear = lambda hint: (hints.append(hint), sitter.feedback(hint))  # noqa: E731
    Enroller(face, store).enroll("ada", chain([b"junk"], sitter), pin=None, feedback=hear)
    junk, first, *_, last = hints
    assert (junk, junk.image, junk.box, junk.usable) == ("unreadable", None, None, False)
    assert len(looks) == len(hints) - 1 and np.array_equal(first.image, looks[0])
    left, top, width, height = first.box
    assert left < 190 < left + width and top < 130 < top + height and 80 < width < 170
    progress = [hint.progress for hint in hints]
    assert progress == sorted(progress) and (junk.progress, last.progress) == (0, 1)
    assert type(pickle.loads(pickle.dumps(first))) is type(copy.copy(first)) is str
    assert repr(last) == "'ok'"


@pytest.mark.parametrize(
    ("cause", "spoil"),
    [
        ("ok", lambda x: x),
        ("mask", lambda x: spoilt.covered(x, spoilt.MASK)),
        ("glare", lambda x: spoilt.clip(x * 3.5)),
        ("glare", lambda x: spoilt.noise(x.mean(axis=2) * 0.12 + 190, 2)),
        ("too close", lambda x: cv2.resize(x[92:162, 78:172], (640, 480))),
        ("too far", lambda x: np.pad(cv2.resize(x, (90, 90)), ((50, 50), (80, 80), (0, 0)))),
    ],
)
def test_a_hint_names_the_cause(face, ada, photos, cause, spoil):
    (ada[0].folder / "glancekey.db-failures").unlink()
    heard = []
    with pytest.raises((NoMatch, BadCapture)):
        image = spoil(decode(photos("Carlos_Moya")[0]))
        Verifier(face, ada[0]).verify("ada", [image], feedback=heard.append)
    assert heard == [cause]


def test_a_key_tells_how_hard_its_login_was(face, photos, store, monkeypatch):
    assert Enroller(face, store).enroll("ada", photos(2)[:5], pin=None).effort is None
    easy = Verifier(face, store).verify("ada", iter(photos(2)[:3])).effort
    late = Verifier(face, store).verify("ada", iter([*photos(4)[:3], *[photos(2)[0]] * 9])).effort
    assert (easy.frames, easy.hard) == (1, False)
    assert late.frames > 3 and late.hashes > 100 * easy.hashes
    monkeypatch.setattr("glancekey.pipeline.engine._HARD_SHARE", 1 / 2**27)
    assert Verifier(face, store).verify("ada", photos(2)[:3]).effort.hard


def test_a_search_takes_only_frames_that_a_check_has_seen(face, ada, people):
    (ada[0].folder / "glancekey.db-failures").unlink()
    victim, stranger = ([poses[pan] for pan in (0, -15, -30, 15, 30)] for poses in people)

    def is_the_stranger(frames):
        return all(any(np.array_equal(f, one) for one in stranger) for f in frames) or None

    verifier = Verifier(face, ada[0], liveness=is_the_stranger)
    with pytest.raises(NoMatch):
        verifier.verify("ada", iter([*victim, *[stranger[0]] * 9]), feedback=str)
    with pytest.raises(BadInput, match=r"HeadTurn\(\)"):
        Verifier(face, ada[0], liveness=HeadTurn)
