"""A tiny run from training to revocation, on generated eyes, through the commands."""

import contextlib
import io
import json
import shutil

import pytest
from PIL import Image

from glancekey import Bundle, Enroller, NoMatch, Verifier, eyes
from glancekey.cli import main
from glancekey.formats.manifest import Manifest
from glancekey.pipeline.extractor import Extractor
from glancekey_export.data import extractor_folder

torch = pytest.importorskip("torch")


def captures(eye, numbers):
    """Steady ones: a network that has trained for seconds allows for nothing."""
    return [eyes.generate(eye, number, degrees=0, dilation=1, openness=1.3) for number in numbers]


def glancekey(*arguments, status=0):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        assert main([*map(str, arguments), "--json"]) == status, printed.getvalue()
    return json.loads(printed.getvalue())


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    """Two trained extractors in run/, and a bundle of the first."""
    from safetensors.torch import save_file

    from glancekey_export.train.networks import iris_network

    work = tmp_path_factory.mktemp("instances")
    for part, identities in (("people", range(40)), ("others", range(40, 50))):
        for eye in identities:
            (work / part / str(eye)).mkdir(parents=True)
            for number, pixels in enumerate(captures(eye, range(3))):
                Image.fromarray(pixels).save(work / part / str(eye) / f"{number}.bmp")
    torch.manual_seed(0)
    save_file(iris_network("resnet18", (32, 32), 16).trunk.state_dict(), work / "random")
    (work / "random.LICENSE").write_text("the terms")
    glancekey(
        "train", "iris", "--generated", 15, "--out", work / "run", "--validate", work / "others",
        "--network", "resnet18", "--start-from", work / "random", "--size", "16x64",
        "--features", 256, "--batch", 12, "--stage-one-epochs", 1, "--stage-two-epochs", 1,
        "--learning-rate", 1e-4, "--rotation", 0, "--no-flip", "--instances", 2,
    )  # fmt: skip
    glancekey(
        "calibrate", work / "people", "--modality", "iris", "--target-bits", 24,
        "--extractor", work / "run/fiveeyes-0", "--out", work / "bundle",
    )  # fmt: skip
    return work


def instances(action, work, *arguments, bundle="bundle", test="others", status=0):
    folders = "--calibration", work / "people", "--test", work / test
    return glancekey(
        "instances", action, "--bundle", work / bundle, *folders, *arguments, status=status
    )


def test_revocation_moves_through_trained_instances_and_then_derived_ones(
    work, store, tmp_path, monkeypatch
):
    ids = [extractor_folder.read(work / f"run/fiveeyes-{seed}")[0].id for seed in (0, 1)]
    ada, bob = 100, 101
    pool = shutil.copytree(work / "bundle", tmp_path / "pool")
    bobs_key = Enroller(Bundle.load(pool), store).enroll("bob", captures(bob, range(5)), pin=None)

    instances("add", work, work / "run/fiveeyes-1", "--tolerance", 0.3, bundle=pool)
    exported = tmp_path / "exported"
    glancekey(
        "export", pool, "--device", "onnx-cpu", "--images", work / "others", "--limit", 20,
        "--out", exported,
    )  # fmt: skip
    listed = glancekey("instances", "list", "--bundle", exported)["instances"]
    assert (exported / "LICENSE").read_text() == "the terms"
    assert f"{ids[1]} has changed weights" in (exported / "NOTICE.txt").read_text()
    assert [(m["extractor"], m["exports"]) for m in listed] == [(id, ["onnx-cpu"]) for id in ids]

    loaded, load = [], Extractor.load
    monkeypatch.setattr(
        Extractor, "load", lambda *given: loaded.append(given[2].extractor.id) or load(*given)
    )
    keys = set()
    for number, extractor in enumerate([*ids, ids[0]]):
        loaded.clear()
        bundle = Bundle.load(exported, device="onnx-cpu")
        key = Enroller(bundle, store).enroll("ada", captures(ada, range(5)), pin=None)
        enrolment = store.enrolment("ada")
        assert (enrolment.instance, enrolment.extractor) == (number, extractor)
        again = Verifier(bundle, store).verify("ada", captures(ada, range(5, 10)))
        assert again.derive("disk", 32) == key.derive("disk", 32)
        with pytest.raises(NoMatch):
            Verifier(bundle, store).verify("ada", captures(bob, range(3)))
        assert loaded == [extractor]
        keys.add(key.derive("disk", 32))
        Enroller(bundle, store).revoke("ada")
    assert len(keys) == 3

    again = Verifier(bundle, store).verify("bob", captures(bob, range(5, 10)))
    assert again.derive("disk", 32) == bobs_key.derive("disk", 32)


def test_a_copy_of_a_member_is_rejected_and_the_bundle_is_left_alone(work, tmp_path):
    copy = shutil.copytree(work / "run/fiveeyes-0", tmp_path / "copy")
    assert "already in the bundle" in instances("add", work, copy, status=2)["message"]

    spec = json.loads((copy / "extractor.json").read_text())
    (copy / "extractor.json").write_text(json.dumps({**spec, "mean": spec["mean"] + 0.5}))
    before = Manifest.read(work / "bundle")
    assert "compatible with" in instances("add", work, copy, status=2)["message"]
    assert Manifest.read(work / "bundle") == before


def test_an_audit_refuses_people_that_it_fits_on(work):
    assert "is also in" in instances("audit", work, test="people", status=2)["message"]


def test_a_built_in_bundle_is_never_changed(work):
    arguments = work / "run/fiveeyes-1", "--calibration", work, "--test", work
    refusal = glancekey("instances", "add", "--bundle", "iris", *arguments, status=2)
    assert "add to the copy" in refusal["message"]
