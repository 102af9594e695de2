"""Device profiles, and the backends behind them."""

import json
import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import networks
from glancekey import Bundle, DeviceUnavailable, ModelError
from glancekey.cli import main
from glancekey.daemon import installation
from glancekey.formats.manifest import ExtractorSpec
from glancekey.pipeline.extractor import Extractor, inputs
from glancekey.runtime import backends, devices
from networks import BATCH, model_file
from tracing import USE_A_BACKEND, traced

CPUS = ["onnx-cpu", "openvino-cpu", "litert-cpu"]


@pytest.fixture(autouse=True)
def real_hardware_only(monkeypatch):
    monkeypatch.delenv(backends.SIMULATE, raising=False)


def test_every_profile_loads_and_has_its_status_in_the_docs():
    page = (Path(__file__).parents[1] / "docs/devices.md").read_text()
    assert len(devices.names()) >= 10
    for name in devices.names():
        assert devices.profile(name).description
        status = r"\| (run|simulated|compiled|not tested)\b"
        assert re.search(rf"^\| `{name}` .*{status}", page, re.MULTILINE), name


@pytest.mark.parametrize(
    "device",
    [
        replace(devices.profile("onnx-cpu"), nodes=["no-such-npu*"]),
        replace(devices.profile("onnx-cpu"), board="No Such Board"),
        replace(devices.profile("onnx-cpu"), accelerator="NoSuch"),
        replace(devices.profile("onnx-cpu"), accelerator="NoSuch", library="no_such_plugin"),
        replace(devices.profile("openvino-cpu"), accelerator="GPU.99"),
        replace(devices.profile("litert-cpu"), accelerator="NPU"),
        replace(devices.profile("litert-cpu"), accelerator="delegate", library="libnosuch.so"),
    ],
)
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_an_absent_device_is_an_error(device):
    with pytest.raises(DeviceUnavailable, match="is absent"):
        Bundle.load("iris", device=device)


def test_a_delegate_that_takes_nothing_is_not_a_run_on_the_cpu(tmp_path):
    (tmp_path / "idle.c").write_text("""
        static int prepare(void *context, void *delegate) { return 0; }
        static void *delegate[16] = {0, prepare};
        void *tflite_plugin_create_delegate(void) { return delegate; }
        void tflite_plugin_destroy_delegate(void) {}
    """)
    subprocess.run(["cc", "-shared", "-fPIC", "idle.c", "-o", "idle.so"], cwd=tmp_path, check=True)
    library = str(tmp_path / "idle.so")
    device = backends.resolve(devices.Device("idle", "litert", "delegate", library=library))
    with pytest.raises(ModelError, match="takes none of the model's operators"):
        backends.open_model(model_file("litert-cpu", tmp_path), device)


def test_auto_takes_the_best_export_that_is_present(monkeypatch):
    assert backends.resolve("auto").name == "onnx-cpu"
    exports = ["litert-cpu", "openvino-cpu", "my-own-board"]
    assert backends.resolve("auto", exports).name == "openvino-cpu"
    monkeypatch.setitem(devices.RUNTIMES, "openvino", devices.Runtime((), "it"))
    assert backends.resolve("auto", exports).name == "litert-cpu"
    with pytest.raises(DeviceUnavailable, match=r"openvino is not installed \(pip install it\)"):
        backends.resolve("openvino-cpu")


def test_a_profile_of_ones_own(tmp_path):
    (tmp_path / "kiosk.toml").write_text('runtime = "openvino"\nthreads = 3')
    device = Bundle.load("iris", device=tmp_path / "kiosk.toml").device
    assert (device.name, device.runtime, device.thread_count) == ("kiosk", "openvino", 3)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "runtime"),
        (b"runtime = ", "line 1|end of document"),
        (b"\xff", "utf-8"),
        (b'runtime = "tvm"', "runtime is one of"),
        (b'runtime = "litert"\nthreads = "4"', "threads must be of type int"),
        (b'runtime = "litert"\nprecision = "int4"', "precision is one of"),
        (b'runtime = "litert"\ntreads = 4', "treads"),
        (b'runtime = "litert"\nnodes = ["/dev/npu"]', "inside /dev"),
        (b'runtime = "litert"\n[options]\nlevel = 1', "hold text"),
    ],
)
def test_a_bad_profile_is_named(content, message, tmp_path):
    (tmp_path / "bad.toml").write_bytes(content)
    with pytest.raises(DeviceUnavailable, match=rf"bad\.toml: .*({message})"):
        backends.resolve(tmp_path / "bad.toml")


def test_an_unknown_name_lists_the_known():
    with pytest.raises(DeviceUnavailable, match="use one of arm-ethos-u, "):
        backends.resolve("../pyproject")


@pytest.mark.parametrize("name", CPUS)
def test_threads_share_a_model(name, tmp_path):
    model = backends.open_model(model_file(name, tmp_path), backends.resolve(name))
    expected = model.run(BATCH)[0]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda n: model.run(BATCH[n % 8][None])[0][0], range(400)))
    np.testing.assert_array_equal(found, np.tile(expected, (50, 1)))


