"""LiteRT or its forerunner tflite-runtime: on the CPU, a GPU or an external delegate."""

import threading
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from glancekey.basics.arrays import Floats
from glancekey.runtime import backends
from glancekey.runtime.devices import Device


def _interpreter_module() -> Any:
    return import_module(f"{backends.package('litert')}.interpreter")


class _Interpreted:
    """An exported model takes NHWC, in integers if it is quantised."""

    def __init__(self, path: Path, device: Device) -> None:
        module = _interpreter_module()
        settings = {}
        if device.accelerator == "delegate":
            settings = {
                "experimental_delegates": [module.load_delegate(device.library, device.options)],
                # Without XNNPACK, a node that is delegated can only be on the accelerator.
                "experimental_op_resolver_type": (
                    module.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
                ),
            }
        self._interpreter = module.Interpreter(
            model_path=str(path), num_threads=device.thread_count, **settings
        )
        self._interpreter.allocate_tensors()
        # The interpreter has no public way to ask whether a delegate took anything.
        if settings and all(
            node["op_name"] != "DELEGATE" for node in self._interpreter._get_ops_details()
        ):
            raise RuntimeError(f"{device.library} takes none of the model's operators")
        self._input = self._interpreter.get_input_details()[0]
        self._outputs = self._interpreter.get_output_details()
        self._lock = threading.Lock()
        self.batch: int | None = int(self._input["shape"][0])

    def run(self, batch: Floats) -> list[Floats]:
        pixels = batch.transpose(0, 2, 3, 1)
        scale, zero = self._input["quantization"]
        if scale:
            limits = np.iinfo(self._input["dtype"])
            pixels = np.clip(np.rint(pixels / scale) + zero, limits.min, limits.max)
        with self._lock:
            self._interpreter.set_tensor(
                self._input["index"], pixels.astype(self._input["dtype"], order="C")
            )
            self._interpreter.invoke()
            return [self._read(output) for output in self._outputs]

    def _read(self, output: dict[str, Any]) -> Floats:
        values: Floats = self._interpreter.get_tensor(output["index"]).astype(np.float32)
        scale, zero = output["quantization"]
        return np.asarray((values - zero) * (scale or 1), np.float32)


class _OnGpu:
    batch: int | None = 1

    def __init__(self, path: Path) -> None:
        from ai_edge_litert.compiled_model import CompiledModel
        from ai_edge_litert.gpu_options import GpuOptions
        from ai_edge_litert.hardware_accelerator import HardwareAccelerator
        from ai_edge_litert.options import Options

        # Half-precision arithmetic differs between GPUs, so no export gate could vouch for it.
        options = Options(HardwareAccelerator.GPU, gpu_options=GpuOptions(enforce_f32=True))
        self._model = CompiledModel.from_file(str(path), options=options)
        if not self._model.is_fully_accelerated():
            raise RuntimeError("the GPU does not take the whole model")
        self._inputs = self._model.create_input_buffers(0)
        self._outputs = self._model.create_output_buffers(0)
        self._shapes = [output.get_tensor_details()["shape"] for output in self._outputs]
        self._lock = threading.Lock()

    def run(self, batch: Floats) -> list[Floats]:
        with self._lock:
            self._inputs[0].write(np.ascontiguousarray(batch.transpose(0, 2, 3, 1)))
            self._model.run_by_index(0, self._inputs, self._outputs)
            return [
                np.array(output.read(int(np.prod(shape)), np.float32)).reshape(shape)
                for output, shape in zip(self._outputs, self._shapes, strict=True)
            ]


def open_session(path: Path, device: Device) -> backends.Session:
    return _OnGpu(path) if device.accelerator == "GPU" else _Interpreted(path, device)


def absence(device: Device) -> str | None:
    if device.accelerator == "GPU":
        current = backends.package("litert") == "ai_edge_litert"
        return None if current else "tflite-runtime has no GPU support (pip install ai-edge-litert)"
    if device.accelerator != "delegate":
        return f"LiteRT's accelerators are CPU, GPU and delegate, not {device.accelerator}"
    try:
        _interpreter_module().load_delegate(device.library, device.options)
    except (OSError, ValueError, AttributeError) as error:
        return f"its delegate does not load ({error})"
    return None
