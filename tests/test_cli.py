import io
import json
import os
import shutil
import subprocess
import sys

import cv2
import pytest

from glancekey import cli, eyes
from glancekey.pipeline import kernels
from videos import frames_of, write_video


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    """Folders of generated eyes: to enrol, to verify, of a second look and of a stranger."""
    root = tmp_path_factory.mktemp("eyes")
    sets = {
        "enrol": (1, range(5)),
        "probe": (1, range(5, 8)),
        "look": (3, range(5)),
        "stranger": (2, range(2)),
    }
    for name, (identity, captures) in sets.items():
        (root / name).mkdir()
        (root / name / ".DS_Store").write_bytes(b"junk")
        for capture in captures:
            cv2.imwrite(root / name / f"{capture}.png", eyes.generate(identity, capture))
    return root


@pytest.fixture
def run(folders, tmp_path, monkeypatch, capsysbinary):
    """Runs a command line. Each keyword is an option that reads its text from a descriptor."""
    monkeypatch.chdir(folders)
    monkeypatch.setenv("GLANCEKEY_STORE", str(tmp_path / "store"))

    def run(line, status=0, stdin=b"", **hidden):
        argv, descriptors = line.split(), []
        for option, text in hidden.items():
            reader, writer = os.pipe()
            os.write(writer, text.encode())
            os.close(writer)
            descriptors.append(reader)
            argv += [f"--{option.replace('_', '-')}-fd", str(reader)]
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        found = cli.main(argv)
        for descriptor in descriptors:
            os.close(descriptor)
        out, err = capsysbinary.readouterr()
        assert found == status, err
        return json.loads(out) if "--json" in argv else err.decode() if status else out

    return run


def test_the_life_of_a_key(run):
    enrolled = run(
        "enroll ada enrol --bundle iris --profile strong --recovery-code --json", pin="12 3 47\n"
    )
    key = run("verify ada probe --derive disk", pin="\ufeff12 3 47\r\n")
    assert len(bytes.fromhex(key.decode())) == 32
    assert run("verify ada stranger --json", 1, pin="12 3 47")["error"] == "NoMatch"

    secret = bytes(range(256)) + b"\n"
    run("seal ada disk probe", stdin=secret, pin="12 3 47")
    assert "--replace" in run("seal ada disk probe", 2, stdin=b"other", pin="12 3 47")
    assert "empty" in run("seal ada disk probe --replace", 2, pin="12 3 47")
    assert "no sealed secret" in run("unseal ada dsk probe", 2)

    assert "opened the key" in run("add-look ada probe --new look", 2, pin="12 3 47")
    assert "opened the key" in run("rotate ada probe --new look", 2, pin="12 3 47")
    run("add-look ada probe --new look", pin="12 3 47", recover=enrolled["recovery_code"])
    assert run("verify ada look --derive disk", pin="12 3 47") == key
    assert "--drop-looks" in run("change-pin ada enrol", 2, pin="12 3 47", new_pin="558103")
    run(
        "change-pin ada enrol --drop-looks",
        recover=enrolled["recovery_code"].lower(),
        new_pin="558103",
    )
    assert run("verify ada probe --derive disk", pin="558103") == key

    rotated = run("rotate ada enrol --json", pin="558103")
    assert (rotated["instance"], rotated["profile"], rotated["has_pin"]) == (1, "strong", True)
    run("verify ada", 1, recover=enrolled["recovery_code"])
    assert run("verify ada --derive disk", recover=rotated["recovery_code"]) != key
    assert run("unseal ada disk probe", pin="558103") == secret

    assert "--discard-secrets" in run("revoke ada", 2)
    run("forget ada disk probe", pin="558103")
    assert [entry["user"] for entry in run("users --json")] == ["ada"]
    run("revoke ada")
    assert run("users --json") == []


def test_a_device_secret_comes_from_a_file(run, tmp_path):
    (tmp_path / "secret").write_bytes(os.urandom(32))
    run(f"enroll ada enrol --bundle iris --no-pin --device-secret {tmp_path}/secret")
    run(f"verify ada probe --device-secret {tmp_path}/secret")
    assert "needs a device secret" in run("verify ada probe", 1)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("verify nobody probe", "not enrolled"),
        ("enroll ada --bundle iris --no-pin", "image files or --camera"),
        ("enroll ada enrol missing.jpg --bundle iris --no-pin", "no file missing.jpg"),
        ("enroll ada enrol --bundle enrol --no-pin", "not a bundle"),
        ("enroll ada enrol --bundle iris --profile best --no-pin", "default, strong"),
        ("enroll ada enrol --bundle iris --device abacus --no-pin", "onnx-cpu"),
        ("enroll ada enrol --bundle iris --pin-fd 987", "not open"),
        ("enroll ada enrol --bundle iris --no-pin --device-secret nothing", "No such file"),
    ],
)
def test_bad_input_exits_2_and_says_why(run, line, message):
    assert message in run(line, 2)


