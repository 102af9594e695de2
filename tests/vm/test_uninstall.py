"""The end of the story, after every other test: removal, and moving over from 0.1.0."""

import pytest

from vm.home import DAEMON_SECONDS, NEWER_PACKAGE, PASSWORD

pytestmark = pytest.mark.slow


def test_removing_keeps_the_enrolments_and_purging_leaves_nothing(machine):
    machine.run("cp /usr/lib/x86_64-linux-gnu/security/pam_glancekey.so /root")
    machine.run("dpkg --remove glancekey")
    assert machine.pam_changes() == "Only in /etc/pam.d: glancekey"
    assert not machine.succeeds("pgrep -f 'glancekey [d]aemon' || test -e /run/glancekey.sock")
    machine.run("test -s /var/lib/glancekey/glancekey.db")
    machine.run("dpkg --purge glancekey")
    assert machine.pam_changes() == ""
    assert machine.run("find /etc /usr/lib /usr/bin /var/lib /var/cache -name '*glancekey*'") == ""
    machine.log_in(("Password:", PASSWORD))


def test_an_installation_by_hand_moves_over_with_its_enrolments(machine):
    options = f"--camera /dev/video11 --timeout {3 * DAEMON_SECONDS}"  # with the float model
    machine.run(f"sh /mnt/release-0.1.0/install.sh {options}")
    machine.run(f"dpkg -i {NEWER_PACKAGE}; rm -r /opt/glancekey")
    assert "auth_err=die" in machine.run("cat /etc/pam.d/common-auth")
    at_boot = machine.run("realpath -e /etc/systemd/system/*.wants/glancekey.*").split()
    assert at_boot == [f"/usr/lib/systemd/system/glancekey.{end}" for end in ("service", "socket")]
    machine.allow_for_emulation()
    machine.wait_for_daemon()
    machine.log_in()
    assert machine.journal()[-1] == "login 'ada' from uid 0: ok"
