"""The daemon's protocol, throttle, hints, deadline and turns, which need no root."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from glancekey import BadInput, Cancel, Cancelled, Key, LockedOut, NoMatch
from glancekey.daemon import passwords, protocol
from glancekey.daemon.deadline import deadline
from glancekey.daemon.passwords import Passwords
from glancekey.daemon.protocol import Reply, Request, Status, Verb
from glancekey.daemon.server import listening
from glancekey.daemon.service import Hints
from glancekey.daemon.throttle import FREE_GUESSES, Throttle
from glancekey.daemon.turns import Turns

words = st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1, max_size=60)
octets = st.binary(max_size=300).map(lambda data: data.replace(b"\0", b""))
verbs = st.sampled_from([verb.encode() for verb in Verb])
near_misses = st.lists(octets | verbs, max_size=6).map(
    lambda fields: b"\0".join([protocol.VERSION, *fields, b""])
)


pins = st.none() | words


@given(
    st.builds(Request, st.sampled_from(Verb), words, pins, octets)
    | st.builds(Request, st.just(Verb.CHANGE_PIN), words, pins, octets, pins)
)
def test_requests_round_trip(request_):
    message = protocol.encode_request(request_)
    assert protocol.body_size(message[:2]) == len(message) - 2
    assert protocol.parse_request(message[2:]) == request_


@given(st.builds(Reply, st.sampled_from(Status), octets))
def test_replies_round_trip(reply):
    assert protocol.parse_reply(protocol.encode_reply(reply)[2:]) == reply


@given(st.binary() | near_misses)
def test_a_body_is_refused_or_is_the_one_encoding_of_its_request(body):
    try:
        request = protocol.parse_request(body)
    except BadInput:
        return
    assert protocol.encode_request(request)[2:] == body


def test_a_nul_cannot_smuggle_a_field():
    with pytest.raises(BadInput):
        protocol.encode_request(Request(Verb.LOGIN, "ada\0eve"))


def test_secrets_stay_out_of_reprs():
    shown = repr((Request(Verb.SEAL, "ada", "2067", b"horse", "2067"), Reply(Status.OK, b"horse")))
    assert "2067" not in shown and "horse" not in shown


def test_waits_double_to_a_ceiling_and_end_with_a_right_guess(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    throttle, waits = Throttle(), []
    for _ in range(FREE_GUESSES - 1):
        throttle.charge("ada")
    for _ in range(7):
        throttle.charge("ada")
        with pytest.raises(LockedOut) as caught:
            throttle.charge("ada")
        throttle.check("eve")
        waits.append(caught.value.retry_after)
        clock[0] += waits[-1]
    assert waits == [30, 60, 120, 240, 480, 900, 900]
    throttle.forgive("ada")
    for _ in range(FREE_GUESSES):
        throttle.charge("ada")


def test_guesses_are_forgotten_after_an_hour_and_one_cancelled_guess_is_free(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    throttle = Throttle()
    for _ in range(FREE_GUESSES):
        throttle.charge("ada")
    clock[0] += 3600
    for number in range(FREE_GUESSES + 1):
        throttle.charge("ada", b"%d" % number)
        throttle.excuse("ada", b"%d" % number)
    with pytest.raises(LockedOut):
        throttle.check("ada")


def test_hints_ignore_an_alternating_emitter_and_do_not_repeat():
    sent = []
    hints = Hints(sent.append)
    for state in ["too dark", "ok"] * 20 + ["no face"] * 20 + ["ok"] + ["no face"] * 20:
        hints(state)
    assert sent == ["no face"]


@pytest.mark.parametrize("prompts", [True, False])
def test_prompts_are_passed_on_as_they_change_or_not_at_all(prompts):
    sent, steps = [], ["look ahead", "turn left", "look ahead"]
    hints = Hints(sent.append, prompts=prompts)
    for step in steps:
        for state in [step, "too dark"] * 9:
            hints(state)
    assert sent == steps * prompts


def search(cancel, seconds=30):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        cancel.check()
        time.sleep(0.005)


def test_a_deadline_ends_a_search_and_leaves_the_caller_uncancelled():
    caller, start = Cancel(), time.monotonic()
    with pytest.raises(NoMatch, match="in time"), deadline(0.12, caller, lambda: True) as cancel:
        search(cancel)
    assert time.monotonic() - start > 0.14 and not caller.is_set()


def test_a_deadline_waits_for_a_usable_frame_and_follows_the_caller():
    caller = Cancel()
    with pytest.raises(Cancelled), deadline(0.01, caller, lambda: False) as cancel:
        search(cancel, 0.1)
        caller.set()
        search(cancel)


def test_an_urgent_turn_cancels_an_ordinary_one():
    turns, cancel, started = Turns(), Cancel(), threading.Event()

    def hog():
        started.set()
        while True:
            cancel.check()
            time.sleep(0.005)

    with ThreadPoolExecutor(1) as pool:
        ordinary = pool.submit(turns.run, hog, cancel, urgent=False)
        started.wait()
        assert turns.run(lambda: "done", Cancel(), urgent=True) == "done"
    assert isinstance(ordinary.exception(), Cancelled)


def test_a_missing_stack_is_not_replaced_by_the_systems(tmp_path):
    (tmp_path / "Upper").write_text("auth required pam_deny.so\n")
    for name in ("absent", "Upper"):
        with pytest.raises(BadInput, match="PAM stack"):
            Passwords(tmp_path / name)


def test_a_password_is_checked_again_whenever_the_answer_could_differ(tmp_path, monkeypatch):
    stack, key = tmp_path / "stack", Key(bytes(16), bytes(32))
    stack.write_text("# a comment\nauth required pam_unix.so nodelay\n")
    checker, asked = Passwords(stack), []
    monkeypatch.setattr(checker, "accepts", lambda _, word: asked.append(word) or word == b"right")

    def checks(stored, password=b"right"):
        monkeypatch.setattr(passwords, "stored_hash", lambda user: stored)
        asked.clear()
        for _ in range(2):
            assert checker.still_accepts("ada", password, key) == (password == b"right")
        return len(asked)

    assert [checks(b"$1"), checks(b"$1"), checks(b"$2"), checks(None)] == [1, 0, 1, 2]
    assert checks(b"$2", b"wrong") == 2
    stack.write_text("auth sufficient pam_unix.so\nauth required pam_sss.so\n")
    assert checks(b"$2") == 2


def test_only_an_abandoned_socket_is_replaced(tmp_path):
    path = tmp_path / "socket"
    with listening(path):
        with pytest.raises(BadInput, match="in use"), listening(path):
            pass
        (tmp_path / "abandoned").hardlink_to(path)
    assert not path.exists()
    with listening(tmp_path / "abandoned") as listener:
        assert listener.getsockname().endswith("abandoned")
    path.write_text("precious")
    with pytest.raises(BadInput), listening(path):
        pass
    assert path.read_text() == "precious"
