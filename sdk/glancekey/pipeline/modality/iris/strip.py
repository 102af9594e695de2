"""The iris as a strip: rows run outwards from the pupil, columns clockwise from twelve o'clock."""

from dataclasses import replace

import cv2
import numpy as np

from glancekey.basics.arrays import Floats
from glancekey.pipeline.modality.iris.boundaries import Eye
from glancekey.pipeline.modality.iris.outline import sample

HEIGHT, WIDTH = 32, 256
_FIRST, _LAST = 0.03, 0.8  # of the way from the pupil to the limbus; the rest is mostly lids


def _depths(rows: int) -> Floats:
    middles = (np.arange(rows)[:, None] + 0.5) / rows
    return np.asarray(_FIRST + (_LAST - _FIRST) * middles, np.float32)


def _angles(columns: int) -> Floats:
    return np.asarray((np.arange(columns) + 0.5) * (2 * np.pi / columns) - np.pi / 2, np.float32)


# How far each place in the strip is above the centre of a typical eye, in iris radii.
ELEVATION = -(0.4 + 0.6 * _depths(HEIGHT)) * np.sin(_angles(WIDTH))


def unwrap(eye: Eye) -> Floats:
    """Stretch the ring between the two outlines to a fixed size, which undoes dilation."""
    # The lids hide the limbus's top and bottom, so its height and shape are the least certain.
    limbus = replace(eye.limbus, y=(eye.limbus.y + eye.pupil.y) / 2, oval=(0.0, 0.0))
    angles, depths = _angles(2 * WIDTH), _depths(2 * HEIGHT)
    (x0, y0), (x1, y1) = eye.pupil.points(angles), limbus.points(angles)
    fine = sample(eye.pixels, x0 + depths * (x1 - x0), y0 + depths * (y1 - y0))
    return np.asarray(cv2.resize(fine, (WIDTH, HEIGHT), interpolation=cv2.INTER_AREA), np.float32)


def blur(strip: Floats, across: float, along: float) -> Floats:
    """A Gaussian blur, `across` the rows and `along` them, that joins the strip's two ends."""
    margin = int(4 * along) + 1
    ring = np.concatenate([strip[:, -margin:], strip, strip[:, :margin]], axis=1)
    smooth = cv2.GaussianBlur(ring, (0, 0), along, sigmaY=across, borderType=cv2.BORDER_REFLECT)
    return np.asarray(smooth[:, margin:-margin], np.float32)
