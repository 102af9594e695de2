"""One interface to the inference runtimes. A runtime is imported only when it is used.

Each runtime's module has `open_session(path, device)` and `absence(device)`.
"""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Protocol

import numpy as np

from glancekey.basics.arrays import Floats
from glancekey.basics.threads import side_by_side
from glancekey.errors import DeviceUnavailable, GlancekeyError, ModelError
from glancekey.runtime.devices import BASE, RUNTIMES, Choice, Device, names, profile, ranked

SIMULATE = "GLANCEKEY_SIMULATE"  # set to 1, it lets software stand in for absent hardware


class Session(Protocol):
    batch: int | None  # the only batch size that the model takes, if it has one

    def run(self, batch: Floats) -> list[Floats]: ...


class Model:
    """A loaded model that takes NCHW batches of any size, from any thread."""

    def __init__(self, path: Path, device: Device) -> None:
        self.name = f"{path.name} on {device.name}"
        self.cores = device.thread_count if device.accelerator == "CPU" else 1
        if reason := _runtime_absence(device):
            raise DeviceUnavailable(f"device {device.name} is absent: {reason}")
        with reporting(f"load {self.name}"):
            backend = import_module(f"{__name__}.{device.runtime}")
            self._session: Session = backend.open_session(path, device)

    def run(self, batch: Floats) -> list[Floats]:
        """The outputs, in the graph's order."""
        count, step = len(batch), self._session.batch
        with reporting(f"run {self.name}"):
            if step is None or step == count:
                return self._session.run(batch)
            filled = np.resize(batch, (count + -count % step, *batch.shape[1:]))
            # A small model shares badly between cores, so each takes an image of its own.
            parts = side_by_side(self._session.run, np.split(filled, -(-count // step)), self.cores)
        return [np.concatenate(output)[:count] for output in zip(*parts, strict=True)]


@contextmanager
def reporting(action: str) -> Iterator[None]:
    """Turn whatever a runtime raises into a ModelError; their errors share no narrower base."""
    try:
        yield
    except GlancekeyError:
        raise
    except Exception as error:
        raise ModelError(f"cannot {action}: {' '.join(str(error).split())}") from None


def open_model(path: Path, device: Device) -> Model:
    return Model(path, device)


def package(runtime: str) -> str | None:
    """The installed package that provides a runtime, found without importing it."""
    return next((name for name in RUNTIMES[runtime].packages if find_spec(name)), None)


def _runtime_absence(device: Device) -> str | None:
    """Why a device's runtime cannot serve it here, or None if it can."""
    if package(device.runtime) is None:
        requirement = RUNTIMES[device.runtime].requirement
        return f"{device.runtime} is not installed (pip install {requirement})"
    if device.accelerator == "CPU":
        return None
    reason: str | None = import_module(f"{__name__}.{device.runtime}").absence(device)
    return reason


def absence(device: Device) -> str | None:
    """Why this machine cannot run a device, or None if it can."""
    if os.environ.get(SIMULATE) != "1":
        # Some runtimes quietly emulate a missing accelerator, so their word is not enough.
        nodes = [path for node in device.nodes for path in Path("/dev").glob(node)]
        if device.nodes and not nodes:
            return f"no hardware at /dev/{' or /dev/'.join(device.nodes)}"
        # A service's device policy leaves the nodes in place, and refuses them even to root.
        if nodes and not any(os.access(node, os.R_OK | os.W_OK) for node in nodes):
            return f"no permission to use {nodes[0]}"
        board = Path("/proc/device-tree/model")
        if device.board and not (board.exists() and device.board in board.read_text()):
            return f"this is not a {device.board}"
    return _runtime_absence(device)


def resolve(choice: Choice, exports: Collection[str] = ()) -> Device:
    """The device to run on, which is present.

    "auto" is the best of the base device and of `exports`, the devices for which a bundle holds
    a model. So it never picks a route that has not passed the export gate.
    """
    wanted = [profile(choice)] if choice != "auto" else ranked({BASE, *exports} & {*names()})
    reasons = []
    for device in wanted:
        if (reason := absence(device)) is None:
            return device
        reasons.append(f"device {device.name} is absent: {reason}")
    raise DeviceUnavailable("; ".join([*reasons, "`glancekey devices` lists what is here"]))
