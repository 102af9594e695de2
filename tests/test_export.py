"""`glancekey export`: the same keys on every runtime, or a refusal."""

import json
import shutil
from dataclasses import replace
from itertools import product

import cv2
import numpy as np
import pytest

import networks
from exports import assert_keys_survive, people_folder
from glancekey import (
    BadBundle,
    BadInput,
    Bundle,
    DeviceUnavailable,
    Enroller,
    ModelError,
    Verifier,
    eyes,
)
from glancekey.cli import main
from glancekey.pipeline.voids import blank_gate
from glancekey.runtime import devices
from glancekey.runtime.graph import Graph, Node
from glancekey_export.calibrate.calibration import write_backbone
from glancekey_export.convert import exporter
from glancekey_export.convert.conversion import Conversion
from glancekey_export.data import extractor_folder, notices

ROUTES = [
    (name, precision)
    for name in ("onnx-cpu", "openvino-cpu", "litert-cpu")
    for precision in ("fp32", "int8")
]


def test_a_key_enrolled_on_each_runtime_opens_on_every_other(exported, face, photos, store):
    bundles = [face, *(Bundle.load(exported(*route)[0], device=route[0]) for route in ROUTES)]
    for person, enrolling in enumerate(bundles, 1):
        key = Enroller(enrolling, store).enroll(f"p{person}", photos(person)[:5], pin=None)
        for verifying in bundles:
            opened = Verifier(verifying, store).verify(f"p{person}", photos(person)[5:8])
            assert opened.derive("disk") == key.derive("disk")


@pytest.mark.parametrize(("name", "precision"), ROUTES)
def test_the_report_tells_float_from_int8(exported, name, precision):
    _, report = exported(name, precision)
    figures = report["profiles"]["default"]
    assert report["checked_on"] == name
    assert figures["accept_rate"][1] >= figures["accept_rate"][0] - 0.01 > 0.9
    if precision == "int8":
        assert report["layers_in_fp32"] <= 4
        assert 0.98 < figures["cosine"] < 0.9999
        assert figures["symbols_changed"] > 0.02
    else:
        assert figures["cosine"] > 0.9999
        assert figures["symbols_changed"] < 0.02


def test_auto_takes_the_export_and_refuses_a_stranger(exported, face, photos, store):
    folder, _ = exported("openvino-cpu", "int8")
    assert Bundle.load(folder).device.name == "openvino-cpu"
    assert_keys_survive(face, folder, "auto", store, photos)


def test_an_export_of_sface_carries_its_licence_and_says_what_changed(exported):
    folder, report = exported("litert-cpu", "int8")
    assert "Version 2.0, January 2004" in (folder / notices.APACHE).read_text()
    origin, change = (folder / notices.NOTICE).read_text().split("\n\n")
    assert "SFace" in origin and "not disclosed" in origin
    assert report["file"] in change and "int8" in change
    assert not {notices.APACHE, notices.NOTICE} & set(Bundle.load(folder).manifest.files)


def test_a_changed_export_is_refused(exported, photos, tmp_path):
    source, report = exported("litert-cpu", "int8")
    folder = shutil.copytree(source, tmp_path / "copy")
    with (folder / report["file"]).open("ab") as file:
        file.write(b"\0")
    with pytest.raises(BadBundle, match="has changed"):
        Bundle.load(folder).embed(photos(1)[0])


def test_litert_without_an_export_says_how_to_make_one(shared, photos):
    with pytest.raises(DeviceUnavailable, match="glancekey export BUNDLE --device litert-cpu"):
        Bundle.load("face", device="litert-cpu").embed(photos(1)[0])


@pytest.fixture(scope="module")
def generated_eyes(tmp_path_factory):
    root = tmp_path_factory.mktemp("eyes")
    for eye in range(6):
        (root / str(eye)).mkdir()
        for capture in range(4):
            # Steady captures: among 20 attempts, one near the budget's edge would decide the gate.
            image = eyes.generate(eye, capture, degrees=0, openness=1)
            cv2.imwrite(str(root / str(eye) / f"{capture}.png"), image)
    return root


def test_exports_add_up_and_earlier_enrolments_open(iris, generated_eyes, store, tmp_path, capsys):
    key = Enroller(iris, store).enroll("ada", [eyes.generate(9, n) for n in range(4)], pin=None)
    source = str(shutil.copytree(iris.folder, tmp_path / "source"))
    (tmp_path / "source/LICENSE").write_text("the terms")
    for name in ("litert-cpu", "intel-gpu"):
        options = ["--images", str(generated_eyes), "-o", str(tmp_path / name), "--limit", "20"]
        assert main(["export", source, "--device", name, *options, "--json"]) == 0
        (report,) = json.loads(capsys.readouterr().out)["extractors"]
        assert set(report["profiles"]) == {"default", "strong"}
        assert report["profiles"]["default"]["bits"] is None  # six eyes are too few
        source = str(tmp_path / name)
    assert (tmp_path / "intel-gpu/LICENSE").read_text() == "the terms"
    notice = (tmp_path / "intel-gpu" / notices.NOTICE).read_text()
    assert notice.count("model0.litert-cpu") == notice.count("model0.intel-gpu") == 1
    bundle = Bundle.load(source, device="litert-cpu")
    assert set(bundle.manifest.backbones[0].exports) == {"litert-cpu", "intel-gpu"}
    opened = Verifier(bundle, store).verify("ada", [eyes.generate(9, n) for n in (4, 5)])
    assert opened.derive("disk") == key.derive("disk")


