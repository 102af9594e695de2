"""Logins through PAM, the real daemon and a video of test photos."""

import json
import os
import resource
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import pytest

from glancekey import Bundle, Enroller, Store, Vault, Verifier
from glancekey.daemon import client, protocol, server
from glancekey.daemon.protocol import Request, Status, Verb
from glancekey.daemon.throttle import FREE_GUESSES
from login_rig import PASSWORD, PIN, Rig, sitting
from videos import frames_of, write_video

pytestmark = pytest.mark.pam


@pytest.fixture(scope="module")
def running(shared):
    with Rig() as rig:
        rig.set_password("eve", "hers")
        rig.start("--timeout", "60")
        yield rig


@pytest.fixture
def rig(running, shared):
    """Ada is enrolled, has no failures against her, and is in front of the camera."""
    running.set_password("ada", PASSWORD)
    running.enrol("ada", sitting(shared))
    return running


def ask_as(rig, caller, verb, user, pin=None, password="", new_pin=None):
    with rig.connect(caller) as connection:
        return client.exchange(connection, Request(verb, user, pin, password.encode(), new_pin))


def test_face_and_pin_log_in_and_the_next_module_gets_the_password(rig):
    login = rig.login("ada", PIN)
    assert (login.accepted, login.token, login.asked_password) == (True, PASSWORD, False)


def test_pam_unix_accepts_the_password_without_a_prompt(rig):
    stack = f"auth required {rig.module} socket={rig.socket} timeout=100\n"
    stack += "auth required pam_unix.so use_first_pass\n"
    accepted, _ = rig.pamtester(stack, ["test", "ada", "authenticate"], [PIN])
    assert accepted


def test_a_wrong_face_falls_through(rig, shared):
    rig.show(sitting(shared, stranger=True)[:2])
    assert rig.login("ada", PIN, PASSWORD).fell_through


def test_a_wrong_pin_falls_through_and_admits_nobody(rig, shared):
    rig.show(sitting(shared)[-2:])
    assert rig.login("ada", "000000", PASSWORD).fell_through
    assert not rig.login("ada", "000000", "wrong").accepted


def test_a_hung_daemon_falls_through_and_recovers(rig):
    rig.daemon.send_signal(signal.SIGSTOP)
    try:
        login = rig.login("ada", PASSWORD, options="")
    finally:
        rig.daemon.send_signal(signal.SIGCONT)
    assert login.fell_through and not login.asked_pin
    assert rig.login("ada", PIN).token == PASSWORD


def test_a_stale_password_is_withheld_and_then_replaced(rig):
    assert rig.login("ada", PIN).token == PASSWORD
    rig.set_password("ada", "new")
    assert not rig.login("ada", PIN, "wrong").accepted
    login = rig.login("ada", PIN, "new")
    assert login.fell_through and "password has changed" in login.output
    assert rig.login("ada", PIN).token == "new"


def test_a_missing_password_is_sealed_and_other_secrets_are_kept(rig, face, shared):
    store = Store(rig.store)
    key, vault = Verifier(face, store).verify("ada", sitting(shared), pin=PIN), Vault(store)
    vault.delete("ada", "login-password", key=key)  # as if killed between enrolling and sealing
    assert rig.login("ada", PIN, PASSWORD).fell_through
    assert rig.login("ada", PIN).token == PASSWORD
    assert vault.unseal("ada", "login-password", key=key) == PASSWORD.encode()
    vault.seal("ada", "disk", b"precious", key=key)
    assert b"other secrets" in rig.ask(Verb.REVOKE, "ada").text
    vault.delete("ada", "disk", key=key)


def test_a_stale_password_does_not_feed_faillock(rig):
    rig.set_password("ada", "new")
    (tally := rig.folder / "tally").mkdir()
    faillock = f"pam_faillock.so dir={tally} deny=1 nodelay"
    stack = (
        f"auth requisite {faillock} preauth\n"
        f"auth sufficient {rig.module} socket={rig.socket} timeout=100\n"
        "auth sufficient pam_unix.so nodelay try_first_pass\n"
        f"auth [default=die] {faillock} authfail\n"
    )
    outcomes = [
        rig.pamtester(stack, ["test", "ada", "authenticate"], [PIN, password])[0]
        for password in ("new", "new", "wrong", "new")
    ]
    assert outcomes == [True, True, False, False]  # the last two show that it was counting


