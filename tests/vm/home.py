"""Ada's machine: its cameras, its disks, and the things that she does at it."""

import re
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np

from glancekey import Bundle, Enroller, Store, Vault
from login_rig import PIN, sitting
from vm.machine import ROOT, Console, Machine, until

PASSWORD = "first horse"
PACKAGE, NEWER_PACKAGE = "/mnt/glancekey.deb", "/mnt/newer.deb"
PIN_PROMPT, PASSWORD_PROMPT = "Face PIN or password:", "(Password|password for ada):"
SWTPM = ROOT / "build/guard-tools/bin/swtpm"
# Under emulation, reading one frame takes several seconds.
DAEMON_SECONDS, MODULE_SECONDS = 40, 300


def pack(shared: Path, bundle: Path, folder: Path) -> Path:
    """The disk that the guest finds at /mnt."""
    files = Path(shutil.copytree(Path(__file__).parent / "guest", folder / "files"))
    shutil.copy(
        max((ROOT / "dist").glob("*.deb"), key=lambda p: p.stat().st_mtime), files / "glancekey.deb"
    )
    _repack(files / "glancekey.deb", folder / "unpacked", files / "newer.deb")
    shutil.copytree(shared / "models", files / "models", copy_function=shutil.copyfile)
    shutil.copytree(bundle, files / "bundle")
    for name in ("crashes.py", "stand_in.py"):
        shutil.copy(ROOT / "tests" / name, files)
    (files / "scenes").mkdir()
    # The guest has time for a few frames only, so Ada is someone who looks much the same in each.
    ada = sorted((shared / "data/face-orl/test/s09").iterdir())
    stranger = sitting(shared, stranger=True)
    for name, photos in {"enrolling": ada[:5], "ada": ada[8:], "stranger": stranger}.items():
        frames = [cv2.imread(str(photo), cv2.IMREAD_GRAYSCALE) for photo in photos]
        (files / "scenes" / name).write_bytes(
            np.pad(frames, ((0, 0), (0, 0), (2, 2)), "edge").tobytes()
        )
    cv2.imwrite(str(files / "ada.png"), cv2.imread(str(ada[8])))
    _enrol_unguarded(files / "old-store", ada[:5])
    (files / "scenes/dark").write_bytes(bytes(96 * 112))
    subprocess.run(["mke2fs", "-qt", "ext4", "-d", files, folder / "files.img", "2G"], check=True)
    return folder / "files.img"


def _repack(package, folder, newer):
    """The same files as a later version, uncompressed for the guest's sake."""
    subprocess.run(["dpkg-deb", "--raw-extract", package, folder], check=True)
    control = folder / "DEBIAN/control"
    control.write_text(re.sub(r"(?m)^Version: .*", r"\g<0>+1", control.read_text()))
    subprocess.run(["dpkg-deb", "-Znone", "--build", folder, newer], check=True)
    shutil.rmtree(folder)


def _enrol_unguarded(folder, photos):
    """A store as the daemon kept it before it had guards and letterboxes."""
    store = Store(folder)
    key = Enroller(Bundle.load("face"), store).enroll("ada", photos, pin=PIN)
    Vault(store).seal("ada", "login-password", PASSWORD.encode(), key=key)


def _requests(journal):
    return [line for line in journal.splitlines() if " from uid " in line]


class Home(Machine):
    """It has a TPM, whose state lies beside the disk."""

    _chip = None

    def power_on(self, *options):
        control = self.disk.with_name("swtpm")
        control.unlink(missing_ok=True)
        state = "--tpmstate", f"dir={control.parent}", "--ctrl", f"type=unixio,path={control}"
        self._chip = subprocess.Popen([SWTPM, "socket", "--tpm2", *state])
        until(control.exists, "swtpm")
        super().power_on(
            *("-chardev", f"socket,id=chip,path={control}"),
            *("-tpmdev", "emulator,id=tpm,chardev=chip", "-device", "tpm-tis,tpmdev=tpm"),
            *options,
        )

    def boot(self):
        super().boot()
        follow = "journalctl -qfb -n all -u glancekey -o cat"
        self.run(f"touch /run/journal; systemd-run -p StandardOutput=file:/run/journal {follow}")

    def cut_power(self):
        super().cut_power()
        if self._chip:
            self._chip.kill()
            self._chip.wait()

    def plug_in(self):
        """A colour camera at /dev/video10 and an infrared one at /dev/video11."""
        self.show("ada")
        self.run("modprobe v4l2loopback video_nr=10,11 exclusive_caps=1,1 max_buffers=4")
        self.run("systemd-run --unit cameras --collect --nice -15 python3 /mnt/cameras.py")
        self.wait("grep -q GREY /sys/class/video4linux/video11/format")

    @contextmanager
    def unplugged(self):
        self.run("systemctl stop cameras; udevadm settle; modprobe -r v4l2loopback")
        try:
            yield
        finally:
            self.plug_in()

    @contextmanager
    def changed_password(self):
        self.run("echo 'ada:second horse' | chpasswd")
        try:
            yield "second horse"
        finally:
            self.run(f"echo 'ada:{PASSWORD}' | chpasswd")
            self.run(f"echo '{PASSWORD}' | pamtester login ada authenticate")  # to be resealed

    def show(self, scene):
        self.run(f"echo {scene} >/run/scene.new; mv /run/scene.new /run/scene")

    def allow_for_emulation(self):
        """Lengthen the module's timeout, as an administrator of a slow machine would."""
        self.run(
            rf"sed -i -E 's/(pam_glancekey.so)( timeout=[0-9]+)?/\1 timeout={MODULE_SECONDS}/' "
            "/etc/pam.d/common-auth"
        )

    def wait_for_daemon(self):
        """Until the one that was started last has loaded its models."""
        daemon = self.run("systemctl is-active -q glancekey; systemctl show -P MainPID glancekey")
        self.run(f"grep -qm1 ready: <(timeout 300 journalctl -qfb -n all _PID={daemon})")

    def strikes(self):
        return int(self.run("faillock --user ada | grep -c ' V$' || true"))

    def journal(self):
        """The daemon's lines about requests, since this boot."""
        return _requests(self.run("journalctl -qb -u glancekey -o cat"))

    def next_in_journal(self, count):
        return until(lambda: _requests(self.read("/run/journal"))[count:], "the daemon's answer")[0]

    def pam_changes(self):
        """Since before the package was installed."""
        return self.run("diff -r /root/pam.d /etc/pam.d || true")

    def reboot(self):
        self.shut_down()
        self.boot()
        self.plug_in()
        self.wait_for_daemon()

    def log_out(self):
        self.run("systemctl stop gdm sddm lightdm getty@tty2; loginctl terminate-user ada || true")
        self.wait("! pgrep -u ada")

    def log_in(self, *answers):
        """At a text console, by face unless other (prompt, answer)s are given."""
        console = Console(self)
        for prompt, text in [("vm login:", "ada"), *(answers or [(PIN_PROMPT, PIN)])]:
            console.answer(prompt, text)
        console.expect(r"ada@vm:~\$$")
        return console
