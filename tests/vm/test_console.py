"""login, sudo, polkit and SSH, under pam_faillock."""

import pytest

from glancekey.store.lockout import FREE_ATTEMPTS
from login_rig import PIN
from vm.home import PASSWORD, PASSWORD_PROMPT, PIN_PROMPT

pytestmark = pytest.mark.slow

FRAMES = "/sys/kernel/tracing"


def test_login_sudo_and_polkit_by_face(machine):
    console = machine.log_in()
    # A D-Bus call that asks polkit gives up after 25 s, which is too soon under emulation.
    polkit = "pkcheck -u --enable-internal-agent -p $$ -a org.freedesktop.systemd1.manage-units"
    for command, proof in (("sudo id", "uid=0"), (polkit, "AUTHENTICATING FOR")):
        status, text = console.run(command, (PIN_PROMPT, PIN))
        assert status == 0 and proof in text, text
    assert machine.journal()[-3:] == ["login 'ada' from uid 0: ok"] * 3


def test_faillock_is_counting(machine):
    console = machine.log_in((PIN_PROMPT, PASSWORD))
    console.run("sudo id", (PIN_PROMPT, ""), (PASSWORD_PROMPT, "wrong"), (PIN_PROMPT, PASSWORD))
    assert machine.strikes() == 1


def falls_back(machine, pin, cause):
    console = machine.log_in((PIN_PROMPT, pin), ("Password:", PASSWORD))
    assert any(cause in line for line in machine.journal()[-2:]), machine.journal()
    assert machine.strikes() == 0
    return console


def test_a_covered_camera_falls_back(machine):
    machine.show("dark")
    falls_back(machine, PIN, "too dark")


def test_an_unplugged_camera_falls_back_and_sudo_says_why(machine):
    with machine.unplugged():
        console = falls_back(machine, PIN, "cannot find a camera")
        reason = "cannot find a camera.*Password:"
        assert console.run("sudo id", (PIN_PROMPT, PIN), (reason, PASSWORD))[0] == 0
        assert "not ready: the camera" in console.run("glancekey doctor")[1]


def test_a_stopped_daemon_falls_back(machine):
    machine.run("systemctl stop glancekey.socket glancekey.service")
    machine.log_in(("Password:", PASSWORD))
    assert machine.strikes() == 0
    machine.run("systemctl start glancekey")
    machine.wait_for_daemon()


def test_ssh_never_starts_the_camera(machine):
    def frames_taken():
        return int(machine.run(f"grep -c v4l2_dqbuf {FRAMES}/trace || true"))

    machine.run(f"echo 1 >{FRAMES}/events/v4l2/v4l2_dqbuf/enable")
    console = machine.log_in((PIN_PROMPT, PASSWORD))  # Ada is at the seat, too
    assert (
        console.run("ssh -o PubkeyAuthentication=no localhost true", ("password:", PASSWORD))[0]
        == 0
    )
    for command in (
        "sudo -S id",
        "env -u SSH_CONNECTION sudo -S id",
        "glancekey login test --pin-fd 0",
    ):
        status, text = machine.attempt(f"echo {PIN} | runuser -u ada -- ssh localhost {command}")
        assert status and "Face" not in text, text
        machine.run("faillock --user ada --reset")
    assert "sitting at this machine" in text
    assert frames_taken() == 0
    assert console.run("sudo id", (PIN_PROMPT, PIN))[0] == 0
    assert frames_taken() > 0
    machine.run(f"echo 0 >{FRAMES}/events/v4l2/v4l2_dqbuf/enable")


def test_a_camera_that_needs_libcamera_streams_under_the_daemons_unit(machine):
    machine.run("modprobe vimc; udevadm settle")
    node = machine.run("cd /sys/class/video4linux; dirname $(grep -l RGB/YUV video*/name)")
    program = f"/usr/lib/glancekey/bin/python /mnt/one_frame.py /dev/{node}"
    machine.run(
        f"sed 's|^ExecStart=.*|ExecStart={program}|; s/^Type=.*/Type=oneshot/; /^Restart=/d'"
        " /lib/systemd/system/glancekey.service >/run/systemd/system/confined.service"
    )
    _, said = machine.attempt(
        "systemctl start confined || true; journalctl --sync; journalctl -qb -u confined"
    )
    assert "a frame of (480, 648, 3) with a picture" in said, said


def test_a_device_that_the_units_policy_forbids_is_absent(machine):
    machine.run("""printf 'runtime = "onnxruntime"\\nnodes = ["dri/card*"]' >/run/gpu.toml""")
    listing = (
        "systemd-run -qP -p DevicePolicy=closed glancekey devices /run/gpu.toml | grep '^  gpu'"
    )
    assert "absent: no permission to use /dev/dri/card0" in machine.run(listing)


def test_a_stranger_and_a_wrong_pin_fall_back(machine):
    falls_back(machine, "830571", "no-match")
    machine.show("stranger")
    falls_back(machine, PIN, "no-match")


def test_a_changed_password_is_resealed_and_a_lockout_outlasts_a_reboot(machine, request):
    def lock_out(failures):
        machine.run(f"/usr/lib/glancekey/bin/python /mnt/lock_out.py {failures}")

    lock_out(FREE_ATTEMPTS + 6)
    request.addfinalizer(lambda: lock_out(0))
    with machine.changed_password() as password:
        machine.log_in(("Password:", password))
        machine.reboot()
        console = machine.log_in(("Password:", PIN), ("Password:", password))
        assert "too many failed attempts" in machine.journal()[-2] and machine.strikes() == 0

        lock_out(0)
        assert console.run("sudo id", (PIN_PROMPT, PIN))[0] == 0
        assert "resealed the password of 'ada'" in machine.run("journalctl -b -u glancekey")