def test_a_locked_account_cannot_log_in_by_face(rig):
    assert rig.login("ada", PIN).accepted
    rig.set_password("ada", None)
    for caller in ("root", "ada"):
        assert not rig.login("ada", PIN, PASSWORD, caller=caller).accepted


@pytest.mark.parametrize("password", [PASSWORD, "31415926"])
def test_the_password_at_the_pin_prompt_logs_in_without_a_second_prompt(rig, password):
    rig.set_password("ada", password)
    rig.video.unlink()
    login = rig.login("ada", password)
    assert login.accepted and not login.asked_password


def test_the_shadow_file_gives_the_hash_of_an_unlocked_account_only(running, tmp_path):
    entries = {"open": "$y$salt$hash", "locked": "!$y$salt$hash"}
    users = [*entries, "elsewhere"]
    (tmp_path / "passwd").write_text("".join(f"{user}:x:7:7::/:/bin/sh\n" for user in users))
    (tmp_path / "shadow").write_text("".join(f"{u}:{h}:1:0:9:7:::\n" for u, h in entries.items()))
    files = {f"NSS_WRAPPER_{name.upper()}": str(tmp_path / name) for name in ("passwd", "shadow")}
    program = "import sys; from glancekey.daemon import shadow\n"
    program += "print(*map(shadow.stored_hash, sys.argv[1:]))"
    command = [sys.executable, "-c", program, *users, "absent"]
    printed = subprocess.check_output(command, env=os.environ | running.environment() | files)
    assert printed == b"b'$y$salt$hash' None None None\n"


def test_a_screen_locker_gets_a_yes_and_no_password(rig):
    login = rig.login("ada", PIN, caller="ada")
    assert (login.accepted, login.token, login.asked_password) == (True, None, False)


@pytest.mark.parametrize("verb", Verb)
def test_nobody_but_root_acts_for_another_user(running, verb):
    running.set_password("ada", PASSWORD)
    refusal = ask_as(running, "eve", verb, "ada", PIN, PASSWORD)
    assert refusal.status is Status.REFUSED
    assert refusal == ask_as(running, "eve", verb, "nobody at all", PIN, PASSWORD)


def test_another_spelling_of_a_name_is_not_that_user(running):
    running.set_password("zoe\u0308", "hers")
    refusal = ask_as(running, "zoe\u0308", Verb.REVOKE, "zoe\u0308", None, "hers")
    assert b"not yours" in refusal.text


def test_a_user_changes_their_enrolment_only_with_their_password(rig, shared):
    for verb in (Verb.REVOKE, Verb.SEAL, Verb.ENROLL, Verb.ADD_LOOK):
        assert ask_as(rig, "ada", verb, "ada", PIN, "wrong").text == b"wrong password"
    assert ask_as(rig, "ada", Verb.REVOKE, "ada", None, PASSWORD).status is Status.OK
    assert not rig.login("ada", PASSWORD).asked_pin
    rig.show(sitting(shared))
    assert b"without a PIN" in ask_as(rig, "ada", Verb.ENROLL, "ada", None, PASSWORD).text
    assert ask_as(rig, "ada", Verb.ENROLL, "ada", "côte 9", PASSWORD).status is Status.OK
    assert rig.login("ada", "co\u0302te 9").token == PASSWORD


def test_a_user_adds_a_look_and_changes_their_pin_without_root(rig, shared):
    rig.show(sitting(shared))
    assert ask_as(rig, "ada", Verb.ADD_LOOK, "ada", PIN, PASSWORD).status is Status.OK
    assert Store(rig.store).enrolment("ada").looks == 2
    for pin, password, new_pin in (
        (PIN, "wrong", "830571"),
        ("830571", PASSWORD, "830571"),
        (PIN, PASSWORD, None),
    ):
        assert ask_as(rig, "ada", Verb.CHANGE_PIN, "ada", pin, password, new_pin).status != "ok"
    reply = ask_as(rig, "ada", Verb.CHANGE_PIN, "ada", PIN, PASSWORD, "830571")
    assert reply.status is Status.OK and b"add the others again" in reply.text
    assert rig.login("ada", PIN, PASSWORD).fell_through
    assert rig.login("ada", "830571").token == PASSWORD


