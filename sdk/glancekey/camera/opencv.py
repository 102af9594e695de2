"""V4L2 devices and video files, through OpenCV."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import cast

import cv2
import numpy as np

from glancekey.camera.stream import Frame, Frames, Size
from glancekey.errors import CameraError

# V4L2's and FFmpeg's names for 16-bit grey. OpenCV would keep only the top byte, which is nearly
# black when an infrared sensor fills the low ten bits.
_GREY_16 = {int.from_bytes(code, "little") for code in (b"Y16 ", b"Y1\x00\x10")}


def frames(path: Path, size: Size | None, *, live: bool) -> Frames:
    try:
        with _spelt(path) as name:
            video = cv2.VideoCapture(name, cv2.CAP_V4L2 if live else cv2.CAP_FFMPEG)
            try:
                _configure(video, path, size, live)
                yield from _read(video, path, live)
            finally:
                video.release()
    except (cv2.error, OSError) as error:
        raise CameraError("camera stopped", f"cannot read {path}: {error}") from None


@contextmanager
def _spelt(path: Path) -> Iterator[str]:
    """A name for the path that OpenCV takes: it needs UTF-8, and before 4.12 refuses bytes."""
    if os.fsencode(path) == str(path).encode(errors="replace"):
        yield str(path)
        return
    descriptor = os.open(path, os.O_PATH)
    try:
        yield f"/proc/self/fd/{descriptor}"
    finally:
        os.close(descriptor)


def _configure(video: cv2.VideoCapture, path: Path, size: Size | None, live: bool) -> None:
    if not video.isOpened():
        if live:
            raise CameraError(
                "camera busy",
                f"cannot start {path}: another program is using it, or it is not a capture device",
            )
        raise CameraError("unreadable", f"{path} is not a video that can be decoded")
    if size:
        video.set(cv2.CAP_PROP_FRAME_WIDTH, size[0])
        video.set(cv2.CAP_PROP_FRAME_HEIGHT, size[1])
    if video.get(cv2.CAP_PROP_FOURCC if live else cv2.CAP_PROP_CODEC_PIXEL_FORMAT) in _GREY_16:
        video.set(cv2.CAP_PROP_CONVERT_RGB, 0)


def _read(video: cv2.VideoCapture, path: Path, live: bool) -> Frames:
    while True:
        delivered, frame = video.read()
        if not delivered:
            if live:
                raise CameraError("camera stopped", f"{path} was unplugged or failed")
            return
        if frame.ndim == 3:
            frame = cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)
        elif frame.dtype == np.uint8:
            frame = _unpack(video, path, frame.tobytes())
        yield cast(Frame, frame)


def _unpack(video: cv2.VideoCapture, path: Path, raw: bytes) -> Frame:
    """V4L2 hands over unconverted 16-bit grey as bare bytes, and may pad each row."""
    width = int(video.get(cv2.CAP_PROP_FRAME_WIDTH))
    height = int(video.get(cv2.CAP_PROP_FRAME_HEIGHT))
    stride = len(raw) // height // 2
    if stride < width:
        raise CameraError("camera stopped", f"{path} gave an incomplete frame")
    return np.frombuffer(raw, "<u2", height * stride).reshape(height, stride)[:, :width]
