"""An extractor of one's own, from ONNX or PyTorch, as a folder that `calibrate` reads."""

from pathlib import Path

import numpy as np
import onnx
from onnx import inliner

from glancekey.errors import BadInput, GlancekeyError, ModelError
from glancekey.formats.manifest import ExtractorSpec
from glancekey.runtime import backends, devices
from glancekey_export.convert.advice import first_line, wrong_input
from glancekey_export.convert.staging import new_folder
from glancekey_export.data import extractor_folder, notices


def import_extractor(
    source: str,
    out: Path,
    *,
    height: int,
    width: int,
    colour: str,
    mean: float,
    scale: float,
    weights: Path | None = None,
) -> ExtractorSpec:
    """The model takes NCHW float32 `(pixel - mean) / scale`; its first output is the embedding."""
    ExtractorSpec("", "", height, width, colour, mean, scale, 1)  # refuses impossible settings
    shape = (1 if colour == "grey" else 3, height, width)
    with new_folder(out) as folder:
        model = _read(source, weights, shape)
        _check_input(model, source, shape)
        _check_runs(model, source, shape, folder)
        spec = extractor_folder.write(
            folder,
            model.SerializeToString(),
            height=height,
            width=width,
            colour=colour,
            mean=mean,
            scale=scale,
        )
        if (origin := weights or Path(source.rpartition(":")[0] or source)).is_file():
            change = f"Extractor {spec.id} is {origin.name}, rewritten by `glancekey import`."
            notices.pass_on([origin], folder, change)
    return spec


def _read(source: str, weights: Path | None, shape: tuple[int, ...]) -> onnx.ModelProto:
    is_file = Path(source).is_file()
    if not is_file and ":" not in source:
        raise BadInput(f"there is no file {source}")
    if is_file and source.endswith(".py"):
        raise BadInput(f"name the function that builds the model: {source}:FUNCTION")
    if weights and not weights.is_file():
        raise BadInput(f"there is no file {weights}")
    if is_file and weights:
        raise BadInput("--weights goes with FILE.py:FUNCTION; a model file holds its own")
    try:
        if source.endswith(".onnx"):
            model = onnx.load(source)  # with any external weights, so that one hash pins them all
            return inliner.inline_local_functions(model) if model.functions else model
        from glancekey_export.convert import from_torch

        return from_torch.load(source, weights, shape)
    except GlancekeyError:
        raise
    except Exception as error:  # the user's own code may have raised it
        if isinstance(error, ImportError) and error.name in ("torch", "onnxscript"):
            raise ModelError(
                'importing from PyTorch needs the train extra: pip install ".[train]"'
            ) from None
        raise ModelError(
            f"cannot import {source} ({type(error).__name__}: {first_line(error)}); give an "
            "ONNX, .pt2 or TorchScript file, or for a state dict FILE.py:FUNCTION with --weights"
        ) from None


def _check_runs(model: onnx.ModelProto, source: str, shape: tuple[int, ...], scratch: Path) -> None:
    """A model that declares no size may still work at only one."""
    path = scratch / extractor_folder.MODEL
    path.write_bytes(model.SerializeToString())
    runnable = backends.open_model(path, backends.resolve(devices.BASE))
    try:
        output = runnable.run(np.zeros((1, *shape), np.float32))[0]
    except ModelError as error:
        raise wrong_input(source, shape, error) from None
    if output.ndim > 1 and len(output) != 1:
        raise wrong_input(source, shape, f"it gives {len(output)} embeddings for one image")


def _check_input(model: onnx.ModelProto, source: str, shape: tuple[int, ...]) -> None:
    weights = {tensor.name for tensor in model.graph.initializer}
    inputs = [value for value in model.graph.input if value.name not in weights]
    if len(inputs) != 1 or inputs[0].type.tensor_type.elem_type != onnx.TensorProto.FLOAT:
        raise ModelError(f"{source} must take one input, a float32 image")
    sizes = [size.dim_value for size in inputs[0].type.tensor_type.shape.dim]
    if len(sizes) != 4 or any(
        has > 0 and has != wanted for has, wanted in zip(sizes[1:], shape, strict=True)
    ):
        raise ModelError(
            f"{source} takes {' x '.join(str(size or 'any') for size in sizes)}, but --colour and "
            f"--size make that N x {' x '.join(map(str, shape))} (channels first)"
        )
    # Old exporters list the weights as inputs too, which stops runtimes from folding them.
    image = onnx.ValueInfoProto()
    image.CopyFrom(inputs[0])
    del model.graph.input[:]
    model.graph.input.append(image)
    model.ir_version = max(model.ir_version, 4)
