"""A trained network to an extractor folder, with its figures on the validation identities."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import safetensors.torch

from glancekey.basics.files import replacing
from glancekey.pipeline.extractor import Extractor
from glancekey.runtime import backends, devices
from glancekey_export.convert.from_torch import to_onnx
from glancekey_export.data import extractor_folder, notices, trained_on
from glancekey_export.estimate import scores
from glancekey_export.train.networks import WEIGHTS, Network
from glancekey_export.train.splits import Split

REPORT = "training.json"
Report = dict[str, Any]


def save(
    network: Network, folder: Path, data: Split, facts: Report, sources: Sequence[notices.Source]
) -> Report:
    """The figures come from the ONNX file, so they are those of what gets calibrated.
    `sources` are the models that the network started from or imitated."""
    shape = network.spec
    channels = 1 if shape.colour == "grey" else 3
    spec = extractor_folder.write(
        folder,
        to_onnx(network, (channels, shape.height, shape.width)).SerializeToString(),
        height=shape.height,
        width=shape.width,
        colour=shape.colour,
        mean=shape.mean,
        scale=shape.scale,
    )
    with replacing(folder / WEIGHTS) as file:
        file.write(safetensors.torch.save(network.trunk.state_dict()))
    trained_on.write(folder, data.seen)
    change = f"Extractor {spec.id} has changed weights: `glancekey train` made it from the above."
    notices.pass_on(sources, folder, change)

    extractor = Extractor(spec, folder / extractor_folder.MODEL, backends.resolve(devices.BASE))
    features, labels = data.validation.embed(extractor), data.validation.labels
    report = {
        "extractor": spec.id,
        **facts,
        "training": {"identities": len(data.training.identities), "images": len(data.training)},
        "validation": {
            "identities": len(data.validation.identities),
            "images": len(data.validation),
            **asdict(scores.separation(scores.unit(features), labels)),
            **scores.sign_quality(features, labels)._asdict(),
        },
    }
    text = json.dumps(report, indent=2, default=str)
    with replacing(folder / REPORT) as file:
        file.write(text.encode() + b"\n")
    return {"folder": str(folder), **json.loads(text)}