def test_a_user_upgrades_without_root_and_keeps_the_sealed_password(rig, face, shared):
    def glancekey(action):
        command = [sys.executable, "-m", "glancekey", "login", action, "ada", "--json"]
        return json.loads(subprocess.check_output([*command, "--socket", rig.socket]))

    store, old = Store(rig.store), Bundle.load("face", device="onnx-cpu")
    old.schemes = (replace(face.schemes[0], codebook=face.schemes[0].codebook[:100]),)
    key = Verifier(face, store).verify("ada", sitting(shared), pin=PIN)
    key = Enroller(old, store).rotate("ada", sitting(shared), key=key, pin=PIN, allow_weaker=True)
    assert glancekey("status")["weaker"] is True
    rig.show(sitting(shared))
    for pin, password in ((PIN, "wrong"), ("830571", PASSWORD)):
        assert ask_as(rig, "ada", Verb.UPGRADE, "ada", pin, password).status is Status.NO_MATCH
    assert b"upgraded" in ask_as(rig, "ada", Verb.UPGRADE, "ada", PIN, PASSWORD).text
    assert glancekey("status")["weaker"] is False
    assert "nothing to do" in glancekey("upgrade")["message"]
    assert Verifier(face, store).verify("ada", sitting(shared), pin=PIN) == key
    assert rig.login("ada", PIN).token == PASSWORD


def test_a_password_is_never_posted_to_the_key_of_an_earlier_enrolment(rig, face, shared):
    store = Store(rig.store)
    key = Verifier(face, store).verify("ada", sitting(shared), pin=PIN)
    Enroller(face, store).rotate("ada", sitting(shared)[:5], key=key, pin=PIN)
    letterboxes = {path: path.read_bytes() for path in rig.store.glob("letterbox-*")}
    rig.set_password("ada", "new")
    assert rig.login("ada", "new").accepted
    assert letterboxes and all(path.read_bytes() == old for path, old in letterboxes.items())
    assert rig.login("ada", PIN, "new").fell_through
    assert rig.login("ada", PIN).token == "new"


@pytest.mark.parametrize("damage", [None, b"", b"junk" * 100])
def test_a_missing_or_damaged_letterbox_is_made_again(rig, damage):
    for path in rig.store.glob("letterbox-*"):
        path.unlink() if damage is None else path.write_bytes(damage)
    assert rig.login("ada", PASSWORD).accepted
    assert rig.login("ada", PIN).token == PASSWORD
    rig.set_password("ada", "new")
    assert rig.login("ada", "new").accepted
    assert rig.login("ada", PIN).token == "new"


def test_password_guesses_are_throttled_but_the_password_prompt_still_works(running, shared):
    running.set_password("bob", PASSWORD)
    running.enrol("bob", sitting(shared))
    for _ in range(FREE_GUESSES):
        ask_as(running, "bob", Verb.REVOKE, "bob", None, "guess")
    assert b"too many" in ask_as(running, "bob", Verb.REVOKE, "bob", None, PASSWORD).text
    login = running.login("bob", PASSWORD)
    assert login.fell_through and not login.asked_pin


def guesses_left(rig, user):
    replies = [rig.ask(Verb.SEAL, user, PIN, "guess").text for _ in range(FREE_GUESSES + 1)]
    return replies.count(b"wrong password")


def hang_up(rig, user, typed):
    """Start a login before a covered camera, and leave once it looks. Returns the first reply."""
    write_video(rig.video, [np.zeros((32, 32, 3), np.uint8)] * 3000)
    logged = rig.log.read_text()
    with rig.connect() as connection:
        connection.sendall(protocol.encode_request(Request(Verb.LOGIN, user, typed)))
        first = connection.recv(100)
    while rig.log.read_text() == logged:
        time.sleep(0.02)
    return first


@pytest.mark.parametrize("pin", [None, PIN, "côte 9"])
def test_a_face_login_neither_clears_nor_adds_guesses(shared, pin):
    with Rig() as rig:
        rig.set_password("ada", PASSWORD)
        rig.start("--allow-no-pin", "--no-head-turn", "--timeout", "60")
        rig.enrol("ada", sitting(shared), pin=pin)
        for _ in range(FREE_GUESSES - 1):
            rig.ask(Verb.SEAL, "ada", pin, "guess")
            assert rig.ask(Verb.LOGIN, "ada", pin).status is Status.OK
        assert guesses_left(rig, "ada") == 1


