"""The trainer's parts, on noise and a small network."""

import hashlib
import json
import os
import socket
import subprocess
import sys
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

torch = pytest.importorskip("torch")

from safetensors.torch import load_file, save_file

from glancekey import BadInput, DeviceUnavailable, ModelError
from glancekey.cli import main
from glancekey_export.data import extractor_folder, notices, trained_on
from glancekey_export.data.crops import Sample, Samples
from glancekey_export.train import face, iris, losses, networks, output
from glancekey_export.train.augment import FaceAugmentation, IrisAugmentation
from glancekey_export.train.batches import Batches
from glancekey_export.train.cluster import Cluster, join
from glancekey_export.train.loop import Stage, fit
from glancekey_export.train.recipes import IRIS_LOSSES, FaceRecipe, IrisRecipe, Run
from glancekey_export.train.splits import split

ALONE = Cluster(0, 1, torch.device("cpu"), torch.float32)
SPEC = networks.face_network("small").spec


def people(numbers, images=3, shape=(8, 8, 3)):
    items = []
    for number in numbers:
        random = np.random.default_rng(number)
        look = random.integers(0, 200, shape)
        for image in range(images):
            crop = (look + random.integers(0, 50, shape)).astype(np.uint8)
            items.append(Sample(f"person {number}", 100 * number + image, crop))
    return Samples(items)


def stage(seed=0, rate=0.02, cluster=ALONE, samples=None):
    torch.manual_seed(seed)
    network = networks.face_network("small")
    batches = Batches(
        samples or people(range(4)), SPEC, FaceAugmentation(True), 4, 3, seed, cluster
    )
    sgd = partial(torch.optim.SGD, lr=rate, momentum=0.9)
    return Stage("stage", network, losses.CrossEntropy(128, 4), batches, sgd, decay=2)


def equal(first, second):
    return first.keys() == second.keys() and all(torch.equal(first[k], second[k]) for k in first)


@pytest.fixture
def networks_saved(monkeypatch):
    """The networks that a recipe finishes, without the seconds that conversion to ONNX takes."""
    saved = []
    monkeypatch.setattr(output, "save", lambda network, *_: saved.append(network))
    return saved


@pytest.mark.parametrize("precision", [torch.float32, torch.bfloat16])
def test_an_interrupted_run_resumes_to_the_same_weights(tmp_path, monkeypatch, capsys, precision):
    assert_resumes(replace(ALONE, precision=precision), tmp_path, monkeypatch, capsys)


