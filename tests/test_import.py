"""`glancekey import`: an extractor of one's own, from its file to a key."""

import json
import runpy
import warnings
import zipfile

import numpy as np
import onnx
import pytest
import torch
from safetensors.torch import save_file

import networks
from exports import people_folder
from glancekey import Bundle, Enroller, Verifier
from glancekey.cli import main
from glancekey.pipeline.extractor import Extractor
from glancekey.runtime import backends, devices, models
from glancekey.runtime.graph import Graph
from glancekey_export.calibrate.calibration import calibrate
from glancekey_export.convert import exporter
from glancekey_export.convert.conversion import Conversion
from glancekey_export.data import extractor_folder

HAS_SCRIPT = hasattr(torch.jit, "trace")  # at the oldest torch, and not at the newest
TORCH_MODEL = """
import torch
from torch import nn

class Net(nn.Sequential):
    def forward(self, images):
        for layer in self:
            images = layer(images)
        return nn.functional.normalize(images)

def build():
    layers = nn.Conv2d(3, 4, 3, 2, 1), nn.BatchNorm2d(4), nn.PReLU(4), nn.Dropout(), nn.Flatten()
    return Net(*layers, nn.Linear(4 * 8 * 6, 512), nn.BatchNorm1d(512))

def trained():
    net = build()
    net.load_state_dict(torch.load("state.pt"))
    return net

class Rows(nn.Module):
    def forward(self, images):
        return images.reshape(-1, 3 * 16 * 12)

def rows():
    return Rows()
"""


def test_an_arcface_style_model_goes_from_file_to_key(shared, photos, store, tmp_path):
    source = shared / "models/mobilefacenet_512.onnx"
    assert main(["import", str(source), "-o", str(tmp_path / "own")]) == 0
    people = people_folder(tmp_path / "people", photos, range(11, 33))
    bundle, out = tmp_path / "bundle", tmp_path / "out"
    calibrate(people, bundle, extractor=tmp_path / "own", targets={"default": 24}, lockers=500)
    exporter.export(bundle, devices.profile("litert-cpu"), people, out, limit=20)
    assert {path.suffix for path in out.iterdir()} >= {".json", ".onnx", ".scheme", ".tflite"}
    licence = (shared / "models/mobilefacenet_512.LICENSE").read_bytes()
    assert (tmp_path / "own/LICENSE").read_bytes() == licence
    assert "is mobilefacenet_512.onnx, rewritten" in (tmp_path / "own/NOTICE.txt").read_text()

    key = Enroller(Bundle.load(bundle), store).enroll("ada", photos(2)[:5], pin=None)
    opened = Verifier(Bundle.load(out, device="litert-cpu"), store).verify("ada", photos(2)[5:])
    assert opened.derive("disk") == key.derive("disk")


def test_the_faster_copy_of_a_model_gives_what_the_model_gives(shared, tmp_path, monkeypatch):
    source, device = shared / "models/mobilefacenet_512.onnx", devices.profile("onnx-cpu")
    monkeypatch.setattr("glancekey.runtime.models._suits_tuning", lambda _: True)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    copy = models.quickened(source, device)
    assert "PRelu" not in [node.op for node in Graph.read(copy).nodes]
    batch = np.random.default_rng(0).uniform(-1, 1, (1, 3, 112, 112)).astype(np.float32)
    own, faster = (backends.open_model(path, device).run(batch)[0] for path in (source, copy))
    assert np.allclose(own, faster, atol=1e-4)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.parametrize("form", ["function", "pt2", *["script"] * HAS_SCRIPT])
def test_pytorch_sources_give_what_pytorch_gives(form, tmp_path, capsys):
    (tmp_path / "net.py").write_text(TORCH_MODEL)
    torch.manual_seed(0)
    module = runpy.run_path(str(tmp_path / "net.py"), run_name="net")["build"]().eval()
    example = (torch.zeros(1, 3, 16, 12),)
    if form == "function":
        torch.save(module.state_dict(), tmp_path / "weights.pt")
        source = [f"{tmp_path}/net.py:build", "--weights", str(tmp_path / "weights.pt")]
    elif form == "pt2":
        source = [str(tmp_path / "net.pt2")]
        torch.export.save(torch.export.export(module, example), source[0])
    else:
        source = [str(tmp_path / "net.pt")]
        torch.jit.trace(module, example).save(source[0])
    options = ["--size", "16x12", "--colour", "bgr", "--mean", "100", "--scale", "50", "--json"]
    assert main(["import", *source, "-o", str(tmp_path / "own"), *options]) == 0
    assert json.loads(capsys.readouterr().out)["features"] == 512

    crops = np.random.default_rng(0).integers(0, 256, (3, 16, 12, 3), np.uint8)
    batch = (crops[..., ::-1].transpose(0, 3, 1, 2).astype(np.float32) - 100) / 50
    expected = module(torch.from_numpy(batch)).detach().numpy()
    spec, path = extractor_folder.read(tmp_path / "own")
    litert = devices.profile("litert-cpu")
    (tmp_path / "own.tflite").write_bytes(Conversion(path, litert, batch).file())
    for file, device in ((path, devices.profile("onnx-cpu")), (tmp_path / "own.tflite", litert)):
        np.testing.assert_allclose(Extractor(spec, file, device)(crops), expected, atol=2e-4)


