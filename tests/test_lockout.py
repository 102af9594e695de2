import os
import signal
from pathlib import Path

import pytest

import stand_in
from glancekey import BadCapture, Cancel, Cancelled, LockedOut, NoMatch, StoreError
from glancekey.store import lockout
from glancekey.store.tallies import Moment

YEAR = 365 * 86400


class Clock:
    def __init__(self):
        self.boots, self.uptime, self.time = 0, 100.0, 1.8e9

    def __call__(self):
        return Moment(bytes([self.boots]) * 16, self.uptime, self.time)

    def wait(self, seconds):
        self.uptime += seconds
        self.time += seconds

    def restart(self, off_for=0):
        self.boots, self.uptime, self.time = self.boots + 1, 0.0, self.time + off_for


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(lockout, "now", clock := Clock())
    return clock


@pytest.fixture
def site(tmp_path):
    site = stand_in.Site(tmp_path, stand_in.Bundle())
    site.key = site.enrol("ada")
    return site


def fail(site, times):
    for _ in range(times):
        with pytest.raises(NoMatch):
            site.verify("ada", "wrong")


def wait_left(site):
    with pytest.raises(LockedOut) as caught:
        site.verify("ada")
    return caught.value.retry_after


def test_five_failures_lock_one_user_in_every_process(site):
    site.enrol("bob")
    fail(site, 5)
    assert 0 < wait_left(stand_in.Site(site.folder, site.bundle)) <= 30
    site.verify("bob")


def test_success_starts_the_count_again(site):
    for _ in range(3):
        fail(site, 4)
        assert site.verify("ada") == site.key


def test_waits_double_up_to_a_day(site, clock):
    fail(site, 4)
    waits = []
    for _ in range(14):
        fail(site, 1)
        waits.append(wait_left(site))
        clock.wait(waits[-1] - 1)
        assert wait_left(site) == 1
        clock.wait(1)
    assert waits == [30 * 2**n for n in range(12)] + [86400] * 2
    assert site.verify("ada") == site.key


def test_the_wait_runs_from_the_end_of_the_attempt(site, clock):
    fail(site, 4)
    with lockout.attempt(site.store, "ada", Cancel()):
        clock.wait(10)
    assert wait_left(site) == 30


@pytest.mark.parametrize("change", [-YEAR, YEAR])
def test_setting_the_clock_changes_nothing(site, clock, change):
    fail(site, 5)
    clock.time += change
    assert wait_left(site) == 30
    clock.wait(30)
    assert site.verify("ada") == site.key


def test_a_restart_does_not_lift_the_wait_but_time_switched_off_counts(site, clock):
    fail(site, 5)
    clock.restart(off_for=10)
    assert wait_left(site) == 20
    clock.restart(off_for=20)
    assert site.verify("ada") == site.key


def test_a_machine_that_loses_the_time_at_each_restart_is_not_locked_for_ever(site, clock):
    fail(site, 5)
    for left in (20, 10):
        clock.restart(off_for=-YEAR)
        clock.wait(10)
        assert wait_left(site) == left
    clock.restart(off_for=-YEAR)
    clock.wait(10)
    assert site.verify("ada") == site.key


def test_a_killed_attempt_counts_and_gives_up_its_turn(site):
    fail(site, 4)
    if not (child := os.fork()):
        try:
            with lockout.attempt(site.store, "ada", Cancel()):
                os.kill(os.getpid(), signal.SIGKILL)
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL
    assert wait_left(site) > 0
    site.verifier.recover("ada", site.enroller.new_recovery_code("ada", site.key))
    assert site.verify("ada") == site.key


def test_a_failure_is_on_disk_before_it_is_reported(site, monkeypatch):
    def broken(_):
        raise OSError(5, "Input/output error")

    monkeypatch.setattr(os, "fdatasync", broken)
    with pytest.raises(StoreError):
        site.verify("ada", "wrong")


def test_unusable_images_do_not_count(site):
    for _ in range(6):
        with pytest.raises(BadCapture):
            site.verifier.verify("ada", [b"not an image"], pin=stand_in.PIN)
    assert site.verify("ada") == site.key


@pytest.mark.parametrize("way", ["rotate", "change PIN", "enrol again"])
def test_a_new_record_starts_from_zero(site, way):
    fail(site, 5)
    if way == "rotate":
        site.rotate("ada", site.key)
    elif way == "change PIN":
        site.change_pin("ada", site.key, stand_in.PIN)
    else:
        site.store.revoke("ada")
        site.enrol("ada")
    fail(site, 5)


def test_waiting_for_a_turn_ends(site, monkeypatch):
    cancelled = Cancel()
    cancelled.set()
    monkeypatch.setattr(lockout, "_TURN_SECONDS", 0)
    with lockout.attempt(site.store, "ada", Cancel()):
        for cancel, error in ((cancelled, Cancelled), (Cancel(), StoreError)):
            with pytest.raises(error), lockout.attempt(site.store, "ada", cancel):
                pytest.fail("two attempts at once")


def test_no_login_goes_uncounted_without_a_boot_id(site, monkeypatch):
    monkeypatch.setattr(lockout, "_BOOT_ID", Path("/nonexistent"))
    with pytest.raises(StoreError):
        site.verify("ada")
