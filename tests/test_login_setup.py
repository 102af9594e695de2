"""The files that `make -C native/pam install` ships, and a real GNOME Keyring."""

import os
import subprocess
import time
from contextlib import ExitStack

import pytest

from login_rig import FIRST_UID, PASSWORD, PIN, ROOT, TOOLS, Rig, require_other_users, sitting

pytestmark = pytest.mark.pam

BUS = """<busconfig><type>session</type><listen>unix:path={}/bus</listen><policy context="default">
<allow own="*"/><allow send_destination="*"/><allow receive_sender="*"/></policy></busconfig>"""


def test_install_copies_the_files_and_uninstall_removes_everything(tmp_path):
    with Rig() as rig:
        make = ["make", "-sC", ROOT / "native/pam", f"BUILD={rig.folder}", f"DESTDIR={tmp_path}"]
        subprocess.run([*make, "install"], check=True)
    installed = {path.name for path in tmp_path.rglob("*") if path.is_file()}
    assert {"pam_glancekey.so", "glancekey.service", "glancekey.socket", "glancekey"} <= installed
    (unit,) = tmp_path.rglob("glancekey.service")
    assert "ExecStart=/opt/glancekey/bin/glancekey daemon" in unit.read_text()
    subprocess.run([*make, "uninstall"], check=True)
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_gnome_keyring_unlocks_at_a_face_login(shared):
    if not (TOOLS / "usr/bin/gnome-keyring-daemon").exists():
        pytest.skip("needs dbus-daemon and GNOME Keyring; `make tools` unpacks them on Debian")
    with Rig() as rig:
        rig.set_password("ada", PASSWORD)
        rig.start("--timeout", "60")
        rig.enrol("ada", sitting(shared))
        desktop = Desktop(rig)
        with desktop:  # the first login creates the keyring, and the bus sees it from the next
            desktop.log_in("", PASSWORD)
        with desktop:
            desktop.log_in("", PASSWORD)
            desktop.secret_tool("store", "--label=mail", "service", "mail", typed="s3cret")
            assert desktop.lookup() == "s3cret"
        assert b"s3cret" not in (desktop.home / ".local/share/keyrings/login.keyring").read_bytes()

        with desktop:  # as after a reboot
            assert desktop.lookup() == ""
            desktop.log_in("000000", "wrong")
            assert desktop.lookup() == ""
            desktop.log_in(PIN)
            assert desktop.lookup() == "s3cret"


class Desktop:
    """Ada's session bus and keyring daemon, in a throwaway home."""

    def __init__(self, rig):
        require_other_users()
        self.rig = rig
        self.home = rig.folder / "ada"
        self.home.mkdir(0o700)
        os.chown(self.home, rig.uid("ada"), FIRST_UID)
        (self.home / "bus.conf").write_text(BUS.format(self.home))
        environment = rig.environment() | {
            "HOME": str(self.home),
            "XDG_RUNTIME_DIR": str(self.home),
            "DBUS_SESSION_BUS_ADDRESS": f"unix:path={self.home}/bus",
            "LD_LIBRARY_PATH": f"{rig.libraries}:{rig.tools}/lib/{rig.libraries.name}",
            "PATH": f"{rig.tools}/usr/bin:/usr/bin",
        }
        self.as_ada = {"env": environment, "user": rig.uid("ada"), "group": FIRST_UID, "cwd": "/"}
        self.running = ExitStack()

    def __enter__(self):
        self._start("bus", "dbus-daemon", f"--config-file={self.home}/bus.conf")
        self._start("keyring/control", "gnome-keyring-daemon", "--foreground", "-c", "secrets")
        owner = ["dbus-send", "--print-reply", "--dest=org.freedesktop.secrets", "/"]
        ping = [*owner, "org.freedesktop.DBus.Peer.Ping"]
        wait_until(lambda: not subprocess.run(ping, capture_output=True, **self.as_ada).returncode)

    def __exit__(self, *_):
        self.running.close()

    def _start(self, socket, *command):
        (self.home / socket).unlink(missing_ok=True)
        process = self.running.enter_context(subprocess.Popen(command, **self.as_ada))
        self.running.callback(process.terminate)
        wait_until((self.home / socket).exists)

    def log_in(self, *typed):
        """The order of Debian's gdm-password."""
        (keyring,) = self.rig.tools.rglob("pam_gnome_keyring.so")
        stack = (
            f"auth [success=2 default=ignore] {self.rig.module} socket={self.rig.socket}\n"
            "auth [success=1 default=ignore] pam_unix.so nodelay try_first_pass\n"
            "auth requisite pam_deny.so\n"
            "auth required pam_permit.so\n"
            f"auth optional {keyring}\n"
        )
        environment = {"XDG_RUNTIME_DIR": str(self.home)}
        self.rig.pamtester(stack, ["test", "ada", "authenticate"], typed, environment=environment)

    def secret_tool(self, *arguments, typed=""):
        command = ["secret-tool", *arguments]
        options = {"input": typed, "stdout": subprocess.PIPE, "text": True, "timeout": 60}
        return subprocess.run(command, **options, **self.as_ada).stdout

    def lookup(self):
        return self.secret_tool("lookup", "service", "mail")


def wait_until(ready):
    deadline = time.monotonic() + 30
    while not ready():
        assert time.monotonic() < deadline
        time.sleep(0.05)
