"""Accelerator routes on software stand-ins. `.ci/accelerators` sets those up and runs this."""

import pytest

import networks
from exports import assert_keys_survive
from glancekey import Bundle, DeviceUnavailable, ModelError
from glancekey.runtime import backends
from tracing import USE_A_BACKEND, traced

pytestmark = pytest.mark.slow


@pytest.fixture
def simulated(monkeypatch):
    monkeypatch.setenv(backends.SIMULATE, "1")


@pytest.mark.parametrize("name", ["webgpu", "litert-gpu", "qualcomm-htp"])
def test_a_real_key_opens(name, simulated, exported, face, photos, store):
    folder, report = exported(name)
    assert report["checked_on"] == name
    assert Bundle.load(folder).device.name == name
    assert_keys_survive(face, folder, name, store, photos)
    print(name, report)


@pytest.mark.parametrize("name", ["webgpu", "qualcomm-htp"])
def test_a_node_that_would_fall_back_to_the_cpu_is_an_error(name, simulated, tmp_path):
    net = networks.Builder()
    net.graph.shape[0] = 1
    net.conv(3, 4)
    net.node("Det")
    with pytest.raises(ModelError, match=r"fallback.* disabled|disabled.* fallback"):
        backends.open_model(net.save(tmp_path / "net.onnx"), backends.resolve(name))


@pytest.mark.parametrize("name", ["webgpu", "litert-gpu", "qualcomm-htp"])
def test_no_network_is_used(name, simulated, tmp_path):
    assert "AF_INET" not in traced(
        USE_A_BACKEND, tmp_path, networks.model_file(name, tmp_path), name
    )


def test_vela_puts_all_of_sface_on_the_npu(exported):
    folder, report = exported("arm-ethos-u")
    assert (report["npu_share"], report["checked_on"]) == (1, "litert-cpu")
    assert b"ethos-u" in (folder / report["file"]).read_bytes()
    with pytest.raises(DeviceUnavailable):
        Bundle.load(folder, device="arm-ethos-u")
    print("arm-ethos-u", report)
