"""PyTorch modules, and the files that hold them, as ONNX."""

import logging
import pickle
import pkgutil
import runpy
import tempfile
import textwrap
import warnings
import zipfile
from collections.abc import Mapping
from pathlib import Path

import onnx
import torch

from glancekey.errors import BadInput, ModelError
from glancekey_export.convert.advice import wrong_input

_OPSET = 18


def to_onnx(module: torch.nn.Module, shape: tuple[int, ...]) -> onnx.ModelProto:
    """A module that takes any batch of images with these channels, height and width."""
    return _exported(module.eval(), (torch.zeros(2, *shape),), ({0: "batch"},))


def load(source: str, weights: Path | None, shape: tuple[int, ...]) -> onnx.ModelProto:
    """`source` is a .pt2 or TorchScript file, or `module:function` or `file.py:function`."""
    if Path(source).is_file():
        if source.endswith(".pt2"):
            return _exported(torch.export.load(source))
        if _is_script(source):
            return _scripted(source, shape)
        _state(Path(source))
        raise BadInput(
            f"{source} is a state dict: weights without the network. Write a function that "
            f"builds the module, and import FILE.py:FUNCTION with --weights {source}"
        )
    place, _, name = source.rpartition(":")
    build = runpy.run_path(place)[name] if place.endswith(".py") else pkgutil.resolve_name(source)
    module = build().eval()
    if weights:
        _load_weights(module, source, weights)
    embeddings = _embed(module, source, shape)
    if not weights and not torch.allclose(embeddings, _embed(build().eval(), source, shape)):
        raise BadInput(
            f"{source} builds a model with random weights, as two calls give different "
            "embeddings; name its state dict with --weights FILE"
        )
    return to_onnx(module, shape)


def _is_script(source: str) -> bool:
    if not zipfile.is_zipfile(source):
        return False
    with zipfile.ZipFile(source) as archive:
        return any(name.endswith("/constants.pkl") for name in archive.namelist())


def _state(path: Path) -> Mapping[str, torch.Tensor]:
    try:
        state = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        state = None
    if not isinstance(state, Mapping):
        raise ModelError(
            f"{path} is not a state dict, nor ONNX, .pt2 or TorchScript. If it is a pickled "
            "module, or was saved before PyTorch 1.6, load it and save its state_dict() anew; "
            "then import FILE.py:FUNCTION with --weights"
        )
    return state


def _load_weights(module: torch.nn.Module, source: str, path: Path) -> None:
    state = _state(path)
    try:
        module.load_state_dict(state)
    except RuntimeError as error:
        faults = "; ".join(textwrap.shorten(line, 160) for line in str(error).splitlines()[1:3])
        raise ModelError(f"the weights in {path} do not fit {source} ({faults})") from None


def _embed(module: torch.nn.Module, source: str, shape: tuple[int, ...]) -> torch.Tensor:
    """The first output for a fixed image."""
    image = torch.rand(1, *shape, generator=torch.Generator().manual_seed(0))
    try:
        with torch.no_grad():
            output = module(image)
    except (RuntimeError, ValueError, AssertionError, torch.jit.Error) as error:
        raise wrong_input(source, shape, str(error).strip().rpartition("\n")[2]) from None
    while not isinstance(output, torch.Tensor):
        output = next(iter(output.values() if isinstance(output, Mapping) else output))
    return output


def _exported(
    module: torch.nn.Module | torch.export.ExportedProgram,
    example: tuple[torch.Tensor, ...] = (),
    free_axes: tuple[dict[int, str]] | None = None,
) -> onnx.ModelProto:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # or it asks for torchvision
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        program = torch.onnx.export(
            module,
            example,
            dynamo=True,
            opset_version=_OPSET,
            input_names=["images"],
            output_names=["features"],
            dynamic_shapes=free_axes,
            verbose=False,
        )
    assert program is not None
    model: onnx.ModelProto = program.model_proto
    # Stack traces name this machine's folders, which would ship and would change the model's id.
    for part in (model.graph, *model.graph.node):
        part.ClearField("metadata_props")
    return model


def _scripted(source: str, shape: tuple[int, ...]) -> onnx.ModelProto:
    """Only PyTorch's older exporter reads TorchScript."""
    if not (read := getattr(torch.jit, "load", None)):
        raise ModelError(
            f"{source} is TorchScript, which PyTorch {torch.__version__} no longer reads; import "
            "it under torch 2.13, or import FILE.py:FUNCTION with --weights"
        )
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        path = Path(folder, "model.onnx")
        module = read(source, map_location="cpu").eval()
        _embed(module, source, shape)
        torch.onnx.export(
            module,
            (torch.zeros(1, *shape),),
            path,
            dynamo=False,
            opset_version=_OPSET,
            input_names=["images"],
            dynamic_axes={"images": {0: "batch"}},
        )
        return onnx.load(path)
