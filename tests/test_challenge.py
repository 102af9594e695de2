"""Challenge and response."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from glancekey import BadInput, Key, NoMatch
from glancekey import challenge as module
from glancekey.challenge import CHALLENGE_BYTES, RelyingParty, public_key, respond

SITE = "example.org"
ADA, EVE = Key(b"a" * 16, b"1" * 32), Key(b"e" * 16, b"2" * 32)
PUBLIC = public_key(ADA, SITE)


@pytest.fixture
def party():
    return RelyingParty(SITE)


def test_a_response_is_good_once(party):
    challenge = party.challenge("ada")
    response = respond(ADA, SITE, "ada", challenge)
    party.check("ada", PUBLIC, challenge, response)
    with pytest.raises(NoMatch, match="already used"):
        party.check("ada", PUBLIC, challenge, response)


def test_a_wrong_response_does_not_spend_the_challenge(party):
    challenge = party.challenge("ada")
    for key, site, user in ((EVE, SITE, "ada"), (ADA, "example.net", "ada"), (ADA, SITE, "eve")):
        with pytest.raises(NoMatch):
            party.check("ada", PUBLIC, challenge, respond(key, site, user, challenge))
    party.check("ada", PUBLIC, challenge, respond(ADA, SITE, "ada", challenge))


def test_a_challenge_is_for_one_user_and_one_server(party):
    for challenge in (party.challenge("eve"), RelyingParty(SITE).challenge("ada")):
        with pytest.raises(NoMatch):
            party.check("ada", PUBLIC, challenge, respond(ADA, SITE, "ada", challenge))


def test_challenges_expire(party, monkeypatch):
    spent, unused = party.challenge("ada"), party.challenge("ada")
    party.check("ada", PUBLIC, spent, respond(ADA, SITE, "ada", spent))
    later = time.monotonic() + 121
    monkeypatch.setattr(time, "monotonic", lambda: later)
    for challenge in (unused, spent):
        with pytest.raises(NoMatch, match="expired"):
            party.check("ada", PUBLIC, challenge, respond(ADA, SITE, "ada", challenge))


def answered(party):
    challenge = party.challenge("ada")
    return challenge, respond(ADA, SITE, "ada", challenge)


def accepted(party, answers):
    count = 0
    for answer in answers:
        with suppress(NoMatch):
            party.check("ada", PUBLIC, *answer)
            count += 1
    return count


def fork(work):
    """Start a worker, and give the function that waits for its result, from 0 to 254."""
    if not (child := os.fork()):
        result = 255
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(30)
            result = work()
        finally:
            os._exit(result)
    return lambda: os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def test_racing_workers_accept_each_earlier_challenge_once_between_them(party, monkeypatch):
    monkeypatch.setattr(module, "_COLUMNS", 3)
    answers = [answered(party) for _ in range(200)]

    def on_threads():
        with ThreadPoolExecutor(3) as pool:
            return sum(pool.map(accepted, [party] * 3, [answers] * 3))

    workers = [fork(on_threads) for _ in range(4)]
    assert sum(wait() for wait in workers) == 200
    assert accepted(party, answers) == 0


def test_a_workers_challenge_is_good_once_on_any_worker(party, tmp_path):
    assert fork(lambda: (tmp_path / "issued").write_bytes(party.challenge("ada")))() > 0
    challenge = (tmp_path / "issued").read_bytes()
    answers = [(challenge, respond(ADA, SITE, "ada", challenge))]
    assert [fork(lambda: accepted(party, answers))() for _ in range(3)] == [1, 0, 0]


def test_a_fork_or_a_death_during_a_check_blocks_nobody(party):
    answers = [answered(party)]

    def killed():
        os.pwrite = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
        return accepted(party, answers)

    assert fork(killed)() == -signal.SIGKILL
    with module._Spent._threads:
        assert fork(lambda: accepted(party, answers))() == 1


def test_expired_challenges_make_room_and_live_ones_stay_spent(party, monkeypatch):
    clock, sizes, earlier = [time.monotonic() + 1], [], []
    monkeypatch.setattr(module, "_COLUMNS", 1)
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    for _ in range(6):
        answers = [answered(party) for _ in range(10)]
        assert accepted(party, answers) == 10
        earlier += answers
        assert accepted(party, earlier) == 0
        sizes.append(os.fstat(party._spent._file).st_size)
        clock[0] += 70
    assert sizes[1:] == [2 * sizes[0]] * 5


def test_only_the_named_successor_replaces_a_key(party):
    challenge, new = party.challenge("ada"), public_key(Key(b"n" * 16, b"3" * 32), SITE)
    endorsement = respond(ADA, SITE, "ada", challenge, successor=new)
    login = respond(ADA, SITE, "ada", challenge)
    for response, successor in ((login, new), (endorsement, public_key(EVE, SITE))):
        with pytest.raises(NoMatch):
            party.check("ada", PUBLIC, challenge, response, successor=successor)
    party.check("ada", PUBLIC, challenge, endorsement, successor=new)


def test_relying_parties_get_different_keys():
    assert public_key(ADA, SITE) == PUBLIC != public_key(ADA, "example.net")


def test_accents_have_one_spelling(party):
    challenge = party.challenge("Zo\u00eb")
    party.check("Zo\u00eb", PUBLIC, challenge, respond(ADA, SITE, "Zoe\u0308", challenge))
    with pytest.raises(NoMatch):
        party.check("Zoe", PUBLIC, challenge, respond(ADA, SITE, "Zoe", challenge))


@given(st.integers(0, CHALLENGE_BYTES - 1), st.integers(1, 255))
def test_a_changed_challenge_is_refused_even_when_signed(index, change):
    party = RelyingParty(SITE)
    changed = bytearray(party.challenge("ada"))
    changed[index] ^= change
    with pytest.raises(NoMatch):
        party.check("ada", PUBLIC, bytes(changed), respond(ADA, SITE, "ada", bytes(changed)))


@given(st.binary(max_size=80), st.binary(max_size=80))
def test_junk_is_no_match(challenge, response):
    party = RelyingParty(SITE)
    for offered in (challenge, party.challenge("ada")):
        with pytest.raises(NoMatch):
            party.check("ada", PUBLIC, offered, response)


def test_bad_arguments(party):
    with pytest.raises(BadInput, match="challenge"):
        respond(ADA, SITE, "ada", b"sign this")
    with pytest.raises(BadInput, match="public key"):
        party.check("ada", b"short", party.challenge("ada"), bytes(64))
    with pytest.raises(BadInput, match="lifetime"):
        RelyingParty(SITE, lifetime=float("nan"))
