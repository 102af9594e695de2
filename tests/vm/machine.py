"""A Debian under qemu, with no KVM and no network: its shell, its keyboard and its screen."""

import json
import re
import select
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import cv2

ROOT = Path(__file__).resolve().parents[2]
IMAGE = ROOT / "build/vm"
SCREENSHOTS = IMAGE / "screenshots"
PATIENCE = 1200

_KERNEL = "root=/dev/vda rw quiet console=ttyS0 systemd.debug_shell=ttyS1 consoleblank=0"
_QUICKER = "mitigations=off norandmaps init_on_alloc=0 cryptomgr.notests"  # under emulation
_KEYS = {" ": "spc", "\n": "ret", "\t": "tab", "-": "minus", "/": "slash", ".": "dot"}
_KEYS |= {"=": "equal", ";": "semicolon", "'": "apostrophe"}
_SHIFTED = {"$": "4", "?": "slash", "_": "minus", "@": "2", "|": "backslash", ">": "dot"}


def overlay(base: Path, path: Path) -> Path:
    """A disk that starts as `base`, and leaves it unchanged."""
    kind = "qcow2" if base.suffix == ".qcow2" else "raw"
    subprocess.run(["qemu-img", "create", "-qf", "qcow2", "-F", kind, "-b", base, path], check=True)
    return path


