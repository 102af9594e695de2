"""The ways in which greeters and lockers talk to PAM, imitated with pamtester under pam_faillock.

tests/vm runs the real programs.
"""

import numpy as np
import pytest

from glancekey.daemon.protocol import Verb
from glancekey.store.lockout import FREE_ATTEMPTS
from login_rig import PASSWORD, PIN, Rig, control, sitting
from videos import write_video

pytestmark = pytest.mark.pam

# How many prompts each answers with what is in its one field.
SDDM, SWAYLOCK = 9, 1


@pytest.fixture(scope="module")
def running(shared):
    with Rig() as rig:
        (rig.folder / "tally").mkdir()
        rig.start("--allow-no-pin", "--no-head-turn", "--timeout", "60")
        yield rig


@pytest.fixture
def rig(running, shared):
    running.set_password("ada", PASSWORD)
    running.enrol("ada", sitting(shared))
    (running.folder / "tally/ada").unlink(missing_ok=True)
    return running


def call(rig, *typed, flags="", field=None):
    """Whether it let Ada in, and what it showed, with what the next module found in PAM_AUTHTOK."""
    module = f"{rig.module} socket={rig.socket} timeout=100"
    faillock = f"pam_faillock.so dir={rig.folder}/tally nodelay"
    stack = (
        f"auth requisite {faillock} preauth\n"
        f"auth {field or control(4)} {module}\n"
        "auth [success=3 default=ignore] pam_unix.so nodelay try_first_pass\n"
        f"auth optional {rig.libraries}/pam_wrapper/pam_get_items.so\n"
        "auth optional pam_exec.so quiet stdout /usr/bin/env\n"
        f"auth [default=die] {faillock} authfail\n"
        "auth required pam_permit.so\n"
        f"auth optional {module} reseal\n"
    )
    return rig.pamtester(stack, ["test", "ada", f"authenticate{flags}"], typed)


def strikes(rig):
    tally = rig.folder / "tally/ada"
    return tally.stat().st_size // 64 if tally.exists() else 0


def test_a_wrong_password_at_its_own_prompt_is_a_strike_and_is_seen(rig):
    rig.video.unlink()
    accepted, shown = call(rig, PIN, "wrong")
    assert (accepted, strikes(rig)) == (False, 1) and "PAM_AUTHTOK=wrong" in shown


@pytest.mark.parametrize("answers", [SDDM, SWAYLOCK])
def test_missed_faces_cost_no_strike_even_into_the_lockout(rig, shared, answers):
    rig.show(sitting(shared, stranger=True)[:1])
    for _ in range(FREE_ATTEMPTS + 2):
        accepted, shown = call(rig, *[PIN] * answers)
        assert not accepted and "PAM_AUTHTOK" not in shown
    assert "too many failed attempts" in shown and "Face PIN" not in shown
    assert strikes(rig) == 0
    assert call(rig, *[PASSWORD] * answers)[0]


@pytest.mark.parametrize("answers", [SDDM, SWAYLOCK])
def test_a_broken_camera_and_a_stale_password_cost_no_strike(rig, shared, answers):
    rig.set_password("ada", "new")
    assert not call(rig, *[PIN] * answers)[0]
    rig.video.unlink()
    assert not call(rig, *[PIN] * answers)[0]
    assert strikes(rig) == 0


def test_password_guesses_in_the_one_field_soon_reach_faillock(rig):
    rig.video.unlink()
    for number in range(6):
        assert not call(rig, *[f"guess {number}"] * SDDM)[0]
    assert strikes(rig) == 1
    rig.start("--allow-no-pin", "--no-head-turn", "--timeout", "60")  # which ends the wait


def test_a_stack_that_does_not_stop_still_never_gets_the_pin(rig):
    rig.video.unlink()
    accepted, shown = call(rig, *[PIN] * SDDM, field="[success=4 default=ignore]")
    assert not accepted and "PAM_AUTHTOK" in shown and PIN not in shown


@pytest.mark.parametrize("typed", [["new"], ["", "new"]])
def test_a_changed_password_is_resealed_with_no_face_and_outlasts_a_restart(rig, shared, typed):
    rig.set_password("ada", "new")
    rig.video.unlink()
    assert call(rig, *typed)[0]
    rig.start("--allow-no-pin", "--no-head-turn", "--timeout", "60")
    rig.show(sitting(shared)[5:])
    assert rig.login("ada", PIN).token == "new"


def test_without_a_pin_nothing_happens_until_the_person_answers(rig, shared):
    rig.enrol("ada", sitting(shared), pin=None)
    logged = rig.log.read_text()
    assert not call(rig)[0]  # hyprlock as it starts
    assert rig.log.read_text() == logged
    assert call(rig, "")[0]
    assert call(rig, "x")[0]  # GNOME's polkit dialog ignores an empty entry
    rig.video.unlink()
    assert call(rig, PASSWORD)[0]
    assert rig.ask(Verb.STATUS, "ada").status == "ok"


def test_a_caller_that_asks_for_silence_gets_the_reason_in_the_prompt(rig):
    write_video(rig.video, [np.zeros((32, 32, 3), np.uint8)] * 30)
    accepted, shown = call(rig, PIN, PASSWORD, flags="(PAM_SILENT)")
    assert accepted and "too dark. Password: " in shown.splitlines()[-1]
