"""The published models, and the forms of them that the runtimes load."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from glancekey.basics.files import file_hash, replacing, sha256
from glancekey.errors import ModelError
from glancekey.runtime import backends, devices, folders
from glancekey.runtime.devices import Device

_RECIPE = 2  # raise it when tuning.py gives different files, so that caches are rebuilt


@dataclass(frozen=True)
class Published:
    repository: str
    file: str
    size: int
    sha256: str
    name_on_hub: str = ""  # where it differs from `file`

    @property
    def path(self) -> Path:
        return folders.model(self.file)

    def fault(self) -> str | None:
        """What is wrong with this machine's copy, if anything."""
        try:
            if self.path.stat().st_size != self.size or file_hash(self.path) != self.sha256:
                return "has changed"
        except (FileNotFoundError, NotADirectoryError):
            return "is missing"
        except OSError as error:
            return f"cannot be read ({error.strerror})"
        return None


PUBLISHED = {
    "yunet": Published(
        "opencv/face_detection_yunet",
        "face_detection_yunet_2023mar.onnx",
        232_589,
        "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4",
    ),
    "sface": Published(
        "opencv/face_recognition_sface",
        "face_recognition_sface_2021dec_int8bq.onnx",
        10_667_852,
        "fb143eea07838aa532d1c95df5f69899974ea0140e1fba05e94204be13ed74ee",
    ),
    "resnet18": Published(
        "timm/resnet18.a1_in1k",
        "resnet18.a1_in1k.safetensors",
        46_807_446,
        "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
        "model.safetensors",
    ),
    "resnet50": Published(
        "timm/resnet50.a1_in1k",
        "resnet50.a1_in1k.safetensors",
        102_469_840,
        "773525d5821de224f8f30c33377b7a795d7863e08522698200d3217d3f2a41bb",
        "model.safetensors",
    ),
}
FACE = ("yunet", "sface")  # the others are starting points for `glancekey train`


def published(name: str) -> Path:
    """A file as it was published, once its hash has been checked."""
    model = PUBLISHED[name]
    if fault := model.fault():
        command = "glancekey models pull" if name in FACE else f"glancekey models pull {name}"
        raise ModelError(
            f"model file {model.path} {fault}; run `{command}`, "
            "or set GLANCEKEY_MODELS to the folder that holds it"
        )
    return model.path


def portable(name: str) -> Path:
    """A published model as plain float ONNX, which any runtime loads."""
    return _cached(name, "portable", ".onnx", lambda: _build(name, tuned=False))


def prepared(name: str, device: devices.Choice = devices.BASE) -> Path:
    """A published model in the form that starts and runs fastest on a device."""
    if not _suits_tuning(devices.profile(device)):
        return portable(name)

    from glancekey.runtime.backends.onnxruntime import fingerprint, precompiled

    form = sha256(fingerprint().encode()).hex()[:12]
    return _cached(name, form, ".ort", lambda: precompiled(_build(name, tuned=True)))


def quickened(path: Path, device: Device) -> Path:
    """A bundle's own model, or a cached copy whose PReLUs run twice as fast on this device."""
    if not (_suits_tuning(device) and path.suffix == ".onnx" and b"PRelu" in path.read_bytes()):
        return path

    def build() -> bytes:
        from glancekey.runtime import tuning

        return tuning.without_prelus(path)

    try:
        with backends.reporting(f"rewrite {path.name}"):
            return cached(f"own-{file_hash(path)[:32]}-{_RECIPE}", ".onnx", build)
    except ModelError:  # a login must not depend on a step that only saves time
        return path


def _suits_tuning(device: Device) -> bool:
    """The tuned forms are built around the blocked layout of onnxruntime's x86 kernels."""
    route = device.runtime, device.accelerator, os.uname().machine
    return route == ("onnxruntime", "CPU", "x86_64")


def detector() -> backends.Model:
    """YuNet. It takes one BGR image whose sides are multiples of 32."""
    if backends.package("onnxruntime") is None:
        names = [f"{head}_{step}" for head in ("cls", "obj", "bbox", "kps") for step in (8, 16, 32)]
        device = Device("opencv", "opencv", options={"outputs": " ".join(names)})
        return backends.open_model(published("yunet"), device)
    # Its inputs are so small that a second thread costs more than it saves.
    device = Device(devices.BASE, "onnxruntime", threads=1)
    return backends.open_model(prepared("yunet", device), device)


def _build(name: str, *, tuned: bool) -> bytes:
    from glancekey.runtime import tuning  # it imports onnx, which a login has no time for

    return tuning.build(name, PUBLISHED[name].path, tuned=tuned)


def _cached(name: str, form: str, suffix: str, build: Callable[[], bytes]) -> Path:
    if name not in FACE:
        raise ModelError(f"this release cannot run a model called {name!r}; upgrade glancekey")
    published(name)
    return cached(f"{name}-{form}-{_RECIPE}", suffix, build)


def cached(stem: str, suffix: str, build: Callable[[], bytes]) -> Path:
    """A cached file is named by its own hash, so a damaged one is noticed and made again."""
    folder = folders.cache()
    try:
        for path in folder.glob(f"{stem}-*"):
            if path.name == f"{stem}-{file_hash(path)}{suffix}":
                return path
            path.unlink(missing_ok=True)
        content = build()
        path = folder / f"{stem}-{sha256(content).hex()}{suffix}"
        with replacing(path, 0o600) as file:
            file.write(content)
    except OSError as error:
        raise ModelError(
            f"cannot use the cache {folder} ({error.strerror}); "
            "free some space, or set XDG_CACHE_HOME"
        ) from None
    return path
