"""pam_glancekey.so against scripted daemons that misbehave."""

import socket
import threading
import time
from contextlib import ExitStack, contextmanager, suppress

import pytest

from glancekey.daemon import client, protocol
from glancekey.daemon.protocol import Reply, Status, Verb
from login_rig import PASSWORD, PIN, Rig, acting_as

pytestmark = pytest.mark.pam


@pytest.fixture(scope="module")
def rig():
    with Rig() as rig:
        for user in ("ada", "eve"):
            rig.set_password(user, PASSWORD)
        yield rig


@contextmanager
def listener(rig, owner="root", backlog=8):
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(rig.socket))
        try:
            with acting_as(rig.uid(owner)):
                server.listen(backlog)
            yield server
        finally:
            rig.socket.unlink()


@contextmanager
def scripted(rig, *script, owner="root"):
    """Answers each connection with the next bytes or function, and yields what it was sent."""
    heard = []

    def serve():
        for step in script:
            with suppress(OSError), server.accept()[0] as connection:
                if callable(step):
                    step(connection)
                else:
                    heard.append(connection.recv(8192))
                    connection.sendall(step)
        with suppress(OSError):
            server.shutdown(socket.SHUT_RDWR)  # or the module would wait for each further answer

    with listener(rig, owner) as server:
        thread = threading.Thread(target=serve)
        thread.start()
        try:
            yield heard
        finally:
            with suppress(OSError):
                server.shutdown(socket.SHUT_RDWR)
            thread.join()


def say(status, text=""):
    return protocol.encode_reply(Reply(status, text.encode()))


NEEDS_PIN, SUCCESS = say(Status.NEEDS_PIN), say(Status.OK, PASSWORD)


def test_requests_are_what_the_daemon_parses(rig):
    with scripted(rig, NEEDS_PIN, say(Status.HINT, "100%s dark") + SUCCESS) as heard:
        login = rig.login("ada", PIN)
    assert (login.accepted, login.token, login.asked_password) == (True, PASSWORD, False)
    assert "100%s dark" in login.output
    assert heard == [
        protocol.encode_request(protocol.Request(Verb.STATUS, "ada")),
        protocol.encode_request(protocol.Request(Verb.LOGIN, "ada", PIN)),
    ]


def test_a_listener_that_is_not_root_hears_nothing(rig):
    with scripted(rig, NEEDS_PIN, SUCCESS, owner="eve") as heard:
        login = rig.login("ada", PASSWORD)
        with pytest.raises(client.DaemonError, match="not root's"):
            rig.ask(Verb.SEAL, "ada", PIN, PASSWORD)
    assert login.fell_through and not login.asked_pin
    assert not any(heard)


@pytest.mark.parametrize(
    "reply",
    [
        b"",
        b"\0\0",
        b"\xff\xff" + b"ok\0" * 4000,
        b"\0\3ok\0",
        b"\0\4ok\0x",
        b"\0\5ok\0\0\0",
        b"\0\6okay\0\0",
        b"\x10\0" + b"o" * 4096,
        SUCCESS[:-1],
        say(Status.HINT, "ok"),
        NEEDS_PIN,
    ],
    ids=lambda reply: repr(reply[:12]),
)
def test_a_malformed_reply_falls_through(rig, reply):
    with scripted(rig, NEEDS_PIN, reply):
        assert rig.login("ada", PIN, PASSWORD).fell_through


def endless_hints(connection):
    while True:
        connection.sendall(say(Status.HINT, "no face"))
        time.sleep(0.05)


def drip(connection):
    for byte in say(Status.OK, "x" * 4000):
        connection.sendall(bytes([byte]))
        time.sleep(0.05)


def silence(connection):
    while connection.recv(8192):
        pass


@pytest.mark.parametrize("stall", [endless_hints, drip, silence])
def test_one_deadline_covers_the_whole_exchange(rig, stall):
    with scripted(rig, NEEDS_PIN, stall):
        assert rig.login("ada", PIN, PASSWORD, options="timeout=1").fell_through


def test_a_full_queue_times_out(rig):
    with listener(rig, backlog=0), ExitStack() as waiting:
        with suppress(BlockingIOError):
            while True:
                waiter = waiting.enter_context(socket.socket(socket.AF_UNIX))
                waiter.setblocking(False)
                waiter.connect(str(rig.socket))
        assert rig.login("ada", PASSWORD, options="timeout=1").fell_through


def test_a_daemon_that_hangs_up_raises_no_sigpipe(rig):
    # The hang-up races with the module's send, so it gets several chances to come first.
    with scripted(rig, *[lambda connection: connection.shutdown(socket.SHUT_RDWR)] * 40):
        stack = f"auth optional {rig.module} socket={rig.socket}\n" * 40
        stack += "auth required pam_permit.so\n"
        accepted, _ = rig.pamtester(stack, ["test", "ada", "authenticate"], [])
    assert accepted


@pytest.mark.parametrize(
    "how",
    [
        {"items": ["rhost=far.example"]},
        {"items": ["rhost=localhost", "tty=ssh"]},
        {"environment": {"SSH_CONNECTION": "yes"}},
        {"options": "timeout=0"},
        {"options": "timeout=5s"},
        {"options": "socket=relative"},
        {"options": "tiemout=5"},
    ],
    ids=str,
)
def test_remote_sessions_and_bad_options_never_reach_the_daemon(rig, how):
    with scripted(rig, NEEDS_PIN, SUCCESS) as heard:
        assert rig.login("ada", PASSWORD, **how).fell_through
    assert heard == []


def test_localhost_is_not_remote(rig):
    with scripted(rig, NEEDS_PIN, SUCCESS):
        assert rig.login("ada", PIN, items=["rhost=localhost"]).token == PASSWORD


def test_an_empty_pin_skips_the_camera(rig):
    with scripted(rig, NEEDS_PIN, SUCCESS) as heard:
        assert rig.login("ada", "", PASSWORD).fell_through
    assert [protocol.parse_request(body[2:]).verb for body in heard] == [Verb.STATUS, Verb.CHECK]


@pytest.mark.parametrize(
    ("typed", "verdict", "token"),
    [(PASSWORD, Status.IS_PASSWORD, PASSWORD), (PIN, Status.NO_MATCH, None)],
)
def test_a_login_that_times_out_still_tells_the_password_from_the_pin(rig, typed, verdict, token):
    with scripted(rig, NEEDS_PIN, silence, say(verdict)):
        login = rig.login("ada", typed, typed, options="timeout=1")
    assert (login.accepted, login.token) == (bool(token), token)


def test_a_name_too_long_to_send_fails(rig):
    with scripted(rig, SUCCESS, SUCCESS) as heard:
        assert not rig.login("a" * 5000, PASSWORD).accepted
    assert not any(heard)


@pytest.mark.parametrize("items", [[], ["-Irhost=far.example"]])
def test_as_a_required_factor_it_fails_closed(rig, items):
    stack = f"auth required {rig.module} socket={rig.socket}\nauth required pam_permit.so\n"
    accepted, _ = rig.pamtester(stack, [*items, "test", "ada", "authenticate"], [])
    assert not accepted


def test_the_reseal_line_admits_nobody(rig):
    stack = f"auth sufficient {rig.module} socket={rig.socket} reseal\n"
    with scripted(rig, SUCCESS):
        accepted, _ = rig.pamtester(stack, ["test", "ada", "authenticate"], [])
    assert not accepted
