"""Enroller and Verifier in ordinary use, on generated eyes."""

import itertools
import threading
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest

from glancekey import (
    AlreadyEnrolled,
    BadBundle,
    BadCapture,
    BadInput,
    Bundle,
    Cancel,
    Cancelled,
    Enroller,
    LockedOut,
    NoMatch,
    NotLive,
    UnknownUser,
    Verifier,
    WrongKey,
    eyes,
)
from glancekey.pipeline import kernels, lockers

DARK = np.zeros((240, 320), np.uint8)


@cache
def eye(identity):
    return [eyes.generate(identity, capture) for capture in range(8)]


@pytest.fixture
def enroller(iris, store):
    return Enroller(iris, store)


@pytest.fixture
def verifier(iris, store):
    return Verifier(iris, store)


@pytest.fixture
def key(enroller):
    return enroller.enroll("ada", eye(1)[:5], pin=None)


def test_revoking_retires_the_instance_and_touches_nobody_else(enroller, verifier, store, key):
    other = enroller.enroll("bob", eye(2)[:5], pin=None)
    with pytest.raises(AlreadyEnrolled):
        enroller.enroll("ada", eye(1)[:5], pin=None)
    enroller.revoke("ada")
    with pytest.raises(UnknownUser):
        verifier.verify("ada", eye(1)[5:])
    second = enroller.enroll("ada", eye(1)[:5], pin=None)
    third = enroller.rotate("ada", eye(1)[:5], key=second, pin=None)
    assert len({k.derive("disk") for k in (key, second, third)}) == 3
    assert [(entry.user, entry.instance) for entry in store.users()] == [("ada", 2), ("bob", 0)]
    assert verifier.verify("ada", eye(1)[5:]) == third
    assert verifier.verify("bob", eye(2)[5:]) == other
    with pytest.raises(WrongKey):
        enroller.rotate("ada", eye(1)[:5], key=second, pin=None)


def test_a_rotation_that_fails_changes_nothing(enroller, verifier, key):
    with pytest.raises(BadCapture):
        enroller.rotate("ada", [DARK] * 5, key=key, pin=None)
    assert verifier.verify("ada", eye(1)[5:]) == key


def test_the_device_secret_is_part_of_the_lockers(iris, store, verifier):
    key = Enroller(iris, store, device_secret=b"a" * 32).enroll("ada", eye(1)[:5], pin=None)
    assert Verifier(iris, store, device_secret=b"a" * 32).verify("ada", eye(1)[5:]) == key
    for wrong in (verifier, Verifier(iris, store, device_secret=b"b" * 32)):
        with pytest.raises(NoMatch):
            wrong.verify("ada", eye(1)[5:])


def test_composed_and_decomposed_accents_are_the_same_user_and_pin(enroller, verifier):
    key = enroller.enroll("Zo\u00eb", eye(1)[:5], pin="caf\u00e9 noir")
    assert verifier.verify("Zoe\u0308", eye(1)[5:], pin="cafe\u0301 noir") == key
    with pytest.raises(NoMatch, match="needs a PIN"):
        verifier.verify("Zo\u00eb", eye(1)[5:])


def test_a_second_look_gives_the_same_key(enroller, verifier, key):
    recovered = verifier.recover("ada", enroller.new_recovery_code("ada", key))
    enroller.add_look("ada", eye(3)[:5], key=key, pin=None, recovered=recovered)
    assert verifier.verify("ada", eye(1)[5:]) == verifier.verify("ada", eye(3)[5:]) == key


def test_the_record_decides_the_profile_and_another_modality_is_named(store, face, verifier):
    key = Enroller(Bundle.load("iris", "strong"), store).enroll("ada", eye(1)[:5], pin=None)
    assert verifier.verify("ada", eye(1)[5:]) == key
    with pytest.raises(BadBundle, match="iris/1"):
        Verifier(face, store).verify("ada", eye(1)[5:])


@pytest.mark.parametrize(
    ("images", "error", "message"),
    [
        ([], BadCapture, "no usable image"),
        (eye(1)[:2], BadCapture, "2 usable images, and 3 are needed"),
        (eye(1)[0], BadCapture, "1 usable"),
        ([*eye(1)[:4], b"junk"], BadCapture, "image 5: not an image"),
        ([*eye(1)[:5], "missing.jpg"], BadCapture, "no file missing.jpg"),
        ([*eye(1)[:4], eye(2)[0]], BadCapture, "image 5 and the other"),
        (eye(1) * 9, BadInput, "at most 64"),
        (None, BadInput, "list or a stream"),
    ],
    ids=range(8),
)
def test_enrolment_says_what_is_wrong_with_its_images(enroller, store, images, error, message):
    with pytest.raises(error, match=message):
        enroller.enroll("ada", images, pin=None)
    assert store.users() == []


