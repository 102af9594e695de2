"""OpenVINO, on a CPU, GPU or NPU. It reads ONNX, quantised or not."""

from functools import cache
from pathlib import Path
from queue import SimpleQueue

import openvino as ov

from glancekey.basics.arrays import Floats
from glancekey.runtime import folders
from glancekey.runtime.devices import Device

_core = cache(ov.Core)
_STREAMS = 2  # a login has two images to embed at a time, and they share cores badly


class _Session:
    def __init__(self, model: ov.CompiledModel, streams: int, batch: int) -> None:
        self._idle = SimpleQueue[ov.InferRequest]()
        for _ in range(streams):
            self._idle.put(model.create_infer_request())
        self.batch: int | None = batch

    def run(self, batch: Floats) -> list[Floats]:
        request = self._idle.get()
        try:
            return list(request.infer([batch]).to_tuple())
        finally:
            self._idle.put(request)


def open_session(path: Path, device: Device) -> _Session:
    model = _core().read_model(path)
    shape = model.input(0).get_partial_shape()
    if shape[0].is_dynamic:  # fixed shapes compile to faster code, and the NPU takes no other
        shape[0] = 1
        model.reshape(shape)
    # Left alone, OpenVINO lowers float models to bf16 or fp16 where the hardware has them.
    config = {"PERFORMANCE_HINT": "LATENCY", "EXECUTION_MODE_HINT": "ACCURACY"}
    streams = 1
    if device.accelerator == "CPU":
        streams = min(device.thread_count, _STREAMS)
        config |= {"INFERENCE_NUM_THREADS": str(device.thread_count), "ENABLE_CPU_PINNING": "NO"}
        config["NUM_STREAMS"] = str(streams)
    else:
        config["CACHE_DIR"] = str(folders.cache() / "openvino")  # their compilers take seconds
    compiled = _core().compile_model(model, device.accelerator, config | device.options)
    return _Session(compiled, streams, shape[0].get_length())


def absence(device: Device) -> str | None:
    found = _core().available_devices
    if any(device.accelerator in (name, name.partition(".")[0]) for name in found):
        return None
    return f"OpenVINO finds no {device.accelerator}, only {', '.join(found)}"