def test_cancelled_logins_cost_nothing_and_stop_telling_guesses_apart(running, shared):
    running.set_password("cat", PASSWORD)
    running.enrol("cat", sitting(shared), pin="côte 9")
    replies = {hang_up(running, "cat", typed) for typed in ["côte 9"] * FREE_GUESSES + [PASSWORD]}
    assert replies == {protocol.encode_reply(protocol.Reply(Status.HINT, b"too dark"))}
    assert guesses_left(running, "cat") == FREE_GUESSES


def test_the_password_is_still_recognised_after_a_cancelled_login(rig):
    hang_up(rig, "ada", "a guess")
    rig.video.unlink()
    assert rig.ask(Verb.LOGIN, "ada", PASSWORD).status is Status.IS_PASSWORD
    assert b"is-password" in hang_up(rig, "ada", PASSWORD)


def test_remote_and_absent_users_do_not_start_the_camera(rig):
    for caller, mark in (("root", f"remote-{os.getpid()}"), ("ada", f"away-{rig.uid('ada')}")):
        (rig.folder / mark).touch()
        try:
            for verb in set(Verb) - {Verb.REVOKE}:
                reply = ask_as(rig, caller, verb, "ada", PIN, PASSWORD, "830571")
                assert b"sitting at" in reply.text
        finally:
            (rig.folder / mark).unlink()


def test_camera_faults_are_explained_and_the_next_login_works(rig, shared):
    lit = frames_of(sitting(shared)[5:])
    dark = np.zeros_like(lit[0])
    rig.video.unlink()
    login = rig.login("ada", PIN, PASSWORD)
    assert login.fell_through and "cannot find a camera" in login.output
    write_video(rig.video, [dark] * 30)
    login = rig.login("ada", PIN, PASSWORD)
    assert login.fell_through and "Face login: too dark\n" in login.output
    write_video(rig.video, [frame for photo in lit for frame in (dark, photo)])
    login = rig.login("ada", PIN)
    assert login.token == PASSWORD and "too dark" not in login.output
    infrared = [frame[..., 0].astype(np.uint16) << 2 for frame in lit]
    write_video(rig.video, infrared)
    assert rig.login("ada", PIN).token == PASSWORD


def test_idle_clients_are_capped_and_dropped_and_do_not_block_a_login(rig):
    with ExitStack() as stack:
        count = server.CONNECTIONS_PER_USER + 8
        idle = [stack.enter_context(rig.connect("eve")) for _ in range(count)]
        assert rig.login("ada", PIN).token == PASSWORD
        farewells = [connection.recv(100) for connection in idle]
    assert b"" in farewells
    assert any(b"too many connections" in farewell for farewell in farewells)


@pytest.mark.parametrize("junk", [b"\0\0", b"\xff\xff", b"GET / HTTP/1.0\r\n", b"\0\3abc"])
def test_junk_is_refused(running, junk):
    with running.connect("eve") as connection:
        connection.sendall(junk)
        assert protocol.parse_reply(connection.recv(4096)[2:]).status is Status.REFUSED


def test_running_out_of_descriptors_does_not_end_the_daemon(running):
    files = running.daemon.pid, resource.RLIMIT_NOFILE
    usual = resource.prlimit(*files)
    resource.prlimit(*files, (3, usual[1]))
    with running.connect() as connection:
        while running.daemon.poll() is None and "cannot accept" not in running.log.read_text():
            time.sleep(0.02)
        resource.prlimit(*files, usual)
        assert b"not enrolled" in client.exchange(connection, Request(Verb.STATUS, "eve")).text


def test_hanging_up_cancels_the_attempt(rig, shared):
    assert b"too dark" in hang_up(rig, "ada", PIN)
    rig.video.unlink()
    rig.show(sitting(shared)[5:])
    assert rig.login("ada", PIN).token == PASSWORD
    assert "(cancelled)" in rig.log.read_text()


