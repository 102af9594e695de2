import pytest

from login_rig import PIN
from vm import home
from vm.home import PASSWORD, Home
from vm.machine import IMAGE, overlay


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("vm")


@pytest.fixture(scope="session")
def files(shared, folder):
    return home.pack(shared, folder)


@pytest.fixture(scope="session")
def prepared(files, folder):
    """A disk on which Ada has followed login.md, from the package to `enable`."""
    with Home(overlay(IMAGE / "debian.img", folder / "prepared.qcow2"), files) as machine:
        machine.run("sh /mnt/provision.sh; cp -a /etc/pam.d /root/pam.d")
        machine.run(f"apt-get install -y {home.PACKAGE}")
        assert machine.pam_changes() == "Only in /etc/pam.d: glancekey"
        assert not machine.succeeds("systemctl is-active glancekey.socket glancekey.service")
        options = f"--seal-password --timeout {home.DAEMON_SECONDS}"
        machine.run(f"echo 'OPTIONS=\"{options}\"' >/etc/default/glancekey")
        machine.plug_in()
        machine.run("modprobe vivid")  # more cameras, and nodes for metadata, radio and touch
        machine.show("enrolling")

        console = machine.log_in(("Password:", PASSWORD))
        assert "not ready: face login is not set up" in console.run("glancekey doctor")[1]
        status, text = console.run(
            "sudo glancekey login setup --from /mnt/models",
            ("password for ada:", PASSWORD),
            ("Login password of ada:", PASSWORD),
            ("PIN:", PIN),
            ("PIN again:", PIN),
        )
        assert status == 0 and "camera: /dev/video11" in text and "test login worked" in text, text
        assert machine.pam_changes() == "Only in /etc/pam.d: glancekey"
        assert "not ready: face login is off" in console.run("glancekey doctor")[1]
        console.run("sudo glancekey login enable", ("password for ada:", PASSWORD))
        report = console.run("glancekey doctor")[1]
        assert "\nready: ada can log in by face" in report and "(not a camera)" in report, report
        machine.allow_for_emulation()
        machine.shut_down()
    return machine.disk


@pytest.fixture(scope="module")
def running(prepared, files, tmp_path_factory):
    with Home(overlay(prepared, tmp_path_factory.mktemp("vm") / "disk.qcow2"), files) as machine:
        machine.plug_in()
        machine.wait_for_daemon()
        yield machine


@pytest.fixture
def machine(running, request):
    """Ada is at the camera, and has no strikes. Nobody is logged in."""
    running.show("ada")
    running.run("faillock --user ada --reset")
    yield running
    running.screenshot(f"end of {request.node.name}")
    running.run("systemctl stop gdm sddm lightdm getty@tty2; loginctl terminate-user ada || true")
    running.wait("! pgrep -u ada")
