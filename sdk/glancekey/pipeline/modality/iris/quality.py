"""The gates that a capture must pass. Each has its own reason, so that an app can give advice."""

import math
from collections.abc import Iterable

import numpy as np

from glancekey.basics.arrays import Floats
from glancekey.errors import BadCapture
from glancekey.pipeline.modality.iris.boundaries import Eye
from glancekey.pipeline.modality.iris.occlusion import CLEAR
from glancekey.pipeline.modality.iris.outline import SIN, quantile, slope
from glancekey.pipeline.modality.iris.strip import ELEVATION, HEIGHT, blur

MOST_DOUBT = 0.85  # real eyes score up to about 0.65, and their best look-alikes about 1
SMALLEST_RADIUS = 45  # of the iris, in the camera's pixels
WIDEST_EDGE = 7.5  # of the pupil, in hundredths of the iris's radius
LEAST_VISIBLE = 0.65  # of the part of the strip that an open eye shows
LEAST_TEXTURE = 0.003  # change of log shade from one column to the next

_OPEN = ELEVATION < 0.2
_BELOW_LID = SIN > -0.3
_SIDES = (SIN > -0.2) & (SIN < 0.7)
_SHARP_EDGE = 2.25
_LEAST_CONTRAST = 12  # shades between pupil and iris


def _doubt(eye: Eye) -> float:
    """Low for an eye: an even dark disc, near the middle of an even ring, in lighter white.

    The signs add up, because a real eye may be odd in one way (long lashes, a faint limbus)
    while a nostril or a sunglass lens is a little off in all of them.
    """
    pupil, limbus = eye.pupil, eye.limbus
    across, fifths = np.arange(-7, 8, dtype=np.float32), np.linspace(0.2, 0.8, 4, dtype=np.float32)
    edge = pupil.rays(eye.smooth, across)[:, _BELOW_LID]
    disc = pupil.rays(eye.smooth, np.float32(-pupil.radius) * fifths[:3])
    ring = pupil.rays(eye.smooth, np.float32(limbus.radius - pupil.radius) * fifths)[:, SIN > 0]
    iris, white = limbus.rays(eye.smooth, across[[0, -1]])[:, _SIDES]
    step, depth = quantile(edge[-1] - edge[0]), quantile(ring) - quantile(disc)
    in_frame = white > 0
    if min(step, depth) < _LEAST_CONTRAST or in_frame.mean() < 0.3:
        return math.inf
    pale_pupil = quantile(edge[0]) / (quantile(edge[-1]) + 1)
    patchy_pupil = quantile(np.abs(disc - quantile(disc)), 0.75) / step
    steepest = across[slope(edge).argmax(0)]
    ragged_pupil = np.mean(np.abs(steepest - quantile(steepest)) > 1.5)
    patchy_ring = quantile(np.abs(ring - [[quantile(row)] for row in ring]), 0.75) / depth
    broken_limbus = np.mean((white - iris < 0.05 * (iris + 20))[in_frame])
    off_centre = math.hypot(pupil.x - limbus.x, pupil.y - limbus.y) / limbus.radius
    return math.hypot(
        pale_pupil / 0.9,
        patchy_pupil / 0.2,
        ragged_pupil / 0.6,
        patchy_ring / 0.7,
        broken_limbus / 0.5,
        off_centre / 0.35,
    )


def first_eye(candidates: Iterable[Eye]) -> Eye:
    for eye in candidates:
        if eye.camera_radius > SMALLEST_RADIUS / 2 and _doubt(eye) < MOST_DOUBT:
            return eye
    raise BadCapture("no eye", "no eye was found; show one open eye to a near-infrared camera")


def _edge_width(eye: Eye) -> float:
    """Of the pupil. Unlike the texture's sharpness, it is the same for every person."""
    rays = eye.pupil.rays(eye.pixels, np.arange(-9, 10, dtype=np.float32))[:, _BELOW_LID]
    profile = np.sort(rays)[:, rays.shape[1] // 2]
    return float(np.ptp(profile) / np.maximum(np.diff(profile).max(), 1e-3))


def focus(eye: Eye) -> float:
    """About 1 for a sharp image, and far less for a soft one."""
    return (_SHARP_EDGE / max(_edge_width(eye), 1)) ** 3


def weigh(eye: Eye, visible: Floats, details: Floats) -> float:
    """The frame's weight in the mean of the frames, or BadCapture."""
    if eye.camera_radius < SMALLEST_RADIUS:
        raise BadCapture("too far", "the iris is too small in the image; move closer")
    if _edge_width(eye) > WIDEST_EDGE:
        raise BadCapture("out of focus", "the eye is out of focus; hold still, nearer or farther")
    share = float(visible[_OPEN].mean())
    if share < LEAST_VISIBLE:
        raise BadCapture("eye covered", "too much of the iris is hidden; open the eye wider")
    # Levelling would blow a blank ring's rounding errors up into a guessable pattern.
    if quantile(np.abs(np.diff(blur(details, 1, 1)))[: HEIGHT // 2, CLEAR]) < LEAST_TEXTURE:
        raise BadCapture("no texture", "the iris shows no texture; use near-infrared light")
    return share**2
