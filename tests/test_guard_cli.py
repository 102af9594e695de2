"""Guards from the command line."""

import subprocess
import sys

import pytest

import guards
from test_cli import folders, run  # noqa: F401

# ruff: noqa: F811
PIN = "206714"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with guards.GuardServer(tmp_path_factory.mktemp("server")) as running:
        yield running


def test_a_fleet(run, server, tmp_path, monkeypatch):
    monkeypatch.setenv("GLANCEKEY_GUARD_DATABASE", server.database)
    token, file, there = tmp_path / "token", tmp_path / "ada", f"--store {tmp_path / 'there'}"
    run(f"guard add-device kiosk {token}")
    assert "exists" in run(f"guard add-device another {token}", 2)
    kiosk, office = f"--guard {server.url} --guard-token {token}", " ".join(server.options)
    assert run(f"enroll ada enrol --bundle iris {kiosk} --json", pin=PIN)["guard"] == "server"
    run(f"seal ada disk probe {kiosk}", stdin=b"open sesame", pin=PIN)
    assert "guarded by a server" in run("verify ada probe", 2)
    assert "--guard-token" in run(f"verify ada probe --guard {server.url}", 2, pin=PIN)
    run(f"export-user ada {file}")
    assert {path.stat().st_mode & 0o777 for path in (token, file)} == {0o600}
    run(f"import-user {file} {there}")

    run("guard revoke-device kiosk")
    assert "refuses this device" in run(f"verify ada probe {kiosk}", 2, pin=PIN)
    assert run(f"unseal ada disk probe {there} {office}", pin=PIN) == b"open sesame"
    assert b"kiosk" in run("guard devices") and b"guard: server" in run("users")
    assert [row["user"] for row in run("guard users --json")] == ["ada"]
    assert run("guard audit --last 1 --user ada --json")[0]["event"] == "login"

    assert "copies open" in run(f"revoke ada --discard-secrets {kiosk}", 2)
    assert "ada" in run("guard sweep", 2)
    run(f"revoke ada {office}")
    run("guard sweep")
    assert "no longer has" in run(f"verify ada probe {there} {office}", 2, pin=PIN)
    assert "no user called" in run("guard revoke-user ada", 2)


def test_changing_guards(run, server, tmp_path):
    code = run("enroll ada enrol --bundle iris --recovery-code --json", pin=PIN)["recovery_code"]
    key = run("verify ada probe --derive disk", pin=PIN)
    with guards.SoftwareTpm(tmp_path / "tpm") as tpm:
        chip, remote = " ".join(tpm.options), " ".join(server.options)
        run(f"change-guard ada enrol {chip.replace('--', '--new-')}", pin=PIN)
        assert run(f"verify ada probe --derive disk {chip}", pin=PIN) == key
        run(f"change-guard ada enrol {chip} {remote.replace('--', '--new-')}", pin=PIN)
        assert run(f"verify ada probe --derive disk {remote}", pin=PIN) == key
        assert tpm.latches() == 0
    with server.stopped():
        assert "cannot reach" in run(f"rotate ada enrol {remote}", 2, pin=PIN)
        run("change-guard ada enrol --new-guard none", recover=code, new_pin=PIN)
    assert run("verify ada probe --derive disk", pin=PIN) == key
    assert "ada" in run("guard sweep", 2)
    run("guard sweep --abandon")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("guard serve --host guard.example", "only for loopback"),
        ("guard serve --cert missing", "go together"),
        ("guard serve --cert missing --key missing", "cannot use missing"),
        ("guard serve --database mysql://127.0.0.1/guard", "postgresql://"),
        ("guard users --database postgresql://ada:secret@127.0.0.1/guard", "put the password"),
        ("guard users --database missing", "no guard database"),
        ("guard users --database enrol", "unable to open"),
        ("enroll ada enrol --bundle iris --guard chip", "a guard is"),
        (
            "enroll ada enrol --bundle iris --guard http://a.example --guard-token enrol/0.png",
            "HTTP",
        ),
        (
            f"enroll ada enrol --bundle iris --guard tpm --guard-token gk1_secret{'x' * 37}",
            "give a file",
        ),
        ("import-user enrol/0.png", "does not start"),
    ],
)
def test_bad_input_is_named(run, tmp_path, line, cause):
    message = run(line, 2)
    assert cause in message and "secret" not in message and not (tmp_path / "store").exists()


def test_the_server_starts_with_no_set_up(tmp_path, monkeypatch, run):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    command = [sys.executable, "-m", "glancekey", "guard", "serve", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = process.stdout.readline().split()[-1]
            run(f"guard add-device laptop {tmp_path / 'token'}")
            assert url.startswith("http://127.0.0.1:")
            assert len(guards.Server(url, (tmp_path / "token").read_text()).identify()) == 32
        finally:
            process.terminate()


def test_a_login_with_no_guard_loads_none(run, folders):
    run("enroll ada enrol --bundle iris --no-pin")
    script = """
import sys
from glancekey.cli import main
assert main(["verify", "ada", "probe"]) == 0
assert not [name for name in sys.modules if name.startswith(("glancekey.guard", "voprf", "tpm2"))]
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=folders)
