"""OpenCV's own engine. It runs the detector on boards that have no onnxruntime."""

import threading
from pathlib import Path

import cv2
import numpy as np

from glancekey.basics.arrays import Floats
from glancekey.runtime.devices import Device


class _Session:
    batch: int | None = 1

    def __init__(self, path: Path, device: Device) -> None:
        self._net = cv2.dnn.readNetFromONNX(str(path))
        self._names = device.options["outputs"].split()  # OpenCV 4 forgets the graph's order
        self._lock = threading.Lock()

    def run(self, batch: Floats) -> list[Floats]:
        with self._lock:
            self._net.setInput(batch)
            return [np.array(output, np.float32) for output in self._net.forward(self._names)]


def open_session(path: Path, device: Device) -> _Session:
    return _Session(path, device)


def absence(device: Device) -> str | None:
    return "OpenCV is used on the CPU only"
