"""Routes on a real GPU, for `make test-gpu`. Each skips where its hardware or runtime is absent."""

import json

import pytest

from exports import assert_keys_survive
from glancekey import Bundle
from glancekey.cli import main
from glancekey.runtime import backends, devices

torch = pytest.importorskip("torch")

import test_train
from glancekey_export.train.cluster import join
from glancekey_export.train.recipes import Run

pytestmark = pytest.mark.slow
cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="torch finds no CUDA device")


@pytest.mark.parametrize("name", ["webgpu", "litert-gpu", "nvidia-cuda", "intel-gpu"])
def test_a_real_key_opens(name, exported, face, photos, store, monkeypatch):
    monkeypatch.delenv(backends.SIMULATE, raising=False)
    if reason := backends.absence(devices.profile(name)):
        pytest.skip(reason)
    folder, report = exported(name)
    assert report["checked_on"] == Bundle.load(folder).device.name == name
    assert_keys_survive(face, folder, name, store, photos)
    print(name, report)


@cuda
@pytest.mark.parametrize("precision", ["float32", "float16", "bfloat16"])
def test_training_resumes_to_the_same_weights(precision, tmp_path, monkeypatch, capsys):
    with join(Run(tmp_path, device="cuda", precision=precision)) as cluster:
        test_train.assert_resumes(cluster, tmp_path, monkeypatch, capsys)


@cuda
def test_the_default_iris_network_trains(tmp_path, capsys):
    weights = test_train.networks.iris_network("resnet50", (32, 32), 16).trunk.state_dict()
    weights["conv1.weight"] = 0.02 * torch.randn(64, 3, 7, 7)
    test_train.save_file(weights, tmp_path / "start")
    command = (
        f"train iris --generated 40 --start-from {tmp_path}/start --size 32x128 --batch 32 "
        f"--stage-one-epochs 8 --stage-two-epochs 2 --out {tmp_path} --json"
    )
    assert main(command.split()) == 0
    (report,) = json.loads(capsys.readouterr().out)["extractors"]
    first = next(iter(report["losses"].values()))
    assert first[-1] < first[0]


@cuda
@pytest.mark.parametrize("network", ["resnet50", "resnet100"])
def test_a_large_face_network_trains_under_torchrun(network, tmp_path):
    done = test_train.torchrun(tmp_path, 1, f"--network {network} --epochs 12 --device cuda")
    (report,) = json.loads(done.stdout)["extractors"]
    assert report["losses"]["face"][-1] < report["losses"]["face"][0]
