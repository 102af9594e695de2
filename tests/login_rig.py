"""A daemon, accounts and PAM stacks in a throwaway folder. The machine's own are never used.

Accounts come from nss_wrapper and stacks from pam_wrapper; `make tools` unpacks both.
"""

import ctypes
import os
import shutil
import socket
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import pytest

from glancekey.daemon import client
from glancekey.daemon.protocol import Request, Status, Verb
from videos import frames_of, write_video

ROOT = Path(__file__).resolve().parent.parent
TOOLS = ROOT / "build/tools/login"
LIBRARIES = Path("usr/lib", sysconfig.get_config_var("MULTIARCH") or "")
PIN, PASSWORD = "206714", "corrèct horse"
FIRST_UID = 61000

# Enough of libsystemd to say that one marked process is remote and one marked user is away.
LOGIND = """
#include <stdio.h>
#include <string.h>
#include <unistd.h>
static int marked(const char *mark, long id) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s-%ld", FOLDER, mark, id);
    return access(path, F_OK) == 0;
}
int sd_booted(void) { return 1; }
int sd_pid_get_session(int pid, char **id) {
    return marked("remote", pid) ? (*id = strdup("7"), 0) : -61;
}
int sd_session_is_remote(const char *id) { return !strcmp(id, "7"); }
int sd_uid_get_seats(unsigned uid, int active, char ***seats) {
    return !active || !marked("away", uid);
}
"""


def missing() -> str | None:
    """Why the rig cannot run here, if it cannot."""
    if not (TOOLS / "usr/bin/pamtester").exists():
        return "needs pamtester and pam_wrapper; `make tools` unpacks them on Debian"
    return "needs root or a user namespace, as the daemon is root's" if os.geteuid() else None


def require_other_users() -> None:
    """A user namespace has only root in it, unless its maker has subordinate ids."""
    if Path("/proc/self/uid_map").read_text().split()[2:] == ["1"]:
        pytest.skip("acts as several users: needs root, or the uidmap package and /etc/subuid")


def control(jump: int) -> str:
    """The module's control field, as pam-auth-update makes it from our profile."""
    profile = (ROOT / "native/pam/config/glancekey.profile").read_text()
    return profile[profile.index("[") : profile.index("]") + 1].replace("=end", f"={jump}")


def sitting(shared: Path, *, stranger: bool = False) -> list[Path]:
    """Ten photos of one person."""
    people = sorted((shared / "data/face-orl/test").iterdir())
    return sorted(people[4 if stranger else 3].iterdir())


def hashed(password: str) -> str:
    """A shadow entry at the system's default method and cost."""
    crypt = ctypes.CDLL("libcrypt.so.1")
    crypt.crypt_gensalt.restype = crypt.crypt.restype = ctypes.c_char_p
    salt = crypt.crypt_gensalt(None, ctypes.c_ulong(0), None, 0)
    return crypt.crypt(password.encode(), salt).decode()


@contextmanager
def acting_as(uid: int) -> Iterator[None]:
    if uid:
        require_other_users()
    os.seteuid(uid)
    try:
        yield
    finally:
        os.seteuid(0)


def connect(path: Path, uid: int) -> socket.socket:
    """A connection that the kernel attributes to `uid`."""
    connection = socket.socket(socket.AF_UNIX)
    with acting_as(uid):
        connection.connect(str(path))
    connection.settimeout(120)
    return connection


@dataclass
class Login:
    accepted: bool
    output: str
    token: str | None  # what the module after pam_glancekey found in PAM_AUTHTOK
    typed: tuple[str, ...]

    @property
    def asked_pin(self) -> bool:
        return "Face PIN" in self.output

    @property
    def asked_password(self) -> bool:
        return "Password:" in self.output

    @property
    def fell_through(self) -> bool:
        """The password, typed last, logged in, and the next module saw nothing else."""
        return self.accepted and self.asked_password and self.token in (None, self.typed[-1])