def until(look, what):
    deadline, pause = time.monotonic() + PATIENCE / 2, 0.2
    while not (seen := look()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(pause := min(1.5 * pause, 3))  # looking takes from the guest's one CPU
    return seen


class Machine:
    """`files` is a disk that the guest finds at /mnt."""

    def __init__(self, disk: Path, files: Path, *options: str) -> None:
        self.disk, self._files, self._options = disk, files, options
        self._qemu = None

    def __enter__(self):
        try:
            self.boot()
        except BaseException:
            self.cut_power()
            raise
        return self

    def __exit__(self, *_):
        self.cut_power()

    def power_on(self, *options):
        with tempfile.TemporaryDirectory() as folder:
            listeners = {name: socket.socket(socket.AF_UNIX) for name in ("qmp", "agent")}
            for name, listener in listeners.items():
                listener.bind(f"{folder}/{name}")
                listener.listen()
                listener.settimeout(60)
            self._qemu = subprocess.Popen(
                [
                    *("qemu-system-x86_64", "-accel", "tcg", "-cpu", "Nehalem", "-smp", "1"),
                    *("-m", "2G", "-nodefaults", "-nic", "none", "-vga", "std", "-display", "none"),
                    *("-kernel", IMAGE / "kernel", "-initrd", IMAGE / "initrd"),
                    *("-append", f"{_KERNEL} {_QUICKER}"),
                    *("-drive", f"file={self.disk},if=virtio,cache=unsafe,id=root"),
                    *("-drive", f"file={self._files},if=virtio,format=raw,readonly=on"),
                    *("-device", "virtio-tablet", "-device", "virtio-rng"),
                    *("-qmp", f"unix:{folder}/qmp"),
                    *("-serial", f"file:{IMAGE}/console.log", "-serial", f"unix:{folder}/agent"),
                    *self._options,
                    *options,
                ]
            )
            monitor, self._agent_socket = map(_accept, listeners.values())
        self._monitor, self._agent = (
            end.makefile("rw", errors="replace", newline="\n")
            for end in (monitor, self._agent_socket)
        )
        self._monitor.readline()
        self.qmp("qmp_capabilities")

    def boot(self):
        self.power_on()
        prompt = ""
        while not prompt.endswith("# "):
            prompt += self._agent.read(1)
            assert self._qemu.poll() is None, "qemu has ended"
        print("mount -r /dev/vdb /mnt && exec python3 /mnt/agent.py", file=self._agent, flush=True)
        while self._agent.readline().strip() != "listening":
            assert self._qemu.poll() is None, "qemu has ended"
        self.wait("systemctl is-active multi-user.target")

    def shut_down(self):
        self.start("sync; systemctl poweroff")
        assert self._qemu.wait(PATIENCE) == 0
        self.cut_power()

    def cut_power(self):
        if self._qemu:
            self._qemu.kill()
            self._qemu.wait()
            self._qemu = None

    def keep_disk(self, successor: Path) -> Path:
        """The disk as it now is. The machine runs on, on `successor`."""
        self.run("sync")
        self.qmp("blockdev-snapshot-sync", device="root", **{"snapshot-file": str(successor)})
        kept, self.disk = self.disk, successor
        return kept

    def qmp(self, command, **arguments):
        message = json.dumps({"execute": command, "arguments": arguments})
        print(message, file=self._monitor, flush=True)
        while "event" in (reply := json.loads(self._monitor.readline())):
            pass
        assert "return" in reply, reply
        return reply["return"]

    def start(self, command):
        print(json.dumps(command), file=self._agent, flush=True)

    def attempt(self, command):
        """The status and the output of a shell command, run as root."""
        self.start(command)
        return self.outcome()

    def has_outcome(self):
        return bool(select.select([self._agent_socket], [], [], 0)[0])

    def outcome(self):
        return tuple(json.loads(self._agent.readline()))

    def run(self, command):
        status, output = self.attempt(command)
        assert status == 0, f"{command}\n{output}"
        return output.strip()

    def read(self, path):
        return self.attempt({"read": path})[1]

    def succeeds(self, command):
        return self.attempt(command)[0] == 0

    def wait(self, command):
        until(lambda: self.succeeds(command), command)

    def press(self, *keys):
        self.qmp("send-key", keys=[{"type": "qcode", "data": key} for key in keys])
        time.sleep(0.12)

    def type(self, text):
        for character in text:
            if character in _SHIFTED or character.isupper():
                self.press("shift", _SHIFTED.get(character, character.lower()))
            else:
                self.press(_KEYS.get(character, character))

    def click(self, across, down):
        """At shares of the screen's width and height."""
        place = [
            {"axis": "x", "value": int(across * 32767)},
            {"axis": "y", "value": int(down * 32767)},
        ]
        self.qmp("input-send-event", events=[{"type": "abs", "data": data} for data in place])
        for pressed in (True, False):
            time.sleep(0.3)
            button = {"button": "left", "down": pressed}
            self.qmp("input-send-event", events=[{"type": "btn", "data": button}])

    def settle(self):
        """Wait until the screen shows something, and has stood still for a few seconds."""
        seen = []

        def still():
            time.sleep(2)
            seen.append(cv2.imread(str(self.screenshot("latest"))))
            same = [
                old.shape == seen[-1].shape and (old != seen[-1]).mean() < 0.002
                for old in seen[-3:]
            ]
            return len(same) == 3 and all(same) and (seen[-1] > 0).mean() > 0.01

        until(still, "the screen to rest")

    def screenshot(self, name):
        SCREENSHOTS.mkdir(exist_ok=True)
        self.qmp("screendump", filename=str(path := SCREENSHOTS / f"{name}.png"), format="png")
        return path


def _accept(listener):
    with listener:
        connection = listener.accept()[0]
    connection.settimeout(PATIENCE)
    return connection


class Console:
    """A person at a text console: real keys in, and the real screen out."""

    def __init__(self, machine: Machine, number: int = 2) -> None:
        self._machine, self._number = machine, number
        machine.run(f"chvt {number}; systemctl restart getty@tty{number}")
        self.expect("vm login:$")

    def text(self):
        screen = self._machine.read(f"/dev/vcsa{self._number}")
        width, cells = ord(screen[1]), screen[4::2]  # each character is followed by its colour
        lines = (cells[start : start + width] for start in range(0, len(cells), width))
        return "\n".join(line.rstrip() for line in lines).strip()

    def expect(self, pattern):
        """Wait for the pattern, or fail as soon as the screen rests at some other prompt."""
        deadline, last, resting = time.monotonic() + PATIENCE, "", 0
        while not re.search(pattern, text := self.text()):
            resting = (
                resting + 1 if text == last and re.search(r"(\$|login:|assword:)$", text) else 0
            )
            assert resting < 100 and time.monotonic() < deadline, f"no {pattern!r} in:\n{text}"
            last = text
            time.sleep(1)
        return text

    def answer(self, prompt, text):
        asked = self.expect(f"{prompt}$")
        time.sleep(0.3)  # a program may flush the input after it has printed its prompt
        self._machine.type(f"{text}\n")
        until(lambda: self.text() != asked, "a reply")  # or the next answer might take this prompt

    def run(self, command, *answers):
        """Type a command, then each (prompt, answer). Gives its status and what it printed."""
        self.expect(r"\$$")
        self._machine.run(f"printf '\\033[H\\033[2J' >/dev/tty{self._number}")
        self._machine.type(f"{command};echo =$?\n")
        for prompt, text in answers:
            self.answer(prompt, text)
        text = self.expect(r"=\d+\n.*\$$")
        return int(re.findall(r"=(\d+)\n", text)[-1]), text