def with_a_fragile_layer(iris, folder):
    """The iris bundle, its features lifted so high for a moment that int8 flattens them."""
    spec = iris.manifest.backbones[0].extractor
    graph = Graph.read(iris.folder / spec.model)
    lift = graph.add_weight("lift", np.array(2e4))
    same = graph.add_weight("same", np.eye(spec.features))
    graph.nodes += [
        Node("Gemm", [graph.outputs[0], same], ["copy"], {"transB": 1}),
        Node("Add", ["copy", lift], ["lifted"]),
        Node("Sub", ["lifted", lift], ["lowered"]),
    ]
    graph.outputs = ["lowered"]
    return with_model(iris, graph, folder)


def with_model(bundle, graph, folder):
    """The bundle's default scheme on another model, which no calibration has vetted."""
    spec = bundle.manifest.backbones[0].extractor
    settings = {
        name: getattr(spec, name) for name in ("height", "width", "colour", "mean", "scale")
    }
    spec = extractor_folder.write(folder, graph.serialise(), **settings)
    scheme = replace(bundle.schemes[0], extractor=spec.id)
    gate = blank_gate(scheme.mean, scheme.matrix)
    backbone = write_backbone(folder, spec, folder / spec.model, [scheme], {}, gate)
    replace(bundle.manifest, backbones=(backbone,)).write(folder)
    return folder


def test_the_layer_that_hurts_is_kept_in_float(iris, generated_eyes, tmp_path):
    source, retries = with_a_fragile_layer(iris, tmp_path / "source"), []
    device = replace(devices.profile("onnx-cpu"), precision="int8")
    (report,) = exporter.export(
        source, device, generated_eyes, tmp_path / "out", limit=20, say=retries.append
    )
    assert "trying again with 1 of" in retries[0]
    assert 1 <= report["layers_in_fp32"] < report["layers"]
    assert report["profiles"]["default"]["cosine"] > 0.99


def test_a_model_that_no_retry_saves_is_refused(iris, generated_eyes, tmp_path, monkeypatch):
    source = with_a_fragile_layer(iris, tmp_path / "source")
    monkeypatch.setattr(Conversion, "most_harmful", lambda self: [0] * len(self.layers))
    device = replace(devices.profile("onnx-cpu"), precision="int8")
    with pytest.raises(exporter.ParityLost, match="layers in fp32; choose a higher --precision"):
        exporter.export(source, device, generated_eyes, tmp_path / "out", limit=20)
    assert [path.name for path in tmp_path.iterdir()] == ["source"]


def test_a_model_that_recognises_nobody_is_refused(face, photos, tmp_path):
    untrained = Graph.read(networks.arcface(112, 128).save(tmp_path / "untrained.onnx"))
    untrained.nodes += [Node("Sin", [untrained.outputs[0]], ["scrambled"])]
    untrained.outputs = ["scrambled"]
    source = with_model(face, untrained, tmp_path / "source")
    people = people_folder(tmp_path / "people", photos, range(1, 5))
    with pytest.raises(ModelError, match="accepts 0% of these people's own attempts"):
        exporter.export(source, devices.profile("onnx-cpu"), people, tmp_path / "out", limit=20)
    assert not (tmp_path / "out").exists()


def test_turned_eyes_are_not_blamed_on_the_model(tmp_path):
    for eye, turn in product(range(6), (-4, 4)):
        (tmp_path / f"eyes/{eye}").mkdir(parents=True, exist_ok=True)
        image = eyes.generate(eye, turn + 6, degrees=turn, openness=1)
        cv2.imwrite(str(tmp_path / f"eyes/{eye}/{turn}.png"), image)
    device = devices.profile("onnx-cpu")
    (report,) = exporter.export("iris", device, tmp_path / "eyes", tmp_path / "out", limit=20)
    assert report["profiles"]["default"]["accept_rate"][0] < 0.2


def test_bad_folders_are_named(generated_eyes, photos, tmp_path):
    device = devices.profile("onnx-cpu")
    with pytest.raises(BadInput, match="is not empty"):
        exporter.export("iris", device, generated_eyes, generated_eyes)
    faces = people_folder(tmp_path / "faces", photos, [1, 2, 3])
    with pytest.raises(BadInput, match="needs usable iris images"):
        exporter.export("iris", device, faces, tmp_path / "out")
    assert not (tmp_path / "out").exists()
