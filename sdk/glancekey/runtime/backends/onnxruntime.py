"""onnxruntime, on the CPU or through an execution provider."""

import re
import tempfile
import threading
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort

from glancekey.basics.arrays import Floats
from glancekey.runtime.devices import Device

_CPU = "CPUExecutionProvider"
_PLUGINS_SINCE = (1, 24, 4)
_registering = threading.Lock()
_registered: set[str] = set()


class _Session:
    def __init__(self, session: ort.InferenceSession) -> None:
        self._session = session
        image = session.get_inputs()[0]
        self._input = image.name
        self.batch = image.shape[0] if image.shape and isinstance(image.shape[0], int) else None

    def run(self, batch: Floats) -> list[Floats]:
        return list(self._session.run(None, {self._input: batch}))


def open_session(path: Path, device: Device) -> _Session:
    options = ort.SessionOptions()
    options.log_severity_level = 4  # failures arrive as exceptions
    options.intra_op_num_threads = device.thread_count
    # Workers spin between the nodes of a run but not after it, when the search wants the cores.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    if path.suffix == ".ort":  # from `precompiled`: use its weights where they lie
        options.intra_op_num_threads = 1  # these are small, and run side by side instead
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.add_session_config_entry("session.use_memory_mapped_ort_model", "1")
        options.add_session_config_entry("session.use_ort_model_bytes_for_initializers", "1")
    provider = _provider(device)
    providers = None
    if device.accelerator == "CUDA":
        ort.preload_dlls()  # pip puts NVIDIA's libraries where the loader does not look
    if provider != _CPU:
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    if device.library:
        options.add_provider_for_devices(_plugin_devices(device)[:1], device.options)
    else:
        providers = [(provider, device.options)]
    session = ort.InferenceSession(path, options, providers=providers, enable_fallback=False)
    if provider not in session.get_providers():
        raise RuntimeError(f"{provider} did not start; check its driver and libraries")
    return _Session(session)


def precompiled(model: bytes) -> bytes:
    """A model already optimised for the CPU, in the .ort format. It loads five times faster, but
    is right only where `fingerprint` is the same."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.ort")
        options = ort.SessionOptions()
        options.log_severity_level = 4
        options.optimized_model_filepath = str(path)
        ort.InferenceSession(model, options, providers=[_CPU])
        return path.read_bytes()


def fingerprint() -> str:
    """The runtime's version and the CPU's vector widths, which decide the weights' layout."""
    return f"{ort.__version__} {np.show_config(mode='dicts')['SIMD Extensions']}"


def absence(device: Device) -> str | None:
    if not device.library:
        built_in = _provider(device) in ort.get_available_providers()
        return None if built_in else f"this build of onnxruntime has no {_provider(device)}"
    if not device.library.isidentifier() or find_spec(device.library) is None:
        return f"its plugin is not installed (pip install {device.library.replace('_', '-')})"
    if tuple(map(int, re.findall(r"\d+", ort.__version__)[:3])) < _PLUGINS_SINCE:
        return f"its plugin needs onnxruntime 1.24.4 or later, and this is {ort.__version__}"
    return None if _plugin_devices(device) else f"{_provider(device)} finds no hardware"


def _provider(device: Device) -> str:
    return f"{device.accelerator}ExecutionProvider"


def _plugin_devices(device: Device) -> list[Any]:
    provider = _provider(device)
    with _registering:
        if provider not in _registered:
            path = import_module(device.library).get_library_path()
            ort.register_execution_provider_library(provider, path)
            _registered.add(provider)
    found = [entry for entry in ort.get_ep_devices() if entry.ep_name == provider]
    return sorted(found, key=lambda entry: entry.device.type == ort.OrtHardwareDeviceType.CPU)
