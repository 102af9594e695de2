"""A bundle to a copy of it that also runs on another device, with the same keys."""

import shutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from glancekey.bundle import BUILT_IN, Bundle
from glancekey.errors import BadCapture, DeviceUnavailable, GlancekeyError, ModelError
from glancekey.formats.manifest import HUB, Backbone, Manifest
from glancekey.formats.scheme import Scheme
from glancekey.pipeline import extractor, modality
from glancekey.pipeline.extractor import Extractor
from glancekey.pipeline.reading import Embedder
from glancekey.runtime import backends, devices, models
from glancekey.runtime.devices import Device
from glancekey_export.convert import parity, vela
from glancekey_export.convert.conversion import Conversion
from glancekey_export.convert.parity import Crops, Gate, Parity
from glancekey_export.convert.staging import new_folder
from glancekey_export.data import notices
from glancekey_export.estimate.search_cost import LEAST_ACCEPTED

_RANGE_IMAGES = 48
_STAND_INS = {"onnxruntime": devices.BASE, "openvino": "openvino-cpu", "litert": "litert-cpu"}

Report = dict[str, Any]


class ParityLost(GlancekeyError):
    """The exported model would cost users their keys too often."""


def export(
    source: str | Path,
    device: Device,
    images: Path,
    out: Path,
    *,
    limit: int = parity.IMAGES,
    say: Callable[[str], None] = lambda _: None,
) -> list[Report]:
    """Write the new bundle to `out`, and report on each backbone. `say` hears of each retry.

    `source` is "face", "iris" or a folder, and every profile in it is checked. `limit` is about
    how many images, and attempts, judge the export.
    """
    home = BUILT_IN / source if source in modality.NAMES else Path(source)
    manifest, judge = Manifest.read(home), _judge(device)
    bundle = Bundle.load(home, next(iter(manifest.backbones[0].schemes), ""), devices.BASE)
    with new_folder(out) as folder:
        crops = Crops.read(bundle.modality, images, limit)
        backbones, reports = [], []
        for number, backbone in enumerate(manifest.backbones):
            job = _Job(bundle, backbone, device, judge, crops, limit)
            path = folder / f"model{number}.{device.name}{job.conversion.suffix}"
            reports.append(job.run(path, say))
            change = (
                f"{path.name} is a changed form of extractor {backbone.extractor.id}: `glancekey "
                f"export` rewrote its graph for {device.runtime}, at {device.precision} precision."
            )
            notices.pass_on(notices.of_backbone(home, backbone), folder, change)
            exports = backbone.exports | {device.name: path.name}
            figures = backbone.figures | {f"export:{device.name}": reports[-1]}
            backbones.append(replace(backbone, exports=exports, figures=figures))
        exported = replace(manifest, backbones=tuple(backbones))
        for name in exported.file_names():
            if not (folder / name).exists():
                shutil.copyfile(manifest.path(bundle.folder, name), folder / name)
        exported.write(folder)
    return reports


def _judge(device: Device) -> Device:
    """Where the gate runs the model: on the device, or else on its runtime's CPU kernels."""
    if device.runtime == "opencv":
        raise DeviceUnavailable("nothing is exported for OpenCV; it runs the detector only")
    if not device.vela and backends.absence(device) is None:
        return device
    return backends.resolve(_STAND_INS[device.runtime])


class _Job:
    def __init__(
        self,
        bundle: Bundle,
        backbone: Backbone,
        device: Device,
        judge: Device,
        crops: Crops,
        attempts: int,
    ) -> None:
        manifest, folder = bundle.manifest, bundle.folder
        self.spec, self.modality = backbone.extractor, bundle.modality
        self.device, self.judge = device, judge
        base = backends.resolve(devices.BASE)
        reference = Extractor.load(manifest, folder, replace(backbone, exports={}), base)
        files = (manifest.path(folder, name) for name in backbone.schemes.values())
        schemes = [Scheme.parse(file.read_bytes()) for file in files]
        self.gate = Gate(Embedder(self.modality, reference), schemes, crops, attempts)
        if (rate := self.gate.best_accept_rate()) < LEAST_ACCEPTED:
            raise ModelError(
                f"refused: model {self.spec.id} accepts {rate:.0%} of these people's own attempts "
                f"before any conversion, and {LEAST_ACCEPTED:.0%} is the least; is it "
                "trained, with the right --colour, --mean and --scale, and is each folder of "
                "--images one person?"
            )
        if self.spec.model.startswith(HUB):
            source = models.portable(self.spec.model.removeprefix(HUB))
        else:
            source = manifest.path(folder, self.spec.model)
        views = [self.modality.views([c], quick=True)[0] for c in crops.for_ranges(_RANGE_IMAGES)]
        samples = extractor.inputs(self.spec, [view.pixels for view in views])
        with backends.reporting(f"convert model {self.spec.id}"):
            self.conversion = Conversion(source, device, samples)

    def run(self, path: Path, say: Callable[[str], None]) -> Report:
        """Write the model, with as few layers kept in float as the gate allows."""
        layers, precision = len(self.conversion.layers), self.device.precision
        kept: list[int] = []
        ranking: list[int] = []
        while isinstance(outcome := self._try(path, kept), str):
            more = max(1, 2 * len(kept))
            if precision == "fp32" or 2 * len(kept) >= layers:
                tried = f", even with {len(kept)} of its {layers} layers in fp32" if kept else ""
                higher = "" if precision == "fp32" else "a higher --precision, or "
                raise ParityLost(
                    f"refused: at {precision} on {self.device.name}, model {self.spec.id} "
                    f"{outcome}{tried}; choose {higher}another device"
                )
            ranking = ranking or self.conversion.most_harmful()
            kept = ranking[: min(more, -(-layers // 2))]
            say(f"the model {outcome}; trying again with {len(kept)} of {layers} layers in fp32")
        report: Report = {
            "extractor": self.spec.id,
            "file": path.name,
            "precision": precision,
            "layers": layers,
            "layers_in_fp32": layers if precision == "fp32" else len(kept),
            "checked_on": self.judge.name,
            "profiles": {name: figures._asdict() for name, figures in outcome.items()},
        }
        if self.device.vela:
            content, report["npu_share"] = vela.compile_model(path.read_bytes(), self.device.vela)
            path.write_bytes(content)
        return report | {"bytes": path.stat().st_size}

    def _try(self, path: Path, kept: list[int]) -> dict[str, Parity] | str:
        """The figures of a model that passes, or else what is wrong with it."""
        with backends.reporting(f"convert model {self.spec.id}"):
            content = self.conversion.file(kept)
        path.write_bytes(content)
        exported = Extractor(self.spec, path, self.judge)
        try:
            figures = self.gate.measure(Embedder(self.modality, exported))
        except (ModelError, BadCapture) as error:  # an overflow, as a rule
            return f"fails ({error})"
        profile, worst = max(figures.items(), key=lambda item: item[1].lost)
        if worst.lost <= parity.MOST_LOST:
            return figures
        return (
            f"loses {100 * worst.lost:.1f} points of accept rate in profile {profile} "
            f"(cosine {worst.cosine:.4f})"
        )
