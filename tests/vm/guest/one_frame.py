"""Describes the first frame of the camera that the argument names."""

import sys

from glancekey.camera import Camera

# vimc's widths are multiples of six, and GStreamer blanks those that four does not divide.
with Camera(sys.argv[1], timeout=200, size=(648, 480)) as camera:
    frame = next(camera)
print("a frame of", frame.shape, "with a picture" if frame.std() > 20 else "that is blank")
