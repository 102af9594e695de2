"""Device profiles: which runtime and accelerator run a model, and at what precision."""

import os
import re
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from importlib import import_module
from pathlib import Path
from typing import NamedTuple, get_origin

from glancekey.errors import BadInput, DeviceUnavailable

BASE = "onnx-cpu"  # the device of the base install
PRECISIONS = ("int8", "int8-a16", "fp16", "fp32")
_PROFILES = Path(import_module("glancekey.device_profiles").__path__[0])
_PROFILE_BYTES = 1 << 16
_MOST_THREADS = 4  # models of this size gain little from more


class Runtime(NamedTuple):
    packages: tuple[str, ...]  # any one of them will do
    requirement: str


RUNTIMES = {
    "onnxruntime": Runtime(("onnxruntime",), "onnxruntime"),
    "openvino": Runtime(("openvino",), "openvino"),
    "litert": Runtime(("ai_edge_litert", "tflite_runtime"), "ai-edge-litert"),
    "opencv": Runtime(("cv2",), "opencv-python-headless"),
}


@dataclass(frozen=True)
class Device:
    """A profile. docs/devices.md describes each field."""

    name: str
    runtime: str
    accelerator: str = "CPU"
    precision: str = "fp32"
    threads: int = 0
    description: str = ""
    library: str = ""
    options: dict[str, str] = field(default_factory=dict)
    weight_bits: int = 8
    vela: str = ""
    nodes: list[str] = field(default_factory=list)
    board: str = ""
    rank: int = 0

    def __post_init__(self) -> None:
        for item in fields(self):
            kind = get_origin(item.type) or item.type
            if type(getattr(self, item.name)) is not kind:
                raise BadInput(f"{item.name} must be of type {getattr(kind, '__name__', kind)}")
        texts = [*self.options.values(), *self.nodes]
        rules = {
            "its name takes letters, digits, - and _": re.fullmatch(
                r"[\w-]{1,48}", self.name, re.A
            ),
            f"runtime is one of {', '.join(RUNTIMES)}": self.runtime in RUNTIMES,
            f"precision is one of {', '.join(PRECISIONS)}": self.precision in PRECISIONS,
            "threads is from 0 to 256": 0 <= self.threads <= 256,
            "weight_bits is 7 or 8": self.weight_bits in (7, 8),
            "options and nodes hold text": all(isinstance(text, str) for text in texts),
            "nodes are patterns inside /dev": all(re.match(r"\w", str(n)) for n in self.nodes),
        }
        for rule, holds in rules.items():
            if not holds:
                raise BadInput(rule)

    @property
    def needs_export(self) -> bool:
        """Whether it cannot run a bundle's reference model, which is float ONNX."""
        return self.runtime == "litert" or self.accelerator in ("NPU", "QNN")

    @property
    def thread_count(self) -> int:
        if self.threads:
            return self.threads
        asked = os.environ.get("OMP_NUM_THREADS", "")
        most = int(asked) if asked.isdecimal() and int(asked) else _MOST_THREADS
        return min(most, len(os.sched_getaffinity(0)))


Choice = str | os.PathLike[str] | Device


def names() -> list[str]:
    files = (entry.name for entry in _PROFILES.iterdir())
    return sorted(name.removesuffix(".toml") for name in files if name.endswith(".toml"))


def profile(choice: Choice) -> Device:
    """A shipped profile by name, or one's own by path, whether or not this machine has it."""
    if isinstance(choice, Device):
        return choice
    text = os.fspath(choice)
    if not text.endswith(".toml") and text not in names():
        raise DeviceUnavailable(
            f"no device is called {text!r}; use one of {', '.join(names())}, or a .toml profile"
        )
    source = Path(text) if text.endswith(".toml") else _PROFILES / f"{text}.toml"
    try:
        with source.open("rb") as file:
            content = file.read(_PROFILE_BYTES + 1)
        if len(content) > _PROFILE_BYTES:
            raise BadInput("the file is too large")
        return Device(source.name.removesuffix(".toml"), **tomllib.loads(content.decode()))
    except (OSError, ValueError, TypeError, RecursionError) as error:
        raise DeviceUnavailable(f"cannot use device profile {text}: {error}") from None


def ranked(choices: Iterable[Choice]) -> list[Device]:
    """The profiles, best first."""
    return sorted(map(profile, choices), key=lambda device: (-device.rank, device.name))
