"""The programs in examples/, run as their users would run them."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import heads
from glancekey import Enroller
from login_rig import LIBRARIES, PIN, ROOT, TOOLS, sitting
from videos import frames_of, write_video

EXAMPLES = ROOT / "examples"


def run(*command, typed="", **options):
    # With no terminal of its own, a program reads what is "typed" from standard input.
    return subprocess.run(
        command, input=typed, capture_output=True, text=True, start_new_session=True, **options
    )


@pytest.fixture(scope="module")
def videos(shared, tmp_path_factory):
    folder, ada = tmp_path_factory.mktemp("videos"), sitting(shared)
    photos = {"first": ada[:5], "later": ada[5:], "stranger": sitting(shared, stranger=True)[:1]}
    return {name: write_video(folder / f"{name}.avi", frames_of(photos[name])) for name in photos}


@pytest.fixture
def enrolled(face, store, shared):
    Enroller(face, store).enroll("ada", sitting(shared)[:5], pin=PIN)
    return store.folder


def test_the_login_app(videos, tmp_path):
    app = sys.executable, EXAMPLES / "login.py", "ada", tmp_path / "store"
    assert len(app[1].read_text().splitlines()) < 50
    assert "recovery code" in run(*app, videos["first"], typed=f"{PIN}\nbuy milk\n").stdout
    assert "buy milk" in run(*app, videos["later"], typed=f"{PIN}\n").stdout
    refused = run(*app, videos["stranger"], typed=f"{PIN}\n")
    assert (refused.returncode, refused.stdout) == (1, "")


def test_the_challenge_client_and_server(videos, enrolled):
    command = [sys.executable, EXAMPLES / "challenge_server.py", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().strip()

            def client(action):
                program = sys.executable, EXAMPLES / "challenge_client.py"
                arguments = action, url, "ada", enrolled, videos["later"]
                done = run(
                    *program, *arguments, typed=f"{PIN}\n", env=os.environ | {"no_proxy": "*"}
                )
                return done.stdout or done.stderr

            assert "403" in client("login")
            assert client("register") == "registered ada\n"
            assert client("rotate") == "replaced the key of ada\n"
            assert client("login") == "welcome, ada\n"
        finally:
            server.terminate()


@pytest.mark.skipif(not (TOOLS / "sbin/cryptsetup").exists(), reason="run `make tools` first")
def test_the_disk_unlock(videos, enrolled, tmp_path):
    libraries = TOOLS / LIBRARIES, TOOLS / LIBRARIES.relative_to("usr")
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}:{TOOLS}/sbin:{os.environ['PATH']}",
        "LD_LIBRARY_PATH": ":".join(map(str, libraries)),
    }
    disk, pin = tmp_path / "disk.img", tmp_path / "pin"
    disk.write_bytes(bytes(4 << 20))
    pin.write_text(PIN)
    quick = "--type", "luks1", "--pbkdf-force-iterations", "1000"
    run("cryptsetup", "luksFormat", *quick, disk, typed="phrase\n", env=environment, check=True)

    def script(action, video, typed=""):
        with pin.open() as file:
            options = "--store", enrolled, "--camera", videos[video], "--pin-fd", str(file.fileno())
            command = EXAMPLES / "disk.sh", action, disk, "ada", *options
            return run(*command, typed=typed, env=environment, pass_fds=[file.fileno()])

    added = script("add", "later", "phrase\n")
    assert added.returncode == 0, added.stderr
    assert script("check", "later").returncode == 0
    assert script("check", "stranger").returncode != 0


DRIVER = """
import sys, time
from unittest import mock
import window

app, said = window.Window("ada", *sys.argv[1:]), []
with mock.patch("secrets.choice", return_value=1):  # the video turns left first
    for pin in "206714", "206714", "558103":
        app.pin.insert(0, pin)
        app.button.invoke()
        while app.button.instate(["disabled"]):
            app.update()
            said.append((app.message["text"], len(app.preview.find_all())))
            time.sleep(0.002)
print(*dict.fromkeys(said), sep="\\n")
"""


@pytest.mark.skipif(not shutil.which("xvfb-run"), reason="needs Debian's xvfb and xauth")
def test_the_window_enrols_and_logs_in(shared, tmp_path):
    poses = heads.series(shared / "data/face-pose/calibration/p01", 1)
    pans = [0, 0, -15, -30, -15, 0, 15, 30, 15, 0]
    video = write_video(tmp_path / "head.avi", [poses[pan] for pan in pans])
    done = run(
        "xvfb-run", "-a", sys.executable, "-c", DRIVER, tmp_path / "store", video, cwd=EXAMPLES
    )
    for shown in "Turn left', 2", "Write down your recovery code", "Welcome, ada", "no match":
        assert shown in done.stdout, done.stderr
