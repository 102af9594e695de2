"""Cameras that stream only through libcamera, by way of its own GStreamer element.

Its Python bindings are not on PyPI and are tied to the system's Python. A child process also keeps
a fault in a camera's algorithms out of ours. Frames cross in a pipe.
"""

import os
import select
import subprocess
from collections.abc import Callable
from contextlib import closing
from typing import IO

import numpy as np

from glancekey.camera.stream import POLL_SECONDS, Frames, Size
from glancekey.errors import CameraError

PREFIX = "libcamera:"
PACKAGES = "gstreamer1.0-tools gstreamer1.0-plugins-base gstreamer1.0-libcamera libcamera-ipa"
_SIZE = 640, 480


def frames(source: str, size: Size | None, stopping: Callable[[], bool]) -> Frames:
    """At `size`. A camera that lacks it runs at its own, which can be many megapixels."""
    started = False
    try:
        with closing(_frames(source, size or _SIZE, stopping, exact=True)) as stream:
            for frame in stream:
                started = True
                yield frame
    except CameraError as error:
        if started or stopping() or error.reason != "camera stopped":
            raise
    # A second start, since libcamerasrc takes a choice of "this size or any" to mean any.
    yield from _frames(source, size or _SIZE, stopping, exact=False)


def _frames(source: str, size: Size, stopping: Callable[[], bool], *, exact: bool) -> Frames:
    width, height = size
    stride = (3 * width + 3) // 4 * 4  # GStreamer pads rows to four bytes
    try:
        child = subprocess.Popen(
            _command(source.removeprefix(PREFIX), width, height, exact),
            env=os.environ | {"LIBCAMERA_LOG_LEVELS": "*:FATAL", "LC_ALL": "C"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            bufsize=0,
        )
    except FileNotFoundError:
        raise _not_installed(source) from None
    except (OSError, ValueError) as error:
        raise CameraError("no camera", f"cannot start {source!r}: {error}") from None
    with child:
        assert child.stdout and child.stderr
        os.set_blocking(child.stderr.fileno(), False)
        try:
            while raw := _read(child.stdout, stride * height, stopping):
                rows = np.frombuffer(raw, np.uint8).reshape(height, stride)
                yield rows[:, : 3 * width].reshape(height, width, 3)
        finally:
            child.kill()
        raise _fault(source, (child.stderr.read() or b"").decode(errors="replace"))


def _command(camera: str, width: int, height: int, exact: bool) -> list[str]:
    # In gst-launch's language a backslash takes the next character as it is. Ids hold backslashes.
    escaped = "".join(char if char.isalnum() or char == " " else f"\\{char}" for char in camera)
    wanted = f"video/x-raw,width={width},height={height}"
    stages = [
        wanted if exact else "video/x-raw",
        "videoconvert",
        "videoscale",
        f"{wanted},format=RGB,pixel-aspect-ratio=1/1",
    ]
    return [
        *("gst-launch-1.0", "--quiet", "--no-fault", "libcamerasrc"),
        *([f"camera-name={escaped}"] if camera else []),
        *(word for stage in stages for word in ("!", stage)),
        *("!", "fdsink", "sync=false"),
    ]


def _read(pipe: IO[bytes], size: int, stopping: Callable[[], bool]) -> bytearray | None:
    data, poll = bytearray(), select.poll()
    poll.register(pipe, select.POLLIN)
    while len(data) < size and not stopping():
        if poll.poll(POLL_SECONDS * 1000):
            if not (part := pipe.read(size - len(data))):
                break
            data += part
    return data if len(data) == size else None


def _fault(source: str, complaint: str) -> CameraError:
    if "no element" in complaint:
        return _not_installed(source)
    if "Could not find" in complaint:
        return CameraError("no camera", f"cannot find the camera {source}; see `cam --list`")
    if "already in use" in complaint:
        return CameraError("camera busy", f"another program is using {source}")
    errors = [line for line in complaint.splitlines() if line.startswith("ERROR")]
    cause = errors[0].rpartition(": ")[2] if errors else "it was unplugged or failed"
    return CameraError("camera stopped", f"{source} stopped: {cause}")


def _not_installed(source: str) -> CameraError:
    return CameraError("no camera", f"{source} needs these packages: {PACKAGES}")