class Rig:
    def __init__(self) -> None:
        # Not under pytest's folder or the checkout, which other users may be unable to enter.
        self.folder = Path(tempfile.mkdtemp(prefix="glancekey-"))
        self.folder.chmod(0o755)
        self.socket = self.folder / "socket"
        self.video = self.folder / "camera.avi"
        self.store = self.folder / "store"
        self.log = self.folder / "log"
        self.module = self.folder / "pam_glancekey.so"
        self.tools = Path(shutil.copytree(TOOLS, self.folder / "tools", symlinks=True))
        self.libraries = self.tools / LIBRARIES
        self.daemon: subprocess.Popen[bytes] | None = None
        self._accounts: dict[str, str] = {}
        (self.folder / "stacks").mkdir()
        (self.folder / "stacks/other").write_text("auth required pam_deny.so\n")
        shutil.copy(ROOT / "native/pam/config/password-stack", self.folder)
        (self.folder / "group").write_text(f"people:x:{FIRST_UID}:\n")
        self.set_password("root", PASSWORD)

        flags = [f"CPPFLAGS=-Werror -I{TOOLS}/usr/include", "LDLIBS=-l:libpam.so.0"]
        make = ["make", "-sC", ROOT / "native/pam", f"BUILD={self.folder}", *flags]
        subprocess.run(make, check=True)
        logind = ["-shared", "-fPIC", f'-DFOLDER="{self.folder}"', "-xc", "-"]
        output = ["-o", self.folder / "libsystemd.so.0"]
        subprocess.run(["cc", *logind, *output], input=LOGIND.encode(), check=True)

    def __enter__(self) -> "Rig":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        shutil.rmtree(self.folder)

    def uid(self, user: str) -> int:
        return 0 if user == "root" else FIRST_UID + list(self._accounts).index(user)

    def set_password(self, user: str, password: str | None) -> None:
        """Create or change an account. None locks it."""
        self._accounts[user] = "!" if password is None else hashed(password)
        passwd = self.folder / "passwd"
        # nss_wrapper reloads when the time of the file changes by a whole second.
        stamp = passwd.stat().st_mtime + 1 if passwd.exists() else 1
        passwd.write_text(
            "".join(
                f"{name}:{entry}:{self.uid(name)}:{FIRST_UID}::{self.folder}/{name}:/bin/sh\n"
                for name, entry in self._accounts.items()
            )
        )
        os.utime(passwd, (stamp, stamp))

    def show(self, photos) -> None:
        write_video(self.video, frames_of(photos))

    def enrol(self, user: str, photos: list[Path], pin: str | None = PIN) -> None:
        """Enrol afresh on the first five photos, and leave the others before the camera."""
        self.ask(Verb.REVOKE, user)
        self.show(photos[:5])
        reply = self.ask(Verb.ENROLL, user, pin, PASSWORD)
        assert reply.status is Status.OK, reply.text
        self.show(photos[5:])

    def environment(self) -> dict[str, str]:
        return {
            "LD_PRELOAD": str(self.libraries / "libnss_wrapper.so"),
            "NSS_WRAPPER_PASSWD": str(self.folder / "passwd"),
            "NSS_WRAPPER_GROUP": str(self.folder / "group"),
        }

    def start(self, *options: str, activated: bool = False) -> None:
        self.stop()
        command = [sys.executable, "-m", "glancekey", "daemon", "--store", self.store]
        command += ["--socket", self.socket, "--camera", self.video]
        command += ["--password-stack", self.folder / "password-stack", *options]
        if "--guard" not in options:  # never this machine's own TPM
            command += ["--guard", "none", "--seal-password"]
        environment = os.environ | self.environment() | {"LD_LIBRARY_PATH": str(self.folder)}
        with self.log.open("ab") as log, socket.socket(socket.AF_UNIX) as listener:
            if activated:  # as systemd does it
                listener.bind(str(self.socket))
                listener.listen()
                command = ["sh", "-c", 'LISTEN_PID=$$ LISTEN_FDS=1 exec "$@" 3<&0', "-", *command]
            handed = listener.fileno() if activated else subprocess.DEVNULL
            self.daemon = subprocess.Popen(
                command, env=environment, stdin=handed, stdout=log, stderr=log
            )
        while self.daemon.poll() is None:
            with suppress(client.DaemonError):  # its socket appears a moment before it listens
                self.ask(Verb.STATUS, "root")
                return
            time.sleep(0.05)
        raise AssertionError(self.log.read_text())

    def stop(self) -> None:
        if self.daemon:
            self.daemon.terminate()
            assert self.daemon.wait(60) == 0, self.log.read_text()
            self.daemon = None

    def ask(self, verb, user, pin=None, password="", **options):
        return client.ask(Request(verb, user, pin, password.encode()), self.socket, **options)

    def connect(self, caller: str = "root") -> socket.socket:
        return connect(self.socket, self.uid(caller))

    def pamtester(self, stack, arguments, typed, *, caller="root", environment=None) -> tuple:
        if caller != "root":
            require_other_users()
        (self.folder / "stacks/test").write_text(stack)
        variables = self.environment() | (environment or {})
        variables["LD_PRELOAD"] += f" {self.libraries}/libpam_wrapper.so"
        variables |= {"PAM_WRAPPER": "1", "PAM_WRAPPER_SERVICE_DIR": str(self.folder / "stacks")}
        done = subprocess.run(
            [self.tools / "usr/bin/pamtester", *arguments],
            input="".join(f"{line}\n" for line in typed),
            env=variables,
            user=self.uid(caller),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            timeout=120,
        )
        assert done.returncode in (0, 1), done
        return done.returncode == 0, done.stdout

    def login(self, user, *typed, options="timeout=100", items=(), **how) -> Login:
        """Debian's common-auth as our two profiles make it, with a witness after the module."""
        module = f"{self.module} socket={self.socket} {options}"
        witness = (
            f"auth optional {self.libraries}/pam_wrapper/pam_get_items.so\n"
            "auth optional pam_exec.so quiet stdout /usr/bin/env\n"
        )
        stack = (
            f"auth {control(4)} {module}\n"
            f"{witness}"
            "auth [success=3 default=ignore] pam_unix.so nodelay try_first_pass\n"
            "auth requisite pam_deny.so\n"
            f"{witness}"
            "auth required pam_permit.so\n"
            f"auth optional {module} reseal\n"
        )
        arguments = [*(f"-I{item}" for item in items), "test", user, "authenticate", "setcred"]
        accepted, output = self.pamtester(stack, arguments, typed, **how)
        _, found, rest = output.partition("PAM_AUTHTOK=")
        return Login(accepted, output, rest.splitlines()[0] if found else None, typed)
