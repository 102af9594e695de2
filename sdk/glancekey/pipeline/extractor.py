"""Aligned crops to raw embeddings."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

import cv2
import numpy as np

from glancekey.basics.arrays import Floats, Pixels
from glancekey.errors import DeviceUnavailable, ModelError
from glancekey.formats.manifest import HUB, Backbone, ExtractorSpec, Manifest
from glancekey.runtime import backends, models
from glancekey.runtime.devices import Device

_CHUNK = 8  # crops a run: bounds the memory that activations take


def inputs(spec: ExtractorSpec, crops: Sequence[Pixels]) -> Floats:
    """Grey or RGB crops as the NCHW batch that the extractor takes."""
    channels = 1 if spec.colour == "grey" else 3
    batch = np.empty((len(crops), channels, spec.height, spec.width), np.float32)
    for row, crop in zip(batch, crops, strict=True):
        if crop.shape[:2] != (spec.height, spec.width):
            shrinking = crop.shape[0] > spec.height
            method = cv2.INTER_AREA if shrinking else cv2.INTER_LINEAR
            crop = np.asarray(cv2.resize(crop, (spec.width, spec.height), interpolation=method))
        if crop.ndim == 2:
            row[:] = crop
        elif spec.colour == "grey":
            row[:] = cv2.cvtColor(crop, cv2.COLOR_RGB2GRAY)
        else:
            row[:] = crop.transpose(2, 0, 1)[:: -1 if spec.colour == "bgr" else 1]
    batch -= spec.mean
    batch /= spec.scale
    return batch


class Extractor:
    """A loaded extractor. Calling it gives N x features, not normalised."""

    def __init__(self, spec: ExtractorSpec, path: Path, device: Device) -> None:
        self.spec = spec
        self.path = path
        self._model = backends.open_model(models.quickened(path, device), device)

    @classmethod
    def load(cls, manifest: Manifest, folder: Path, backbone: Backbone, device: Device) -> Self:
        """A bundle's extractor: its export for the device, or else its reference model."""
        spec = backbone.extractor
        if device.name in backbone.exports:
            path = manifest.path(folder, backbone.exports[device.name])
        elif device.needs_export:
            raise DeviceUnavailable(
                f"bundle {manifest.name} has no model for {device.name}; make one with "
                f"`glancekey export BUNDLE --device {device.name} --images FOLDER -o OUT`"
            )
        elif spec.model.startswith(HUB):
            path = models.prepared(spec.model.removeprefix(HUB), device)
        else:
            path = manifest.path(folder, spec.model)
        return cls(spec, path, device)

    def __call__(self, crops: Sequence[Pixels]) -> Floats:
        embeddings = np.empty((len(crops), self.spec.features), np.float32)
        for start in range(0, len(crops), _CHUNK):
            rows = embeddings[start : start + _CHUNK]
            output = self._model.run(inputs(self.spec, crops[start : start + _CHUNK]))[0]
            if output.size != rows.size:
                raise ModelError(
                    f"{self._model.name} gives {output.size // len(rows)} values an image, "
                    f"but its bundle says {self.spec.features}"
                )
            rows[:] = output.reshape(rows.shape)
        if not np.isfinite(embeddings).all():
            raise ModelError(
                f"{self._model.name} gives values that are not finite; "
                "export it at a higher precision"
            )
        return embeddings
