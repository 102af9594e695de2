"""What holds for every guard, against swtpm and a real server."""

import math
import sqlite3
from contextlib import closing, suppress
from dataclasses import replace
from unittest import mock

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import guards
import stand_in
from glancekey import (
    BadCapture,
    BadInput,
    GuardForgot,
    GuardLocked,
    GuardUnavailable,
    LockedOut,
    NoMatch,
    RevocationPending,
    StoreError,
    UnknownUser,
    WrongKey,
)
from glancekey.guard.interface import Answer
from glancekey.store import Transaction, lockout
from stand_in import PIN, Site, images

OTHER_PIN = "558103"
BUNDLE = stand_in.Bundle()


@pytest.fixture(scope="module", params=guards.KINDS)
def running(request, tmp_path_factory):
    """Two guards of one kind."""
    folder, kind = tmp_path_factory.mktemp(request.param), guards.KINDS[request.param]
    with kind(folder / "first") as first, kind(folder / "second") as second:
        yield first, second


@pytest.fixture
def rig(running):
    for each in running:
        each.wipe()
    return running[0]


@pytest.fixture
def other(running):
    return running[1]


@pytest.fixture
def site(rig, tmp_path):
    return Site(tmp_path / "store", BUNDLE, guard=rig.guard())


@pytest.fixture
def key(site):
    key = site.enrol("ada")
    site.vault.seal("ada", "disk", b"open sesame", key=key)
    return key


@pytest.fixture
def code(site, key):
    return site.enroller.new_recovery_code("ada", key)


def failures(site):
    with site.store.transaction() as transaction:
        return lockout.check(transaction, "ada")


@pytest.mark.parametrize("pin", [PIN, None])
@pytest.mark.parametrize("device_secret", [bytes(16), None])
def test_it_opens_for_the_right_face_and_factors_only(site, pin, device_secret):
    site = replace(site, device_secret=device_secret)
    key = site.enrol("ada", pin)
    assert site.verify("ada", pin) == key
    with pytest.raises(NoMatch, match=r"^no match$"):
        site.verify("ada", pin, person="eve")
    if pin:
        with pytest.raises(NoMatch, match=r"^no match$"):
            site.verify("ada", OTHER_PIN)
    assert failures(site) == 1 + bool(pin)


def test_a_copy_gives_nothing_without_the_guard_or_with_another(site, key, other, tmp_path):
    thief = site.copy(tmp_path / "copy", None)
    with pytest.raises(GuardUnavailable, match="is guarded by a"):
        thief.verify("ada")
    with pytest.raises(GuardUnavailable, match="is not the one"):
        replace(thief, guard=other.guard()).verify("ada")
    for made_up in (b"", bytes(32)):  # so it is the lockers that need it, and not just our checks
        forged = mock.Mock(kind=site.guard.kind, **{"answer.return_value": Answer(made_up)})
        with pytest.raises(NoMatch):
            replace(thief, guard=forged).verify("ada")
    assert replace(thief, guard=site.guard).verify("ada") == key


@pytest.mark.parametrize("change", ["revoke", "rotate", "change_pin", "change_guard", "unguard"])
def test_a_change_ends_every_copy(site, key, rig, other, tmp_path, change):
    thief = site.copy(tmp_path / "copy", rig.guard())
    {
        "revoke": lambda: site.enroller.revoke("ada", discard_secrets=True),
        "rotate": lambda: site.rotate("ada", key),
        "change_pin": lambda: site.change_pin("ada", key, OTHER_PIN),
        "change_guard": lambda: site.change_guard("ada", key, other.guard()),
        "unguard": lambda: site.change_guard("ada", key, None),
    }[change]()
    with pytest.raises(GuardForgot, match="revoked or replaced"):
        thief.verify("ada")
    assert rig.latches() == (change in ("rotate", "change_pin")) and not site.store.pending()


