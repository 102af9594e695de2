"""The guarded login: the packaged daemon, under its unit, on a machine with a TPM."""

import pytest

from login_rig import PIN
from vm.home import PASSWORD

pytestmark = pytest.mark.slow


def test_the_tpm_guards_the_password_and_a_revocation_ends_a_copy_of_the_store(machine):
    unseal = (
        f"echo {PIN} | glancekey unseal ada login-password /mnt/ada.png"
        " --store /root/stolen --pin-fd 0"
    )
    machine.log_in()
    machine.run("cp -a /var/lib/glancekey /root/stolen")
    assert PASSWORD in machine.run(unseal)
    machine.run("glancekey login revoke ada")
    status, said = machine.attempt(unseal)
    assert status == 2 and "the TPM no longer has this record" in said, said