def test_a_device_secret_can_be_added_and_replaced(run, tmp_path):
    first, second = (tmp_path / name for name in "ab")
    first.write_bytes(os.urandom(32))
    second.write_bytes(os.urandom(32))
    run("enrol ada enrol --bundle iris --no-pin")
    key = run("verify ada probe --derive disk")
    run(f"change-pin ada enrol --no-new-pin --new-device-secret {first}")
    run("verify ada probe", 1)
    run(f"change-pin ada enrol --no-new-pin --device-secret {first} --new-device-secret {second}")
    assert run(f"verify ada probe --derive disk --device-secret {second}") == key


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("enroll ada enrol --bundle iris", "already enrolled"),
        ("enroll bob --bundle iris", "image files or --camera"),
        ("enroll bob enrol/0.png --bundle iris", "at least 3"),
        ("enroll bob --camera nothing.avi --bundle iris", "cannot find"),
        ("enroll bob enrol --bundle iris --device-secret /dev/null", "16 to 1024"),
        ("enroll enrol/0.png enrol/1.png enrol/2.png enrol/3.png", "user's name first"),
        ("verify probe/5.png probe/6.png", "user's name first"),
        ("verify ada missing.png", "no file"),
        ("verify ada probe --derive a\x07", "control character"),
        ("seal ada probe/5.png probe/6.png", "secret's name first"),
        ("seal ada disk probe --file missing", "No such file"),
        ("rotate ada probe --new missing", "no file"),
        ("change-pin ada --recover", "image files or --camera"),
    ],
)
def test_arguments_are_checked_before_anything_is_asked(run, monkeypatch, line, message):
    run("enroll ada enrol --bundle iris", pin="206714")
    monkeypatch.setattr("glancekey.cli.common.read_hidden", lambda *_, **__: pytest.fail("asked"))
    assert message in run(line, 2)


def test_only_an_enrolment_creates_a_store(run, tmp_path):
    assert run("users --json") == []
    for line in "verify ada probe", "revoke ada", "unseal ada disk probe", "enroll ada nothing":
        run(line, 2)
    assert "6 characters" in run("enroll ada enrol --bundle iris", 2, pin="1")
    assert not (tmp_path / "store").exists()


def test_skipped_files_are_named_and_cannot_steer_the_terminal(run, folders, tmp_path):
    folder = shutil.copytree(folders / "enrol", tmp_path / "mixed")
    (folder / "notes\x1b[2J.txt").touch()
    (folder / "0\n\u202ebroken.jpg").write_bytes(b"junk")
    shutil.copy(folders / "stranger/0.png", folder / "odd\x9b.png")
    said = run(f"enroll ada {folder} --bundle iris --no-pin", 2)
    assert r"notes\x1b[2J.txt: not named as an image" in said
    assert r"0\n\u202ebroken.jpg: unreadable" in said and r"odd\x9b.png and the other" in said
    assert said.replace("\n", "").isprintable() and ".DS_Store" not in said


@pytest.mark.parametrize(("typed", "left"), [(b"\n", 1), (b"n\n", 1), (b"\x04", 1), (b"y\n", 0)])
def test_revoke_asks_on_a_terminal(run, typed, left):
    run("enroll ada enrol --bundle iris --no-pin")
    keyboard, tty = os.openpty()
    os.write(keyboard, typed)
    command = [sys.executable, "-m", "glancekey", "revoke", "ada"]
    assert subprocess.run(command, stdin=tty, stdout=tty, stderr=tty).returncode == 2 * left
    assert b"Destroy the key of ada" in os.read(keyboard, 1000)
    assert len(run("users --json")) == left


def test_a_pin_is_never_taken_from_the_command_line_or_a_missing_terminal(folders, tmp_path):
    command = [sys.executable, "-m", "glancekey", "enroll", "ada", "enrol", "--bundle", "iris"]
    for extra, message in (([], "--pin-fd"), (["--pin", "0"], "unrecognized")):
        done = subprocess.run(
            [*command, "--store", tmp_path, *extra],
            cwd=folders,
            input="1234\n1234\n",
            capture_output=True,
            text=True,
            start_new_session=True,
        )
        assert done.returncode == 2
        assert message in done.stderr


@pytest.mark.parametrize("command", cli.COMMANDS)
def test_every_command_has_help(command, capsys):
    with pytest.raises(SystemExit) as stopped:
        cli.main([command, "--help"])
    assert stopped.value.code == 0
    assert f"usage: glancekey {command}" in capsys.readouterr().out


def test_the_demo_needs_no_models(run, monkeypatch, tmp_path):
    monkeypatch.setenv("GLANCEKEY_MODELS", str(tmp_path))
    results = [step["result"] for step in run("demo --json")["steps"]]
    assert results.count("refused (NoMatch)") == 2
    assert results[-2:] == ["the old key", "refused (WrongKey)"]


def test_bench_times_every_kernel_and_stage(run, shared):
    report = run("bench --rounds 1 --device onnx-cpu --json")
    rates = report["hashes_per_second"]
    assert all(
        len(rates[kernel]) == 3 and min(rates[kernel].values()) > 0
        for kernel in kernels.available()
    )
    assert "OpenSSL" in rates or not (os.environ.get("CI") and shutil.which("cc"))
    measured = report["devices"]["onnx-cpu"]
    assert [*measured["stages"]] == ["decode", "detect", "embed", "symbols", "argon2id", "search"]
    assert [*measured["logins"]] == ["enrol", "accept", "refuse", "cold start"]
    assert (report["bundle"], report["images"]) == ("face", "generated")
    assert measured["peak_memory_mb"] > 0
    assert "sface" in measured["model_file"] and not measured["exported"]


def test_a_photo_at_the_camera_does_not_pass_a_head_turn(run, photos, tmp_path):
    video = write_video(tmp_path / "photo.avi", frames_of(photos(2)[:1]) * 3)
    run(f"enroll ada {' '.join(map(str, photos(2)[:5]))} --no-pin")
    run(f"verify ada --camera {video}")
    said = run(f"verify ada --camera {video} --head-turn", 1)
    assert said.startswith("turn ") and "liveness" in said
    assert "--camera" in run(f"verify ada {photos(2)[0]} --head-turn", 2)
