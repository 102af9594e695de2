"""What an administrator does with the installed package."""

import pytest

from vm.home import NEWER_PACKAGE

pytestmark = pytest.mark.slow


def test_disable_restores_the_pam_files_and_enable_declines_edited_ones(machine):
    machine.run("glancekey login disable")
    assert machine.pam_changes() == "Only in /etc/pam.d: glancekey"
    machine.run("sed -i '/^auth.*pam_unix/i auth optional pam_echo.so' /etc/pam.d/common-auth")
    status, text = machine.attempt("glancekey login enable")
    assert status == 2 and "edited by hand" in text
    machine.run("cp /root/pam.d/common-auth /etc/pam.d; glancekey login enable")
    machine.allow_for_emulation()


def words(stack):
    """pam-auth-update moves an administrator's options to the end of their line."""
    return [set(line.split()) for line in stack.splitlines()]


def test_an_upgrade_restarts_the_daemon_and_keeps_face_login(machine):
    facts = "systemctl show -P MainPID glancekey", "cat /etc/pam.d/common-auth"
    daemon, stack = map(machine.run, facts)
    machine.run(f"dpkg -i {NEWER_PACKAGE}")
    machine.wait_for_daemon()
    assert machine.run(facts[0]) != daemon
    assert words(machine.run(facts[1])) == words(stack)
    machine.log_in()
