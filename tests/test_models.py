"""Pulling the published models from a local mock hub, and preparing them."""

import json
import os
import resource
import shutil
import subprocess
import sys
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import cv2
import numpy as np
import onnx
import pytest

from glancekey import ModelError
from glancekey.cli import main
from glancekey.runtime import backends, devices, download, folders, models

YUNET = models.PUBLISHED["yunet"]
PULL = [sys.executable, "-m", "glancekey", "models", "pull", "yunet"]


@pytest.fixture
def folder(shared, tmp_path, monkeypatch):
    monkeypatch.setenv("GLANCEKEY_MODELS", str(tmp_path / "models"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "models"


@pytest.fixture
def hub(shared, folder, monkeypatch):
    """Like the real one, it redirects to the file. `fault` chooses what goes wrong."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests.append(self.path)
            name = self.path.rpartition("/")[2]
            if server.fault == "gone":
                self.send_error(404)
                return
            if not self.path.startswith("/blobs/"):
                self.send_response(302)
                self.send_header("Location", f"/blobs/{name}")
                self.end_headers()
                return
            content = (shared / "models" / name).read_bytes()
            self.send_response(200)
            self.end_headers()
            with suppress(ConnectionError):
                self.wfile.write(b"x" + content[1:] if server.fault == "wrong" else content[:-999])
                if server.fault == "stall":
                    released.wait()
                if server.fault not in ("short", "wrong"):
                    self.wfile.write(content[-999:])
                while server.fault == "endless":
                    self.wfile.write(content)

        def log_message(self, *_):
            pass

    released = threading.Event()
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.fault, server.requests = None, []
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        released.set()
        server.shutdown()


def test_pull_gets_both_face_models_once(hub, folder, capsys):
    assert main(["models", "pull", "--json"]) == 0
    assert [model["fault"] for model in json.loads(capsys.readouterr().out)["models"]] == [None] * 2
    assert hub.requests[0] == f"/opencv/face_detection_yunet/resolve/main/{YUNET.file}"
    assert len(list(folder.iterdir())) == 2
    hub.requests.clear()
    assert main(["models", "pull"]) == 0
    assert not hub.requests


@pytest.mark.parametrize(
    ("fault", "message"),
    [("gone", "404"), ("short", "999 bytes early"), ("wrong", "SHA-256"), ("endless", "SHA-256")],
)
def test_a_faulty_hub_leaves_nothing(hub, folder, fault, message):
    hub.fault = fault
    with pytest.raises(ModelError, match=message):
        download.pull(YUNET)
    assert not list(folder.iterdir())


def test_a_killed_pull_leaves_no_model_and_the_next_tidies_up(hub, folder):
    hub.fault = "stall"
    with subprocess.Popen(PULL) as process:
        while process.poll() is None and not any(p.stat().st_size for p in folder.glob(".*")):
            time.sleep(0.01)
        process.kill()
    assert process.returncode == -9
    assert YUNET.fault() == "is missing"
    hub.fault = None
    assert download.pull(YUNET)
    assert list(folder.iterdir()) == [YUNET.path]


def test_running_out_of_room_keeps_the_old_file(hub, folder):
    folder.mkdir()
    YUNET.path.write_bytes(b"old")

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    run = subprocess.run(PULL, preexec_fn=limit, capture_output=True, text=True, check=False)
    assert run.returncode == 2
    assert "cannot write" in run.stderr
    assert [path.read_bytes() for path in folder.iterdir()] == [b"old"]


def test_a_missing_or_changed_model_is_named_and_pull_mends_it(shared, folder, tmp_path, capsys):
    with pytest.raises(ModelError, match=f"{YUNET.file} is missing; run `glancekey models pull`"):
        models.prepared("yunet")
    assert main(["models", "pull", "--from", str(tmp_path)]) == 2
    assert "No such file" in capsys.readouterr().err
    pull = ["models", "pull", "yunet", "--from", str(shared / "models")]
    assert main(pull) == 0
    YUNET.path.write_bytes(YUNET.path.read_bytes()[::-1])
    with pytest.raises(ModelError, match="has changed; run `glancekey models pull`"):
        models.prepared("yunet")  # although its prepared form is in the cache
    assert main(pull) == 0
    assert models.prepared("yunet").is_file()


def test_the_cache_is_private_and_mends_itself(shared, folder):
    shutil.copytree(shared / "models", folder)
    before = sorted(folder.iterdir())
    path = models.prepared("yunet")
    content = path.read_bytes()
    assert sorted(folder.iterdir()) == before
    assert (path.parent.stat().st_mode & 0o777, path.stat().st_mode & 0o777) == (0o700, 0o600)
    path.write_bytes(content[:-1])
    assert models.detector().run(np.zeros((1, 3, 32, 32), np.float32))
    assert [file.read_bytes() == content[:-1] for file in path.parent.iterdir()] == [False]
    folders.cache().chmod(0o777)
    with pytest.raises(ModelError, match="others can write"):
        models.prepared("yunet")
    folder.chmod(0o700)


def test_a_cached_model_loads_without_importing_onnx(shared):
    models.prepared("sface")
    code = "import sys, glancekey.runtime.models as m; m.prepared('sface')"
    code += "; print('onnx' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], env=os.environ) == b"False\n"


def test_prepared_sface_computes_what_the_published_graph_does(face, photos, tmp_path):
    published = onnx.load(models.published("sface"))
    del published.graph.input[1:], published.graph.value_info[:]
    onnx.save(published, tmp_path / "published.onnx")
    crop = face.modality.crop(cv2.imread(str(photos(1)[0]))).pixels
    batch = crop.transpose(2, 0, 1)[None].astype(np.float32)
    expected, portable, tuned = (
        backends.open_model(path, devices.profile("onnx-cpu")).run(batch)[0]
        for path in (
            tmp_path / "published.onnx",
            models.portable("sface"),
            models.prepared("sface"),
        )
    )
    assert np.linalg.norm(portable - expected) < 1e-4 * np.linalg.norm(expected)
    assert np.linalg.norm(tuned - expected) < 1e-2 * np.linalg.norm(expected)


@pytest.mark.parametrize("size", [(128, 128), (160, 192)])
def test_prepared_yunet_agrees_with_the_published_one_in_opencv(shared, monkeypatch, size):
    batch = np.random.default_rng(0).uniform(0, 255, (1, 3, *size)).astype(np.float32)
    ours = models.detector().run(batch)
    monkeypatch.setitem(devices.RUNTIMES, "onnxruntime", devices.Runtime((), ""))
    detector = models.detector()
    assert detector.name.endswith("on opencv")
    for found, expected in zip(ours, detector.run(batch), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-4)