def test_the_client_commands(rig, shared):
    def glancekey(action, *options, typed=""):
        command = [sys.executable, "-m", "glancekey", "login", action, "ada"]
        command += ["--socket", rig.socket, *options]
        done = subprocess.run(command, input=typed, capture_output=True, text=True)
        assert PASSWORD not in done.stdout + done.stderr
        return done.returncode

    both = "--password-fd", "0", "--pin-fd", "0"
    assert glancekey("status") == glancekey("revoke") == 0
    assert glancekey("status") == 2
    rig.show(sitting(shared))
    assert glancekey("enroll", *both, typed=f"wrong\n{PIN}\n") == 1
    assert glancekey("enroll", *both, typed=f"{PASSWORD}\n{PIN}\n") == 0
    assert glancekey("test", "--pin-fd", "0", typed=PIN) == 0
    assert glancekey("test", "--pin-fd", "0", typed=PASSWORD) == 1
    rig.set_password("ada", "new")
    assert glancekey("test", "--pin-fd", "0", typed=PIN) == 1
    assert glancekey("seal", *both, typed=f"new\n{PIN}\n") == 0
    assert rig.login("ada", PIN).token == "new"
    typed = f"new\n{PIN}\n830571\n"
    assert glancekey("change-pin", *both, "--new-pin-fd", "0", typed=typed) == 0
    assert rig.login("ada", "830571").token == "new"


def test_no_secret_reaches_the_log_or_the_store(rig):
    rig.login("ada", PIN)
    rig.login("ada", PASSWORD)
    rig.login(PASSWORD, "")
    assert "login 'ada' from uid 0: ok" in rig.log.read_text()
    for path in (rig.log, *rig.store.iterdir()):
        assert PIN.encode() not in path.read_bytes()
        assert PASSWORD.encode() not in path.read_bytes()
    assert "Traceback" not in rig.log.read_text()


def test_the_timeout_ends_a_search_that_has_budget_left(shared):
    with Rig() as rig:
        rig.set_password("ada", PASSWORD)
        rig.start("--timeout", "0.01")
        rig.enrol("ada", sitting(shared))
        rig.show(sitting(shared, stranger=True))
        assert rig.login("ada", PIN, PASSWORD).fell_through
        assert "no-match (no match in time)" in rig.log.read_text()
        rig.set_password("ada", "830571")  # which is tried after the search
        assert rig.ask(Verb.LOGIN, "ada", "830571").status is Status.IS_PASSWORD


def test_face_alone_needs_the_administrator_and_a_stopped_daemon_falls_through(shared):
    with Rig() as rig:
        rig.set_password("ada", PASSWORD)
        rig.start("--allow-no-pin", "--no-head-turn", "--timeout", "60")
        rig.enrol("ada", sitting(shared), pin=None)
        login = rig.login("ada", "")
        assert login.token == PASSWORD and not login.asked_pin
        rig.stop()
        assert not rig.socket.exists()
        assert rig.login("ada", PASSWORD).fell_through
        rig.start(activated=True)
        assert rig.login("ada", PASSWORD).fell_through
        assert b"without a PIN" in rig.ask(Verb.LOGIN, "ada").text
        assert not Store(rig.store).enrolment("ada").has_pin


@pytest.mark.parametrize(("pin", "options"), [(None, ["--allow-no-pin"]), (PIN, ["--head-turn"])])
def test_head_turns_reach_the_greeter_and_a_photo_does_not_log_in(shared, pin, options):
    folder = shared / "data/face-pose/calibration/p01"
    sweep = [folder / f"series1_tilt+0_pan{pan:+}.jpg" for pan in (0, -15, -30, -15, 0, 15, 30)]
    with Rig() as rig:
        rig.set_password("ada", PASSWORD)
        rig.start(*options, "--timeout", "60")
        rig.enrol("ada", [*sweep[2:], sweep[0]], pin=pin)
        still = rig.login("ada", pin or "", "not the password")
        assert not still.accepted and "Face login: turn " in still.output
        # A video cannot follow prompts. This one turns both ways, and too little at first to be
        # refused for turning the wrong one.
        rig.show([sweep[n] for n in (0, 1, 0, 5, 0, 1, 2, 1, 0, 5, 6)])
        login = rig.login("ada", pin or "")
        assert login.token == PASSWORD
        assert "turn left" in login.output and "turn right" in login.output
