"""Which of a machine's video nodes are cameras. Asking a node does not make it stream."""

import fcntl
import os
import struct
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from itertools import count
from pathlib import Path

from glancekey.camera import libcamera
from glancekey.errors import CameraError

DEV = Path("/dev")

# From linux/videodev2.h.
_QUERYCAP, _CAPABILITY = 0x80685600, struct.Struct("16s32s32s3I12x")
_ENUM_FMT, _FORMAT = 0xC0405602, struct.Struct("3I32s4s16x")
_CAPTURE, _CAPTURE_PLANES, _TOUCH, _MEDIA_CONTROLLED = 0x1, 0x1000, 0x10000000, 0x20000000
_MEMORY_TO_MEMORY = 0x4000 | 0x8000
_GREY = {b"GREY", b"Y10 ", b"Y12 ", b"Y16 "}
_DEPTH = {b"Z16 ", b"INZI"}
# The Raspberry Pi's receiver and image processor do not always say that they need libcamera.
_LIBCAMERA_DRIVERS = {"unicam", "bcm2835-isp", "rp1-cfe"}


class Kind(StrEnum):
    """Best first. A camera that offers only grey is taken to be infrared."""

    INFRARED = "infrared"
    COLOUR = "colour"
    LIBCAMERA = "libcamera"
    FORBIDDEN = "no access; see the `video` group"
    OTHER = "not a camera"


@dataclass(frozen=True)
class Node:
    path: Path
    name: str
    kind: Kind

    @property
    def source(self) -> str:
        """What to give `Camera`: where there is one, a name that survives a reboot."""
        if self.kind is Kind.LIBCAMERA:
            return libcamera.PREFIX
        links = sorted((DEV / "v4l/by-path").glob("*"))
        return str(next((link for link in links if link.resolve() == self.path), self.path))


def nodes() -> list[Node]:
    """Every video node, best first."""
    found = filter(None, map(_probe, DEV.glob("video[0-9]*")))
    return sorted(found, key=lambda n: ([*Kind].index(n.kind), len(n.path.name), n.path))


def sources() -> list[str]:
    """The cameras, best first."""
    cameras = (node for node in nodes() if node.kind not in (Kind.FORBIDDEN, Kind.OTHER))
    return list(dict.fromkeys(node.source for node in cameras))


def route(path: Path) -> str:
    """The source that really gives a device's pictures."""
    node = _probe(path)
    if node and node.kind is Kind.OTHER:
        raise CameraError(
            "no camera", f"{path} gives no pictures; `glancekey doctor` lists the cameras"
        )
    return libcamera.PREFIX if node and node.kind is Kind.LIBCAMERA else str(path)


def _probe(path: Path) -> Node | None:
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
        try:
            reply = fcntl.ioctl(descriptor, _QUERYCAP, bytes(_CAPABILITY.size))
            driver, name, _, _, _, abilities = _CAPABILITY.unpack(reply)
            return Node(path, _text(name), _kind(_text(driver), abilities, _formats(descriptor)))
        finally:
            os.close(descriptor)
    except PermissionError:
        return Node(path, "", Kind.FORBIDDEN)
    except OSError:
        return None


def _kind(driver: str, abilities: int, formats: set[bytes]) -> Kind:
    if not abilities & (_CAPTURE | _CAPTURE_PLANES) or abilities & (_MEMORY_TO_MEMORY | _TOUCH):
        return Kind.OTHER
    if abilities & _MEDIA_CONTROLLED or driver in _LIBCAMERA_DRIVERS:
        return Kind.LIBCAMERA
    if formats and formats <= _DEPTH:
        return Kind.OTHER
    return Kind.INFRARED if formats and formats <= _GREY else Kind.COLOUR


def _formats(descriptor: int) -> set[bytes]:
    formats = set()
    with suppress(OSError):  # which is how the list ends
        for index in count():
            reply = fcntl.ioctl(descriptor, _ENUM_FMT, _FORMAT.pack(index, 1, 0, b"", b""))
            formats.add(_FORMAT.unpack(reply)[-1])
    return formats


def _text(field: bytes) -> str:
    text = field.partition(b"\0")[0].decode(errors="replace")
    return "".join(filter(str.isprintable, text))