def test_external_weights_are_brought_inside(tmp_path):
    model = onnx.load(networks.arcface().save(tmp_path / "net.onnx"))
    onnx.save(model, tmp_path / "net.onnx", save_as_external_data=True, location="weights")
    assert main(["import", f"{tmp_path}/net.onnx", "-o", f"{tmp_path}/own", "--size", "16"]) == 0
    assert (tmp_path / "own/model.onnx").stat().st_size > (tmp_path / "weights").stat().st_size


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sources")
    model = onnx.load(networks.arcface().save(folder / "net.onnx"))
    for side in model.graph.input[0].type.tensor_type.shape.dim[2:]:
        side.dim_param = "any"
    onnx.save(model, folder / "unsized.onnx")
    (folder / "junk.onnx").write_text("not a model")
    (folder / "net.py").write_text(TORCH_MODEL)
    module = runpy.run_path(str(folder / "net.py"), run_name="net")["build"]().eval()
    torch.save(module.state_dict(), folder / "state.pt")
    torch.save(module.state_dict(), folder / "old.pth", _use_new_zipfile_serialization=False)
    torch.save({"epoch": 3, "state_dict": module.state_dict()}, folder / "checkpoint.ckpt")
    torch.save(torch.nn.Flatten(), folder / "pickled.pt")
    save_file(module.state_dict(), folder / "state.safetensors")
    example = (torch.zeros(1, 3, 16, 12),)
    with warnings.catch_warnings(action="ignore"):
        if HAS_SCRIPT:
            torch.jit.trace(module, example).save(str(folder / "script.pt"))
        else:
            with zipfile.ZipFile(folder / "script.pt", "w") as archive:
                archive.writestr("script/constants.pkl", b"")
        torch.export.save(torch.export.export(module, example), folder / "net.pt2")
    return folder


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("net.onnx", "takes any x 3 x 16 x 16, but"),
        ("net.onnx --size 16 --colour grey", "N x 1 x 16 x 16"),
        ("net.onnx --size 16 --scale 0", "scale not zero"),
        ("unsized.onnx", "3 x 112 x 112 (channels first); set --size"),
        (
            "script.pt",
            "3 x 112 x 112 (channels first); set --size" if HAS_SCRIPT else "under torch 2.13",
        ),
        ("net.pt2", "takes 1 x 3 x 16 x 12, but --colour and --size"),
        ("net.py:build --weights state.pt", "3 x 112 x 112 (channels first); set --size"),
        ("net.py:build --weights state.pt --size 16x12 --colour grey", "1 x 16 x 12 (channels"),
        ("net.py:rows --size 16x24", "2 embeddings for one image"),
        ("missing.onnx", "there is no file"),
        ("junk.onnx", "cannot import junk.onnx"),
        ("state.pt", "state.pt is a state dict: weights without the network"),
        (
            "old.pth",
            "FILE.py:FUNCTION with --weights old.pth" if HAS_SCRIPT else "before PyTorch 1.6",
        ),
        ("state.safetensors", "is a state dict"),
        ("checkpoint.ckpt", "is a state dict"),
        ("pickled.pt", "If it is a pickled module"),
        ("net.py --weights state.pt", "net.py:FUNCTION"),
        ("net.py:build --size 16x12", "random weights"),
        ("net.py:build --weights missing.pt", "there is no file missing.pt"),
        ("net.py:build --weights checkpoint.ckpt", "Unexpected key(s)"),
        ("no_such_module:build", "ModuleNotFoundError"),
    ],
)
def test_a_bad_source_is_explained(arguments, message, sources, monkeypatch, capfd):
    monkeypatch.chdir(sources)
    assert main(["import", *arguments.split(), "-o", "own"]) == 2
    (line,) = capfd.readouterr().err.splitlines()
    assert message in line
    assert not list(sources.glob("*own*"))


def test_a_function_that_loads_its_own_weights_needs_no_others(sources, tmp_path, monkeypatch):
    monkeypatch.chdir(sources)
    assert main(["import", "net.py:trained", "--size", "16x12", "-o", str(tmp_path / "own")]) == 0
    assert extractor_folder.read(tmp_path / "own")[0].features == 512