def test_guessing_past_our_own_lockout_is_stopped(site, key, code, rig):
    guesses = 0
    with pytest.raises(GuardLocked) as refusal:
        for guesses in range(100):
            (site.folder / "glancekey.db-failures").unlink()
            with pytest.raises(NoMatch):
                site.verify("ada", f"{guesses:06}")
    on_tpm = isinstance(rig, guards.SoftwareTpm)
    assert guesses == (32 if on_tpm else 10) and isinstance(refusal.value, LockedOut)
    assert refusal.value.retry_after == (math.inf if on_tpm else pytest.approx(25, abs=5))
    with rig.stopped():  # a restart forgives nothing
        pass
    with pytest.raises(GuardLocked, match="too many"):
        site.verify("ada")
    site.change_pin("ada", site.verifier.recover("ada", code), OTHER_PIN)
    assert site.verify("ada", OTHER_PIN) == key and rig.latches() == 1


def test_logins_and_empty_views_do_not_add_up_to_a_lock(site, key):
    for _ in range(9):
        for _ in range(4):
            with pytest.raises(NoMatch):
                site.verify("ada", OTHER_PIN)
        assert site.verify("ada") == key
    with mock.patch.object(site.guard, "answer") as answer, pytest.raises(BadCapture):
        site.verifier.verify("ada", [b"no image"], pin=OTHER_PIN)
    answer.assert_not_called()


def test_a_dead_guard_costs_no_attempt_and_loses_nothing(site, key, code, rig):
    with pytest.raises(NoMatch):
        site.verify("ada", OTHER_PIN)
    before = site.database.read_bytes()
    with rig.stopped():
        for attempt in [lambda: site.verify("ada")] * 6 + [
            lambda: site.rotate("ada", key),
            lambda: site.change_pin("ada", key, OTHER_PIN),
            lambda: site.enrol("bob"),
        ]:
            with pytest.raises(GuardUnavailable, match="cannot"):
                attempt()
        assert failures(site) == 1 and site.database.read_bytes() == before
        assert site.verifier.recover("ada", code) == key
    assert site.verify("ada") == key


def test_a_wiped_guard_says_so_and_the_code_mends_it(site, key, code, rig):
    rig.wipe()
    with pytest.raises(GuardForgot, match="recovery code"):
        site.verify("ada")
    assert failures(site) == 0
    site.change_pin("ada", site.verifier.recover("ada", code), PIN)
    assert site.verify("ada") == key and not site.store.pending()


@pytest.mark.parametrize("replaced", [True, False])
def test_the_code_leaves_a_dead_guard_behind(site, key, code, rig, other, replaced):
    to = other.guard() if replaced else None
    with rig.stopped():
        site.change_guard("ada", site.verifier.recover("ada", code), to, OTHER_PIN)
        assert replace(site, guard=to).verify("ada", OTHER_PIN) == key
        assert site.store.pending() == ["ada"]
    site.store.sweeper.sweep(site.guard)  # it came back after all
    assert rig.latches() == 0 and not site.store.pending()


def test_adding_changing_and_removing_keep_key_secrets_and_code(rig, other, tmp_path):
    site = Site(tmp_path, BUNDLE)
    key = site.enrol("ada")
    site.vault.seal("ada", "disk", b"open sesame", key=key)
    code = site.enroller.new_recovery_code("ada", key)
    for to, held in (rig.guard(), (1, 0)), (other.guard(), (0, 1)), (None, (0, 0)):
        with pytest.raises(WrongKey, match="PIN"):
            site.change_guard("ada", key, to, OTHER_PIN)
        site.change_guard("ada", key, to)
        site = replace(site, guard=to)
        assert site.verify("ada") == key == site.verifier.recover("ada", code)
        assert site.vault.unseal("ada", "disk", key=key) == b"open sesame"
        assert (rig.latches(), other.latches()) == held
        assert site.store.enrolment("ada").guard == (to and to.kind.name.lower())


def test_no_change_drops_or_swaps_a_guard_by_accident(site, key, code, other):
    recovered = site.verifier.recover("ada", code)
    for guard, held in (None, key), (None, recovered), (other.guard(), key):
        for change in (Site.rotate, Site.change_pin):
            with pytest.raises(GuardUnavailable, match="change_guard"):
                change(replace(site, guard=guard), "ada", held, PIN)
    assert site.verify("ada") == key


