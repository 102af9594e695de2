"""OpenVINO, on a CPU, GPU or NPU. It reads ONNX, quantised or not."""

import threading
from functools import cache
from pathlib import Path

import openvino as ov

from glancekey.basics.arrays import Floats
from glancekey.runtime import folders
from glancekey.runtime.devices import Device

_core = cache(ov.Core)


class _Session:
    def __init__(self, request: ov.InferRequest, batch: int) -> None:
        self._request = request
        self._lock = threading.Lock()
        self.batch: int | None = batch

    def run(self, batch: Floats) -> list[Floats]:
        with self._lock:
            return list(self._request.infer([batch]).to_tuple())


def open_session(path: Path, device: Device) -> _Session:
    model = _core().read_model(path)
    shape = model.input(0).get_partial_shape()
    if shape[0].is_dynamic:  # fixed shapes compile to faster code, and the NPU takes no other
        shape[0] = 1
        model.reshape(shape)
    # Left alone, OpenVINO lowers float models to bf16 or fp16 where the hardware has them.
    config = {"PERFORMANCE_HINT": "LATENCY", "EXECUTION_MODE_HINT": "ACCURACY"}
    if device.accelerator == "CPU":
        # Keep to one stream: with two, one load in ten of a quantised model gave wrong values.
        config |= {"INFERENCE_NUM_THREADS": str(device.thread_count), "ENABLE_CPU_PINNING": "NO"}
    else:
        config["CACHE_DIR"] = str(folders.cache() / "openvino")  # their compilers take seconds
    compiled = _core().compile_model(model, device.accelerator, config | device.options)
    return _Session(compiled.create_infer_request(), shape[0].get_length())


def absence(device: Device) -> str | None:
    found = _core().available_devices
    if any(device.accelerator in (name, name.partition(".")[0]) for name in found):
        return None
    return f"OpenVINO finds no {device.accelerator}, only {', '.join(found)}"
