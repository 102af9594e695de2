import pytest

from login_rig import PIN
from vm import home
from vm.home import PASSWORD, Home
from vm.machine import IMAGE, overlay


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("vm")


@pytest.fixture(scope="session")
def files(shared, exported, folder):
    """The daemon gets an int8 export, which emulation runs nearly three times as fast."""
    return home.pack(shared, exported("onnx-cpu", "int8")[0], folder)


@pytest.fixture(scope="session")
def bare(files, folder):
    """The one machine of all the tests, since an emulated one is slow to boot and to enrol at."""
    with Home(overlay(IMAGE / "debian.img", folder / "installed.qcow2"), files) as machine:
        yield machine


@pytest.fixture(scope="session")
def installed(bare, folder):
    """A disk on which the package has just been installed."""
    bare.run("sh /mnt/provision.sh; cp -a /etc/pam.d /root/pam.d")
    bare.run(f"apt-get install -y {home.PACKAGE}")
    assert bare.pam_changes() == "Only in /etc/pam.d: glancekey"
    assert not bare.succeeds("systemctl is-active glancekey.socket glancekey.service")
    return bare.keep_disk(folder / "in-use.qcow2")


@pytest.fixture(scope="session")
def running(bare, installed):
    """Ada has followed login.md, from the package to `enable`."""
    options = f"--timeout {home.DAEMON_SECONDS} --bundle /srv/bundle"
    bare.run("cp -r /mnt/bundle /srv; chmod -R a+rX /srv/bundle")
    bare.run(f"echo 'OPTIONS=\"{options}\"' >/etc/default/glancekey")
    bare.plug_in()
    bare.run("modprobe vivid")  # more cameras, and nodes for metadata, radio and touch
    bare.show("enrolling")

    console = bare.log_in(("Password:", PASSWORD))
    assert "not ready: face login is not set up" in console.run("glancekey doctor")[1]
    status, text = console.run(
        "sudo glancekey login setup --from /mnt/models",
        ("password for ada:", PASSWORD),
        ("Login password of ada:", PASSWORD),
        ("PIN:", PIN),
        ("PIN again:", PIN),
    )
    assert status == 0 and "camera: /dev/video11" in text and "test login worked" in text, text
    assert bare.pam_changes() == "Only in /etc/pam.d: glancekey"
    assert "not ready: face login is off" in console.run("glancekey doctor")[1]
    console.run("sudo glancekey login enable", ("password for ada:", PASSWORD))
    report = console.run("glancekey doctor")[1]
    assert "\nready: ada can log in by face" in report and "(not a camera)" in report, report
    bare.allow_for_emulation()
    bare.log_out()
    bare.run("modprobe -r vivid")
    return bare


@pytest.fixture
def machine(running, request):
    """Ada is at the camera, and has no strikes. Nobody is logged in."""
    running.show("ada")
    running.run("faillock --user ada --reset")
    yield running
    running.screenshot(f"end of {request.node.name}")
    running.log_out()
