"""The guarded login: the packaged daemon, under its unit, on a machine with a TPM."""

import subprocess

import pytest

from login_rig import PIN
from vm.home import DAEMON_SECONDS, PASSWORD, Home
from vm.machine import ROOT, overlay, until

pytestmark = pytest.mark.slow

SWTPM = ROOT / "build/guard-tools/bin/swtpm"


@pytest.fixture
def chip(tmp_path):
    """qemu's options for a TPM."""
    control = tmp_path / "swtpm"
    state = "--tpmstate", f"dir={tmp_path}", "--ctrl", f"type=unixio,path={control}"
    with subprocess.Popen([SWTPM, "socket", "--tpm2", *state]) as swtpm:
        until(control.exists, "swtpm")
        yield (
            *("-chardev", f"socket,id=chip,path={control}"),
            *("-tpmdev", "emulator,id=tpm,chardev=chip", "-device", "tpm-tis,tpmdev=tpm"),
        )
        swtpm.kill()


def test_the_daemon_takes_the_tpm_by_itself(prepared, files, chip, tmp_path):
    with Home(overlay(prepared, tmp_path / "disk.qcow2"), files, *chip) as machine:
        machine.run(f"echo 'OPTIONS=\"--timeout {DAEMON_SECONDS}\"' >/etc/default/glancekey")
        machine.run("echo GLANCEKEY_CAMERA=/dev/video11 >>/etc/default/glancekey")
        machine.run("systemctl restart glancekey")
        machine.plug_in()
        machine.wait_for_daemon()
        machine.show("enrolling")
        said = machine.run(
            f"glancekey login revoke ada && printf '%s\\n' '{PASSWORD}' {PIN} |"
            " glancekey login enroll ada --password-fd 0 --pin-fd 0"
        )
        assert "the password is sealed" in said
        machine.show("ada")
        machine.log_in()
        assert machine.journal()[-1] == "login 'ada' from uid 0: ok"

        machine.run("cp -a /var/lib/glancekey /root/stolen && glancekey login revoke ada")
        status, said = machine.attempt(
            f"echo {PIN} | glancekey unseal ada login-password --store /root/stolen"
            " --camera /dev/video11 --pin-fd 0"
        )
        assert status == 2 and "the TPM no longer has this record" in said, said
