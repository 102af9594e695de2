"""Frames from a V4L2 device, a libcamera camera or a video file."""

import math
import os
import stat
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Self

from glancekey.camera import devices, exposure, libcamera, opencv
from glancekey.camera.stream import Frame, Frames, Size, Stream
from glancekey.cancel import Cancel
from glancekey.errors import BadInput, CameraError

__all__ = ["FRAME_SECONDS", "Camera", "Frame"]

FRAME_SECONDS = 3.0


class Camera:
    """A stream of RGB or 16-bit grey frames, for `Enroller` and `Verifier`.

    `source` is a device path, a device number, "libcamera:" with or without a camera's id, or a
    video file. The device is held only inside the `with` block, and each block opens it afresh.
    `timeout` is the longest wait for one frame, in seconds; `cancel` ends that wait early. `size`
    asks a device for a width and height.
    """

    def __init__(
        self,
        source: str | os.PathLike[str] | int = 0,
        *,
        timeout: float = FRAME_SECONDS,
        size: Size | None = None,
        cancel: Cancel | None = None,
    ) -> None:
        if not 0 < timeout < math.inf:
            raise BadInput("the camera's timeout must be a positive number of seconds")
        if size and not (len(size) == 2 and all(0 < side <= 16384 for side in size)):
            raise BadInput("the camera's size is a width and a height, from 1 to 16384")
        if isinstance(source, int) or (isinstance(source, str) and source.isdecimal()):
            source = f"/dev/video{source}"
        self._in_libcamera = isinstance(source, str) and source.startswith(libcamera.PREFIX)
        # An absolute path, so that FFmpeg never takes the name for a URL.
        self.path = Path(source).absolute()
        self.name = os.fspath(source if self._in_libcamera else self.path)
        self._timeout = timeout
        self._size = size
        self._cancel = cancel or Cancel()
        self._stream: Stream | None = None

    def __enter__(self) -> Self:
        if self._stream is not None:
            raise BadInput(f"the camera {self.name} is already open")
        live = self._in_libcamera or _is_device(self.path)
        self._stream = Stream(self.name, partial(self._frames, live), live=live)
        return self

    def __exit__(self, *_: object) -> None:
        if self._stream is not None:
            self._stream.stop()
            self._stream = None

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Frame:
        if self._stream is None:
            raise BadInput("the camera is closed; use it inside `with Camera(...) as camera:`")
        return self._stream.take(self._timeout, self._cancel)

    def _frames(self, live: bool, stopping: Callable[[], bool]) -> Frames:
        if not live:
            return opencv.frames(self.path, None, live=False)
        source = self.name if self._in_libcamera else devices.route(self.path)
        if source.startswith(libcamera.PREFIX):
            frames = libcamera.frames(source, self._size, stopping)
        else:
            frames = opencv.frames(self.path, self._size, live=True)
        return exposure.settled(frames, self._timeout / 3)


def _is_device(path: Path) -> bool:
    try:
        mode = path.stat().st_mode
    except (OSError, ValueError) as error:
        raise CameraError("no camera", f"cannot find a camera or video at {path}") from error
    if not (stat.S_ISCHR(mode) or stat.S_ISREG(mode)):
        raise CameraError("no camera", f"{path} is neither a camera nor a video file")
    if not os.access(path, os.R_OK, effective_ids=True):
        raise CameraError("no camera", f"no permission to read {path}; see the `video` group")
    return stat.S_ISCHR(mode)
