"""Watching a backend's socket calls with strace."""

import os
import shutil
import subprocess
import sys

import pytest

USE_A_BACKEND = """
import sys
from pathlib import Path
from glancekey.runtime import backends
import numpy as np

device = backends.resolve(sys.argv[2])
backends.open_model(Path(sys.argv[1]), device).run(np.zeros((2, 3, 16, 16), np.float32))
loaded = {"onnxruntime", "openvino", "ai_edge_litert", "onnx", "torch"} & set(sys.modules)
assert loaded == {backends.package(device.runtime)}, loaded
"""
PASSED_ON = ("PATH", "PYTHONPATH", "LD_LIBRARY_PATH", "VK_", "ORT_WEBGPU_", "GLANCEKEY_")


def traced(code, folder, *arguments):
    """The socket calls of a new interpreter, whose connections strace makes fail."""
    if not shutil.which("strace"):
        pytest.skip("needs strace")
    # Some runtimes keep quiet by themselves in CI, or under an opt-out that they inherit.
    environment = {name: value for name, value in os.environ.items() if name.startswith(PASSED_ON)}
    environment["HOME"] = str(folder)
    log = folder / "trace"
    strace = ["strace", "-fqq", "--seccomp-bpf", "-o", log, "-e", "trace=network"]
    strace += ["-e", "signal=none", "-e", "inject=connect,sendto,sendmsg,sendmmsg:error=EPERM"]
    subprocess.run([*strace, sys.executable, "-c", code, *arguments], env=environment, check=True)
    return log.read_text()
