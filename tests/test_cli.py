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
        "enroll ada enrol --bundle iris --profile strong --recovery-code --json", pin="12 34\n"
    )
    key = run("verify ada probe --derive disk", pin="\ufeff12 34\r\n")
    assert len(bytes.fromhex(key.decode())) == 32
    assert run("verify ada stranger --json", 1, pin="12 34")["error"] == "NoMatch"

    secret = bytes(range(256)) + b"\n"
    run("seal ada disk probe", stdin=secret, pin="12 34")
    assert "--replace" in run("seal ada disk probe", 2, stdin=b"other", pin="12 34")
    assert "empty" in run("seal ada disk probe --replace", 2, pin="12 34")
    assert "no sealed secret" in run("unseal ada dsk probe", 2)

    run("add-look ada probe --new look", pin="12 34")
    assert run("verify ada look --derive disk", pin="12 34") == key
    assert "--drop-looks" in run("change-pin ada enrol", 2, pin="12 34", new_pin="99")
    run(
        "change-pin ada enrol --drop-looks", recover=enrolled["recovery_code"].lower(), new_pin="99"
    )
    assert run("verify ada probe --derive disk", pin="99") == key

    rotated = run("rotate ada enrol --json", pin="99")
    assert (rotated["instance"], rotated["profile"], rotated["has_pin"]) == (1, "strong", True)
    run("verify ada", 1, recover=enrolled["recovery_code"])
    assert run("verify ada --derive disk", recover=rotated["recovery_code"]) != key
    assert run("unseal ada disk probe", pin="99") == secret

    assert "--discard-secrets" in run("revoke ada", 2)
    run("forget ada disk probe", pin="99")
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