def assert_resumes(cluster, tmp_path, monkeypatch, capsys):
    whole = stage(cluster=cluster)
    curve = fit(whole, Run(tmp_path / "whole"))
    assert curve[-1] < curve[0]
    assert "9/9" in capsys.readouterr().err

    run, batch, steps = Run(tmp_path / "parts", checkpoint_every=4), Batches.__getitem__, []

    def interrupted_once(self, step):
        steps.append(step)
        if steps == list(range(7)):
            raise KeyboardInterrupt
        return batch(self, step)

    monkeypatch.setattr(Batches, "__getitem__", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        fit(stage(cluster=cluster), run)
    resumed = stage(cluster=cluster)
    assert fit(resumed, run) == curve
    assert steps[7:] == [4, 5, 6, 7, 8]
    assert equal(resumed.network.state_dict(), whole.network.state_dict())


def test_loader_workers_change_nothing(tmp_path):
    assert fit(stage(), Run(tmp_path / "a")) == fit(stage(), Run(tmp_path / "b", workers=1))


def test_a_checkpoint_is_private_and_resumes_only_its_own_run(tmp_path):
    fit(stage(), Run(tmp_path))
    path = tmp_path / "stage.checkpoint"
    assert path.stat().st_mode & 0o777 == 0o600
    assert list(torch.load(path)["parts"]) == ["network"]
    others = stage(seed=1), stage(rate=0.03), stage(samples=people(range(1, 5)))
    for other in (*others, replace(stage(), origin="other weights")):
        with pytest.raises(BadInput, match="other data, settings"):
            fit(other, Run(tmp_path))
    for damaged in (path.read_bytes()[:5000], b"", b"hello"):
        path.write_bytes(damaged)
        with pytest.raises(BadInput, match="damaged"):
            fit(stage(), Run(tmp_path))


def test_a_run_that_diverges_says_so(tmp_path):
    with pytest.raises(ModelError, match="learning rate"):
        fit(stage(rate=1e30), Run(tmp_path))


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has CUDA")
def test_missing_cuda_is_named(tmp_path):
    with pytest.raises(DeviceUnavailable, match="CUDA"), join(Run(tmp_path, device="cuda")):
        pass


@settings(deadline=None, max_examples=25, derandomize=True)
@given(st.integers(6, 20), st.integers(1, 3), st.integers(8, 30), st.booleans())
def test_processes_take_different_items_in_a_step(count, processes, size, grouped):
    samples = people(range(count))
    numbers = None if grouped else np.arange(len(samples))
    for step in (0, 5):
        taken = []
        for rank in range(processes):
            cluster = replace(ALONE, rank=rank, size=processes)
            batches = Batches(samples, SPEC, lambda c, _: c, size, 9, 0, cluster, grouped, numbers)
            values, repeats = batches[step][1].unique(return_counts=True)
            assert set(repeats.tolist()) == {4 if grouped else 1}
            assert 2 <= len(values) <= repeats.sum() <= size
            taken += values.tolist()
        assert len(taken) == len(set(taken))


def test_iris_augmentation_turns_within_its_limit_and_flips_only_if_asked():
    strip, random = np.zeros((4, 360), np.uint8), np.random.default_rng(0)
    strip[:, 90] = 100
    places = [IrisAugmentation(30, False)(strip, random)[0].argmax() for _ in range(300)]
    assert 60 <= min(places) < 65 < 115 < max(places) <= 120
    assert {IrisAugmentation(0, True)(strip, random)[0].argmax() for _ in range(30)} == {90, 269}


def test_held_out_identities_are_never_trained_on():
    data = split(people(range(50)), None, [])
    assert (len(data.training.identities), len(data.validation.identities)) == (45, 5)
    assert not set(data.training.identities) & set(data.validation.identities)


def test_validation_may_share_no_name_and_no_image_with_this_run_or_an_earlier_one(tmp_path):
    training, others = people(range(6)), people(range(6, 9))
    with pytest.raises(BadInput, match="'person 5' is also in the training set"):
        split(training, people(range(5, 9)), [])
    renamed = Samples([*others.items, training.items[0]._replace(identity="alias")])
    with pytest.raises(BadInput, match="image of 'alias'"):
        split(training, renamed, [])
    trained_on.write(tmp_path, people([7]).marks)
    with pytest.raises(BadInput, match="image of 'person 7'"):
        split(training, others, [tmp_path])
    assert 700 in split(training, people(range(8, 11)), [tmp_path]).seen


@pytest.mark.parametrize(
    ("build", "parameters"),
    [  # ImageNet's counts, less the classifier and two of the stem's three colours
        (partial(networks.iris_network, "resnet18", (32, 256), 1024), 11_176_512 - 6272),
        (partial(networks.iris_network, "resnet50", (50, 300), 1024), 23_508_032 - 6272),
    ],
)
def test_iris_trunks_are_the_standard_resnets(build, parameters):
    with torch.device("meta"):
        network = build()
        spec = network.spec
        assert network(torch.zeros(2, 1, spec.height, spec.width)).shape == (2, 1024)
    assert sum(value.numel() for value in network.trunk.parameters()) == parameters


@pytest.mark.parametrize(
    ("name", "published"), [("resnet18", "101a4c98fb83f1f6"), ("resnet50", "e0d79f9eef2978a0")]
)
def test_iris_trunks_name_their_weights_as_timms_files_do(name, published):
    with torch.device("meta"):
        names = sorted(networks.iris_network(name, (32, 32), 16).trunk.state_dict())
    assert hashlib.sha256(" ".join(names).encode()).hexdigest().startswith(published)


@pytest.mark.parametrize("layers", [18, 50, 100])
def test_face_resnets_have_the_depth_in_their_name(layers):
    with torch.device("meta"):
        network = networks.face_network(f"resnet{layers}")
        assert network(torch.zeros(2, 3, 112, 112)).shape == (2, 512)
    convolutions = [m for m in network.modules() if getattr(m, "kernel_size", None) == (3, 3)]
    assert len(convolutions) + 1 == layers


@pytest.fixture(scope="module")
def timm_file(tmp_path_factory):
    """Random weights, laid out as timm's ResNet-18 is."""
    torch.manual_seed(0)
    weights = networks.iris_network("resnet18", (32, 32), 16).trunk.state_dict()
    weights |= {"conv1.weight": 0.02 * torch.randn(64, 3, 7, 7), "fc.bias": torch.zeros(1000)}
    path = tmp_path_factory.mktemp("timm") / "model.safetensors"
    save_file(weights, path)
    return path


def test_weights_of_another_network_or_no_weights_are_refused(timm_file, tmp_path):
    network = networks.face_network("small")
    with pytest.raises(BadInput, match="another network"):
        network.load_trunk(timm_file)
    (tmp_path / "text").write_text("not weights")
    for source in (tmp_path, tmp_path / "text", tmp_path / "absent"):
        with pytest.raises(BadInput, match="cannot read weights"):
            network.load_trunk(source)


def test_every_loss_builds_on_one_stage_one_and_changes_only_the_last_blocks(
    timm_file, tmp_path, networks_saved
):
    recipe = IrisRecipe(
        "resnet18", features=16, start_from=timm_file, batch=8,
        pretrain_epochs=1, stage_one_epochs=1, stage_two_epochs=1,
    )  # fmt: skip
    eyes = partial(people, images=2, shape=(16, 32))
    for loss in IRIS_LOSSES:
        iris.train(
            replace(recipe, loss=loss), Run(tmp_path), eyes(range(7)), None, eyes(range(10, 14))
        )
    stage_one = torch.load(tmp_path / "stage-one-0.checkpoint")["parts"]["network"]
    assert stage_one["trunk.bn1.num_batches_tracked"] == 2  # pretraining's step and its own
    for network in networks_saved:
        weights = network.state_dict()
        changed = [name for name in weights if not torch.equal(weights[name], stage_one[name])]
        assert {name.split(".")[1] for name in changed} == {"layer4", "2"}
    assert len({network.head[2].weight.sum().item() for network in networks_saved}) == 4


def torchrun(folder, processes, options):
    for item in people(range(11)).items:
        (folder / "people" / item.identity).mkdir(parents=True, exist_ok=True)
        Image.fromarray(item.crop).resize((112, 112)).save(
            folder / "people" / item.identity / f"{item.mark}.png"
        )
    (folder / "people" / "person 0" / "broken.png").write_text("not an image")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = (
        f"torch.distributed.run --nproc-per-node {processes} --master-addr 127.0.0.1 "
        f"--master-port {port} -m glancekey train face people --aligned --batch 6 "
        f"--learning-rate 0.01 --out run --json {options}"
    )
    loopback = {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}
    done = subprocess.run(
        [sys.executable, "-m", *command.split()],
        cwd=folder,
        env={**os.environ, **loopback, "OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    return done


@pytest.fixture(scope="module")
def two_processes(tmp_path_factory):
    """A face extractor trained under torchrun, and what the command printed."""
    folder = tmp_path_factory.mktemp("torchrun")
    done = torchrun(folder, 2, "--network small --epochs 4 --device cpu")
    return folder / "run" / "face-0", done


def test_two_processes_share_the_steps_and_report_once(two_processes):
    folder, done = two_processes
    (report,) = json.loads(done.stdout)["extractors"]
    assert report["training"] == {"identities": 8, "images": 24}
    assert "33 usable images, 1 left out" in done.stderr
    assert "8/8" in done.stderr  # 4 epochs of 24 images, 2 x 6 at a time
    assert report["losses"]["face"][-1] < report["losses"]["face"][0]
    assert report["extractor"] == extractor_folder.read(folder)[0].id


def test_a_student_of_sface_carries_its_licence(shared, tmp_path):
    recipe = FaceRecipe("small", 1, batch=8, teacher="face")
    (report,) = face.train(recipe, Run(tmp_path), people(range(8)))
    notice = (tmp_path / "face-0" / notices.NOTICE).read_text()
    assert "SFace" in notice and f"{report['extractor']} has changed weights" in notice
    assert (tmp_path / "face-0" / notices.APACHE).is_file()


def test_a_student_starts_from_its_teacher_and_trains_a_new_head_each(
    two_processes, tmp_path, networks_saved
):
    folder, _ = two_processes
    recipe = FaceRecipe("small", 1, start_from=folder, train_blocks=0, teacher=str(folder))
    face.train(recipe, Run(tmp_path, instances=2, seed=1), people(range(20, 27)))
    first, second = networks_saved
    assert equal(first.trunk.state_dict(), load_file(folder / networks.WEIGHTS))
    assert not equal(first.head.state_dict(), second.head.state_dict())


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("iris", "folder of eyes"),
        ("iris --generated 9 --batch 1", "batch"),
        ("iris --generated 9 --size 0x64", "side"),
        ("iris --generated 9 --learning-rate nan", "learning rate"),
        ("iris --generated 0 --start-from x", "generated eyes"),
        ("iris --generated 9", "models pull"),
        ("face absent", "not a folder"),
        ("face . --instances 0", "instances"),
        ("face . --train-blocks 1", "start from"),
    ],
)
def test_bad_arguments_exit_2_and_write_nothing(arguments, cause, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GLANCEKEY_MODELS", str(tmp_path))
    assert main(["train", *arguments.split(), "--out", "run"]) == 2
    assert cause in capsys.readouterr().err
    assert not (tmp_path / "run").exists()
