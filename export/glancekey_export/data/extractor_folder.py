"""An extractor on its way to `calibrate`: model.onnx beside extractor.json."""

import json
from dataclasses import asdict
from pathlib import Path

import numpy as np

from glancekey.basics.files import replacing
from glancekey.errors import BadInput
from glancekey.formats.manifest import ExtractorSpec
from glancekey.runtime import backends

MODEL = "model.onnx"
SPEC = "extractor.json"


def write(
    folder: Path, onnx: bytes, *, height: int, width: int, colour: str, mean: float, scale: float
) -> ExtractorSpec:
    """Save a model, running it once to learn how many values it gives."""
    folder.mkdir(parents=True, exist_ok=True)
    with replacing(folder / MODEL) as file:
        file.write(onnx)
    model = backends.open_model(folder / MODEL, backends.resolve("onnx-cpu"))
    blank = np.zeros((1, 1 if colour == "grey" else 3, height, width), np.float32)
    spec = ExtractorSpec.for_file(
        folder / MODEL,
        height=height,
        width=width,
        colour=colour,
        mean=mean,
        scale=scale,
        features=model.run(blank)[0].size,
    )
    with replacing(folder / SPEC) as file:
        file.write(json.dumps(asdict(spec), indent=2).encode() + b"\n")
    return spec


def read(folder: Path) -> tuple[ExtractorSpec, Path]:
    try:
        fields = json.loads((folder / SPEC).read_bytes())
        del fields["id"], fields["model"]  # the id always follows the file as it is now
        return ExtractorSpec.for_file(folder / MODEL, **fields), folder / MODEL
    except (OSError, ValueError, TypeError, KeyError) as error:
        raise BadInput(
            f"{folder} is not an extractor folder ({error}); "
            "make one with `glancekey train` or `glancekey import`"
        ) from None
