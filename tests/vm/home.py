"""Ada's machine: its cameras, its disks, and the things that she does at it."""

import shutil
import subprocess
from pathlib import Path

import cv2
import numpy as np

from login_rig import PIN, sitting
from vm.machine import ROOT, Console, Machine, until

PASSWORD = "first horse"
PACKAGE = "/mnt/glancekey.deb"
PIN_PROMPT, PASSWORD_PROMPT = "Face PIN or password:", "(Password|password for ada):"
# Emulation is some thirty times slower than the machine that runs it.
DAEMON_SECONDS, MODULE_SECONDS = 10, 300


def pack(shared: Path, folder: Path) -> Path:
    """The disk that the guest finds at /mnt."""
    files = Path(shutil.copytree(Path(__file__).parent / "guest", folder / "files"))
    shutil.copy(
        max((ROOT / "dist").glob("*.deb"), key=lambda p: p.stat().st_mtime), files / "glancekey.deb"
    )
    shutil.copytree(shared / "models", files / "models", copy_function=shutil.copyfile)
    for name in ("crashes.py", "stand_in.py"):
        shutil.copy(ROOT / "tests" / name, files)
    (files / "scenes").mkdir()
    ada, stranger = sitting(shared), sitting(shared, stranger=True)
    for name, photos in {"enrolling": ada[:5], "ada": ada[5:], "stranger": stranger}.items():
        frames = [cv2.imread(str(photo), cv2.IMREAD_GRAYSCALE) for photo in photos]
        (files / "scenes" / name).write_bytes(
            np.pad(frames, ((0, 0), (0, 0), (2, 2)), "edge").tobytes()
        )
    (files / "scenes/dark").write_bytes(bytes(96 * 112))
    subprocess.run(["mke2fs", "-qt", "ext4", "-d", files, folder / "files.img", "1G"], check=True)
    return folder / "files.img"


class Home(Machine):
    def plug_in(self):
        """A colour camera at /dev/video10 and an infrared one at /dev/video11."""
        self.show("ada")
        self.run("modprobe v4l2loopback video_nr=10,11 exclusive_caps=1,1 max_buffers=4")
        self.run("systemd-run --unit cameras --collect --nice -15 python3 /mnt/cameras.py")
        self.wait("grep -q GREY /sys/class/video4linux/video11/format")

    def unplug(self):
        self.run("systemctl stop cameras; udevadm settle; modprobe -r v4l2loopback")

    def show(self, scene):
        self.run(f"echo {scene} >/run/scene.new; mv /run/scene.new /run/scene")

    def allow_for_emulation(self):
        """Lengthen the module's timeout, as an administrator of a slow machine would."""
        self.run(
            rf"sed -i -E 's/(pam_glancekey.so)( timeout=[0-9]+)?/\1 timeout={MODULE_SECONDS}/' "
            "/etc/pam.d/common-auth"
        )

    def wait_for_daemon(self):
        self.run("systemctl is-active glancekey")
        self.wait("journalctl -b -q _PID=$(systemctl show -P MainPID glancekey) | grep ready:")

    def strikes(self):
        return int(self.run("faillock --user ada | grep -c ' V$' || true"))

    def journal(self):
        """The daemon's lines about requests, since this boot."""
        return self.run(
            "journalctl -b -q -u glancekey -o cat | grep ' from uid ' || true"
        ).splitlines()

    def next_in_journal(self, count):
        return until(lambda: self.journal()[count:], "the daemon's answer")[0]

    def pam_changes(self):
        """Since before the package was installed."""
        return self.run("diff -r /root/pam.d /etc/pam.d || true")

    def reboot(self):
        self.shut_down()
        self.boot()
        self.plug_in()
        self.wait_for_daemon()

    def log_in(self, *answers):
        """At a text console, by face unless other (prompt, answer)s are given."""
        console = Console(self)
        for prompt, text in [("vm login:", "ada"), *(answers or [(PIN_PROMPT, PIN)])]:
            console.answer(prompt, text)
        console.expect(r"ada@vm:~\$$")
        return console
