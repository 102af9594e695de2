"""What an administrator does with the package. The tests are one story, in order."""

import pytest

from vm.home import PACKAGE, PASSWORD

pytestmark = pytest.mark.slow

UNCHANGED = "Only in /etc/pam.d: glancekey"

# What `make -C native/pam install` and a venv in /opt gave before there was a package.
KEEP_AS_BY_HAND = """
mkdir -p /root/by-hand && cd /root/by-hand
cp -a --parents /var/lib/glancekey /etc/pam.d/glancekey /usr/share/pam-configs/glancekey* \
    /usr/lib/x86_64-linux-gnu/security/pam_glancekey.so .
rm var/lib/glancekey/letterbox-*
sed -i 's/ auth_err=die//; s/^Priority: 800/Priority: 260/' usr/share/pam-configs/glancekey
mkdir -p opt/glancekey usr/local/lib/systemd/system etc/default
cp -a /var/lib/glancekey-models opt/glancekey/models
cp /lib/systemd/system/glancekey.* usr/local/lib/systemd/system
sed -i 's|/usr/bin/|/opt/glancekey/bin/|' usr/local/lib/systemd/system/glancekey.service
echo 'OPTIONS="--camera /dev/video11 --seal-password --timeout 10"' >etc/default/glancekey
"""


def test_disable_restores_the_pam_files_and_enable_declines_edited_ones(machine):
    machine.run("glancekey login disable")
    assert machine.pam_changes() == UNCHANGED
    machine.run("sed -i '/^auth.*pam_unix/i auth optional pam_echo.so' /etc/pam.d/common-auth")
    status, text = machine.attempt("glancekey login enable")
    assert status == 2 and "edited by hand" in text
    machine.run("cp /root/pam.d/common-auth /etc/pam.d; glancekey login enable")
    machine.allow_for_emulation()


def test_an_upgrade_restarts_the_daemon_and_keeps_face_login(machine):
    facts = "systemctl show -P MainPID glancekey", "cat /etc/pam.d/common-auth"
    daemon, stack = map(machine.run, facts)
    machine.run(f"dpkg -i {PACKAGE}")
    machine.wait_for_daemon()
    assert machine.run(facts[0]) != daemon and machine.run(facts[1]).split() == stack.split()
    machine.log_in()


def test_removing_keeps_the_enrolments_and_purging_leaves_nothing(machine):
    machine.run(KEEP_AS_BY_HAND)
    machine.run("dpkg --remove glancekey")
    assert machine.pam_changes() == UNCHANGED
    assert not machine.succeeds("pgrep -f 'glancekey [d]aemon' || test -e /run/glancekey.sock")
    machine.run("test -s /var/lib/glancekey/glancekey.db")
    machine.run("dpkg --purge glancekey")
    assert machine.pam_changes() == ""
    assert machine.run("find /etc /usr/lib /usr/bin /var/lib /var/cache -name '*glancekey*'") == ""
    machine.log_in(("Password:", PASSWORD))


def test_an_installation_by_hand_moves_over_with_its_enrolments(machine):
    machine.run("cp -a /root/by-hand/* /; systemctl daemon-reload; systemctl enable glancekey")
    machine.run("pam-auth-update --enable glancekey glancekey-reseal")
    machine.allow_for_emulation()
    machine.run(f"dpkg -i {PACKAGE}; rm -r /opt/glancekey")
    assert "auth_err=die" in machine.run("cat /etc/pam.d/common-auth")
    machine.wait_for_daemon()
    machine.reboot()
    machine.log_in()