def test_endless_streams_stop_by_themselves(enroller, verifier):
    taken = []

    def camera(images):
        for image in itertools.cycle(images):
            taken.append(image)
            yield DARK
            yield image

    key = enroller.enroll("ada", camera(eye(1)[:5]), pin=None)
    taken.clear()
    assert verifier.verify("ada", camera(eye(1)[5:])) == key
    assert len(taken) <= 3


def test_a_stream_prefers_varied_frames(enroller, verifier):
    stream = iter([*[eye(1)[0]] * 10, *eye(1)[1:]])
    key = enroller.enroll("ada", stream, pin=None)
    assert len(list(stream)) <= 3
    assert verifier.verify("ada", eye(1)[5:]) == key


@pytest.mark.whole_budget
def test_all_the_tries_on_a_stream_share_one_budget(iris, verifier, key, monkeypatch):
    attempts = []

    class Counted(kernels.Searcher):
        def __init__(self, *arguments, **options):
            super().__init__(*arguments, **options)
            attempts.append(self)

    monkeypatch.setattr(kernels, "Searcher", Counted)
    with pytest.raises(NoMatch):
        verifier.verify("ada", itertools.chain(*map(eye, range(2, 12))), timeout=600)
    budget = iris.schemes[0].budget
    assert 0.8 * budget < sum(attempt.hashes for attempt in attempts) <= budget


def test_a_short_stream_spends_most_of_the_budget_before_its_timeout(verifier, key, monkeypatch):
    clock, shares = SimpleNamespace(now=0, monotonic=lambda: clock.now), []
    monkeypatch.setattr("glancekey.pipeline.capture.time", clock)
    monkeypatch.setattr(lockers.Opener, "open", lambda _, readings, share: shares.append(share))

    def camera():
        for image in itertools.cycle(eye(2)):
            clock.now += 1
            yield image

    with pytest.raises(NoMatch):
        verifier.verify("ada", camera(), timeout=14)
    assert 0.75 < sum(shares[:-1]) < 0.9


def test_another_thread_can_cancel(enroller, verifier, key):
    for call in (
        lambda images, **options: verifier.verify("ada", images, **options),
        lambda images, **options: enroller.enroll("bob", images, pin=None, **options),
    ):
        cancel = Cancel()

        def feedback(_, cancel=cancel):
            thread = threading.Thread(target=cancel.set)
            thread.start()
            thread.join()

        with pytest.raises(Cancelled):
            call(itertools.cycle(eye(2)), cancel=cancel, feedback=feedback)


@pytest.mark.parametrize(
    "checks",
    [
        [lambda _: False],
        [lambda _: 1 / 0],
        [lambda _: None],
        [lambda _: 0.2],
        [lambda _: True, lambda _: False],
    ],
)
def test_liveness_fails_closed(iris, store, key, checks):
    with pytest.raises(NotLive):
        Verifier(iris, store, liveness=checks).verify("ada", eye(1)[5:])
    with pytest.raises(NotLive):
        Enroller(iris, store, liveness=checks).enroll("bob", eye(2)[:5], pin=None)


def test_a_spoof_ends_the_attempt_and_counts(iris, store, key):
    for error in (*[NotLive] * 5, LockedOut):
        answers = iter([None, False, True])
        verifier = Verifier(iris, store, liveness=[lambda _, a=answers: next(a), lambda _: None])
        with pytest.raises(error):
            verifier.verify("ada", itertools.cycle(eye(1)))
        assert error is LockedOut or list(answers) == [True]


def test_a_liveness_check_can_wait_for_more_frames(iris, store, key):
    seen = []

    def blinked(frames):
        seen.append(frames)
        return len(frames) >= 4 or None

    assert Verifier(iris, store, liveness=blinked).verify("ada", itertools.cycle(eye(1))) == key
    assert len(seen[-1]) >= 4
    assert np.array_equal(seen[-1][0], eye(1)[0])