@pytest.mark.parametrize("name", CPUS[:2])
def test_a_fixed_batch_size_takes_any_number_of_images(name, tmp_path):
    net, device = networks.arcface(), backends.resolve(name)
    expected = backends.open_model(net.save(tmp_path / "free.onnx"), device).run(BATCH)[0]
    net.graph.shape[0] = 3
    model = backends.open_model(net.save(tmp_path / "fixed.onnx"), device)
    for count in (1, 3, 8):
        np.testing.assert_allclose(model.run(BATCH[:count])[0], expected[:count], atol=1e-4)


@pytest.mark.parametrize("name", CPUS)
def test_runtime_failures_are_model_errors(name, tmp_path):
    path, device = model_file(name, tmp_path), backends.resolve(name)
    with pytest.raises(ModelError, match=f"cannot run {path.name} on {name}"):
        backends.open_model(path, device).run(BATCH[..., :5])
    path.write_bytes(b"not a model")
    with pytest.raises(ModelError, match=f"cannot load {path.name} on {name}"):
        backends.open_model(path, device)


@pytest.mark.parametrize(
    ("colour", "expected"), [("rgb", [100, 0, -25]), ("bgr", [-25, 0, 100]), ("grey", [27])]
)
def test_crops_become_what_the_spec_asks_for(colour, expected):
    crop = np.full((10, 10, 3), [250, 50, 0], np.uint8)
    batch = inputs(ExtractorSpec("id", "model", 4, 6, colour, 50, 2, 1), [crop, crop[..., 0]])
    assert batch.shape == (2, len(expected), 4, 6)
    assert batch[0, :, 0, 0].tolist() == expected
    assert (batch[1] == 100).all()


def test_an_extractor_that_breaks_its_spec_is_refused(tmp_path):
    net = networks.arcface()
    spec, crops = ExtractorSpec("id", "model", 16, 16, "rgb", 0, 1, 512), [np.zeros((16, 16), "u1")]
    device = backends.resolve("onnx-cpu")
    with pytest.raises(ModelError, match="gives 512 values an image, but its bundle says 128"):
        Extractor(replace(spec, features=128), net.save(tmp_path / "net.onnx"), device)(crops)
    net.node("Div", 0.0)
    with pytest.raises(ModelError, match="not finite"):
        Extractor(spec, net.save(tmp_path / "net.onnx"), device)(crops)


def test_the_trace_would_show_a_socket(tmp_path):
    assert "AF_INET" in traced("import socket; socket.socket().close()", tmp_path)


@pytest.mark.parametrize("name", CPUS)
def test_a_backend_uses_no_network_and_imports_no_other(name, tmp_path):
    trace = traced(USE_A_BACKEND, tmp_path, model_file(name, tmp_path), name)
    assert "AF_INET" not in trace
    assert "connect(" not in trace


def test_doctor_and_devices_say_what_is_here(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("GLANCEKEY_MODELS", str(tmp_path))
    monkeypatch.setattr(installation, "PAM", tmp_path)
    assert main(["doctor", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert report["kernel"] in report["kernels"]
    assert report["runtimes"]["openvino"].startswith("openvino 20")
    assert [model["fault"] for model in report["models"]] == ["is missing"] * 2
    assert {device["name"] for device in report["devices"] if device["present"]} >= set(CPUS)
    assert main(["doctor"]) == 0
    assert re.match("not ready: .*models pull", capsys.readouterr().out.splitlines()[-1])
    (tmp_path / "mine.toml").write_text('runtime = "litert"\nnodes = ["no-such-npu"]')
    assert main(["devices", str(tmp_path / "mine.toml")]) == 0
    assert re.search(r"mine .* absent: no hardware at /dev/no-such-npu", capsys.readouterr().out)


def test_hardware_that_cannot_be_opened_is_absent(monkeypatch):
    device = replace(devices.profile("onnx-cpu"), nodes=["null"])
    assert backends.absence(device) is None
    monkeypatch.setattr(os, "access", lambda *_: False)
    assert backends.absence(device) == "no permission to use /dev/null"


def test_a_plugin_names_an_onnxruntime_that_is_too_old(monkeypatch):
    monkeypatch.setenv(backends.SIMULATE, "1")
    monkeypatch.setattr("onnxruntime.__version__", "1.24.3")
    device = replace(devices.profile("webgpu"), library="json")  # one that is always installed
    assert "needs onnxruntime 1.24.4" in backends.absence(device)


def test_nvidias_libraries_are_loaded_before_a_cuda_session(monkeypatch, tmp_path):
    calls = []
    monkeypatch.setattr("onnxruntime.get_available_providers", lambda: ["CUDAExecutionProvider"])
    monkeypatch.setattr("onnxruntime.preload_dlls", lambda: calls.append("preload"))
    monkeypatch.setattr("onnxruntime.InferenceSession", lambda *_, **__: calls.append("session"))
    with pytest.raises(ModelError):
        backends.open_model(tmp_path / "net.onnx", devices.profile("nvidia-cuda"))
    assert calls == ["preload", "session"]
