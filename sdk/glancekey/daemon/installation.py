"""The daemon as it is installed on this machine: its settings, its units and PAM's use of it."""

import os
import re
import shlex
import subprocess
from itertools import pairwise
from pathlib import Path

from glancekey.basics.files import replacing
from glancekey.errors import BadInput

SETTINGS = Path("/etc/default/glancekey")
PAM = Path("/etc/pam.d")
STORE = Path("/var/lib/glancekey")
CAMERA = "GLANCEKEY_CAMERA"
DEFAULT_CAMERA = "/dev/video0"
_UNITS = "glancekey.socket", "glancekey.service"
_PROFILES = "glancekey", "glancekey-reseal"


def is_installed() -> bool:
    return (PAM / "glancekey").exists()


def option(name: str) -> str | None:
    """The value that the administrator gave the daemon for `--name`."""
    words = shlex.split(_setting("OPTIONS").replace(f"--{name}=", f"--{name} "))
    values = [value for flag, value in pairwise(words) if flag == f"--{name}"]
    return values[-1] if values else None


def camera() -> str | None:
    """The camera that was chosen, if one was."""
    return option("camera") or _setting(CAMERA) or None


def set_camera(source: str) -> None:
    if option("camera"):
        raise BadInput(f"OPTIONS in {SETTINGS} names a camera; change or remove it there")
    if "'" in source or not source.isprintable():
        raise BadInput("a camera's name cannot hold a quote or a control character")
    lines = [line for line in _lines(SETTINGS) if not line.lstrip().startswith(f"{CAMERA}=")]
    with replacing(SETTINGS) as file:
        file.write(os.fsencode("\n".join([*lines, f"{CAMERA}='{source}'", ""])))


def start() -> None:
    """Start the daemon afresh, now and at every boot."""
    _run("systemctl", "reset-failed", *_UNITS, must=False)
    _run("systemctl", "enable", "--now", _UNITS[0])
    _run("systemctl", "enable", _UNITS[1])
    _run("systemctl", "restart", _UNITS[1])


def stacks() -> list[Path]:
    """The PAM files that offer face login."""
    line = re.compile(r"[^#]*\bpam_glancekey\.so\b(?!.*\breseal\b)")
    return [
        path
        for path in sorted(PAM.glob("*"))
        if not path.name.endswith((".pam-old", ".dpkg-old", "~"))
        if any(map(line.match, _lines(path)))
    ]


def switch(on: bool) -> None:
    """Add the module to the stack that all services share, or take it out."""
    _run("pam-auth-update", "--package", "--enable" if on else "--remove", *_PROFILES)
    # It reports no error when it declines to touch files that were edited by hand.
    if (PAM / "common-auth" in stacks()) != on:
        raise BadInput(
            f"{PAM}/common-* were edited by hand, so nothing was changed; edit common-auth as "
            "login.md shows, or let `pam-auth-update --force` replace them"
        )


def _setting(name: str) -> str:
    values = [line.partition("=") for line in _lines(SETTINGS)]
    value = {key.strip(): value for key, _, value in values}.get(name, "")
    try:
        return " ".join(shlex.split(value))
    except ValueError:
        raise BadInput(f"{name} in {SETTINGS} has a quote that does not close") from None


def _lines(path: Path) -> list[str]:
    try:
        return os.fsdecode(path.read_bytes()).splitlines()
    except (FileNotFoundError, IsADirectoryError, PermissionError):
        return []


def _run(*command: str, must: bool = True) -> None:
    environment = os.environ | {
        "DEBIAN_FRONTEND": "noninteractive",
        "PATH": "/usr/sbin:/usr/bin:/sbin:/bin",
    }
    try:
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
    except FileNotFoundError:
        raise BadInput(f"this machine has no {command[0]}; login.md has the steps") from None
    if must and done.returncode:
        raise BadInput(f"`{' '.join(command)}` failed: {done.stderr.strip()}")