def test_a_look_shares_the_latch(site, key, rig):
    glasses = images("ada in glasses")
    with pytest.raises(WrongKey):
        site.enroller.add_look("ada", glasses, key=key, pin=OTHER_PIN)
    with pytest.raises(GuardUnavailable):
        replace(site, guard=None).enroller.add_look("ada", glasses, key=key, pin=PIN)
    site.enroller.add_look("ada", glasses, key=key, pin=PIN)
    assert site.verify("ada", person="ada in glasses") == site.verify("ada") == key
    assert rig.latches() == 1


@pytest.mark.parametrize("finish", ["revoke", "login"])
def test_a_revocation_that_the_guard_missed_is_finished_later(site, rig, other, tmp_path, finish):
    site.enrol("ada"), site.enrol("bob")
    thief = site.copy(tmp_path / "copy", rig.guard())
    with rig.stopped(), pytest.raises(RevocationPending, match="cannot"):
        site.enroller.revoke("ada")
    for guard in (None, other.guard()):
        with pytest.raises(RevocationPending):
            site.store.revoke("ada", guard=guard)
    assert [entry.user for entry in site.store.users()] == ["bob"] and thief.verify("ada")
    site.enroller.revoke("ada") if finish == "revoke" else site.verify("bob")
    with pytest.raises(GuardForgot):
        thief.verify("ada")
    with pytest.raises(UnknownUser):
        site.enroller.revoke("ada")


def test_revoking_a_damaged_record_still_reaches_the_guard(site, key, rig):
    with closing(sqlite3.connect(site.database)) as db, db:
        db.execute("UPDATE records SET data = x'00'")
    site.enroller.revoke("ada", discard_secrets=True)
    assert rig.latches() == 0


def test_damage_to_the_list_of_latches_costs_no_key(site, key):
    with closing(sqlite3.connect(site.database)) as db, db:
        db.execute("UPDATE latches SET state = 'ended'")
    assert site.verify("ada") == key
    site.enroller.new_recovery_code("ada", key)


def test_a_change_that_fails_leaves_nothing_in_the_guard(site, key, rig):
    full = mock.patch.object(Transaction, "put", side_effect=StoreError("full"))
    with full, pytest.raises(StoreError):
        site.rotate("ada", key)
    assert rig.latches() == 1 and site.verify("ada") == key


def test_a_login_does_not_sweep_away_a_change_in_progress(site, key, rig):
    with stand_in.cheap_pins():
        bob = site.enroller.enroll(
            "bob", images("bob"), pin=PIN, show_code=lambda _: site.verify("ada")
        )
    assert site.verify("bob") == bob and rig.latches() == 2


def test_a_guard_does_not_get_in_the_way_of_a_plain_enrolment(site, rig):
    key = replace(site, guard=None).enrol("ada")
    with rig.stopped():
        assert site.verify("ada") == key
    with pytest.raises(BadInput, match="Tpm or Server"):
        replace(site, guard="tpm").verify("ada")


STEPS = st.tuples(
    st.sampled_from(["enrol", "rotate", "change_pin", "guard", "unguard", "revoke"]),
    st.sampled_from(["ada", "bob"]),
)


@settings(max_examples=6, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(st.lists(STEPS, min_size=4, max_size=8))
def test_the_guard_holds_exactly_what_the_store_needs(rig, tmp_path_factory, steps):
    rig.wipe()
    site = Site(tmp_path_factory.mktemp("store"), BUNDLE, guard=rig.guard())
    keys = {}
    for step, user in steps:
        if user not in keys:
            keys[user] = site.enrol(user)
        elif step == "rotate":
            keys[user] = site.rotate(user, keys[user])
        elif step == "change_pin":
            site.change_pin(user, keys[user], PIN)
        elif step == "revoke":
            site.enroller.revoke(user)
            del keys[user]
        else:
            site.change_guard(user, keys[user], site.guard if step != "unguard" else None)
        assert rig.latches() == sum(bool(entry.guard) for entry in site.store.users())
    for user in ("ada", "bob"):
        opened = None
        with suppress(UnknownUser):
            opened = site.verify(user)
        assert opened == keys.get(user)
