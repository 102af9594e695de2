"""Plays the scene that /run/scene names to a colour and an infrared v4l2loopback camera."""

import fcntl
import itertools
import os
import struct
import time
from pathlib import Path

WIDTH, HEIGHT = 96, 112
SET_FORMAT, OUTPUT = 0xC0D05605, 2


def camera(path, code, depth):
    descriptor = os.open(path, os.O_WRONLY)
    row = WIDTH * depth
    layout = struct.pack("I4x2I4s3I", OUTPUT, WIDTH, HEIGHT, code, 1, row, row * HEIGHT)
    fcntl.ioctl(descriptor, SET_FORMAT, layout.ljust(208, b"\0"))
    return descriptor


colour, infrared = camera("/dev/video10", b"BGR3", 3), camera("/dev/video11", b"GREY", 1)
for tick in itertools.count():
    scene = Path("/mnt/scenes", Path("/run/scene").read_text().strip() or "dark").read_bytes()
    start = tick // 3 * WIDTH * HEIGHT % len(scene)
    grey, three = scene[start : start + WIDTH * HEIGHT], bytearray(3 * WIDTH * HEIGHT)
    three[0::3] = three[1::3] = three[2::3] = grey
    os.write(colour, three)
    os.write(infrared, grey)
    time.sleep(0.4)
