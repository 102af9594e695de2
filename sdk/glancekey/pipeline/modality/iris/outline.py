"""A near-circular boundary, and how one is fitted to the edges around it."""

from dataclasses import dataclass, replace
from functools import cache

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from glancekey.basics.arrays import Floats, Pixels

RAYS = 96
ANGLES = np.arange(RAYS, dtype=np.float32) * np.float32(2 * np.pi / RAYS)
COS, SIN = np.cos(ANGLES), np.sin(ANGLES)
# How a small change of radius, x, y and the two oval terms moves the boundary along each ray.
_TERMS = np.stack([np.ones(RAYS), COS, SIN, np.cos(2 * ANGLES), np.sin(2 * ANGLES)], 1)


def quantile(values: Floats | Pixels, share: float = 0.5) -> float:
    """The median by default. On arrays this small, numpy's own is mostly overhead."""
    return float(np.sort(values, axis=None)[int(share * values.size)])


def slope(rays: Floats) -> Floats:
    """The change from one offset to the next: numpy's gradient, but quicker."""
    steps = np.asarray(cv2.Sobel(rays, -1, 0, 1, ksize=1, scale=0.5), np.float32)
    steps[0], steps[-1] = rays[1] - rays[0], rays[-1] - rays[-2]
    return steps


def sample(image: Floats, x: Floats, y: Floats) -> Floats:
    maps = np.asarray(x, np.float32), np.asarray(y, np.float32)
    values = cv2.remap(image, *maps, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return np.asarray(values, np.float32)


@dataclass(frozen=True, repr=False)
class Outline:
    """A circle, squashed into an ellipse by the second harmonic of its radius."""

    x: float
    y: float
    radius: float
    oval: tuple[float, float] = (0.0, 0.0)

    def points(self, angles: Floats) -> tuple[Floats, Floats]:
        """Angles run clockwise on the screen, from three o'clock."""
        reach = self.radius + self.oval[0] * np.cos(2 * angles) + self.oval[1] * np.sin(2 * angles)
        x, y = self.x + reach * np.cos(angles), self.y + reach * np.sin(angles)
        return np.asarray(x, np.float32), np.asarray(y, np.float32)

    def rays(self, image: Floats, offsets: Floats) -> Floats:
        """The image at these distances outside the outline: a row an offset, a column a ray."""
        x, y = self.points(ANGLES)
        return sample(image, x + offsets[:, None] * COS, y + offsets[:, None] * SIN)

    def scaled(self, zoom: float, x: float, y: float) -> "Outline":
        """The outline in an image that is `zoom` times as large and then moved by (x, y)."""
        oval = zoom * self.oval[0], zoom * self.oval[1]
        return Outline(zoom * self.x + x, zoom * self.y + y, zoom * self.radius, oval)


@cache
def _moves(reach: int) -> tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.intp]]:
    """Each move of a circle's centre, and how far it shifts the circle along each ray."""
    dx, dy = np.indices((2 * reach + 1, 2 * reach + 1)).reshape(2, -1) - reach
    return dx, dy, np.rint(np.outer(COS, dx) + np.outer(SIN, dy)).astype(np.intp)


def vote(start: Outline, offsets: Floats, edges: Floats, reach: int, penalty: float = 0) -> Outline:
    """The circle along which `edges`, laid out as `start.rays`, add up to most.

    Its centre is within `reach` offsets of the start's; the farthest loses `penalty` of its score.
    """
    step = float(offsets[1] - offsets[0])
    dx, dy, shifts = _moves(reach)
    used = 2 * np.flatnonzero(edges[:, ::2].any(axis=0))  # every second ray is enough
    padded = np.zeros((RAYS, len(offsets) + 4 * reach), np.float32)
    padded[:, 2 * reach : -2 * reach] = edges.T
    windows = sliding_window_view(padded, len(offsets), axis=1)
    scores = windows[used[:, None], shifts[used] + 2 * reach].sum(axis=0)
    scores *= (1 - penalty * (dx**2 + dy**2) / (2 * reach**2))[:, None]
    move, row = np.unravel_index(scores.argmax(), scores.shape)
    x, y = start.x + step * float(dx[move]), start.y + step * float(dy[move])
    return replace(start, x=x, y=y, radius=start.radius + float(offsets[row]))


def refine(
    start: Outline,
    offsets: Floats,
    edges: Floats,
    trust: Floats,
    tolerance: float,
    stiffness: float,
) -> Outline:
    """Move an outline on to the nearest ridge of `edges`, to a fraction of a pixel.

    Rays whose edge is more than about `tolerance` from the rest, such as a lid's or a
    reflection's, lose their say. The outline resists becoming oval as hard as `stiffness` rays.
    """
    now = np.array([start.radius, start.x, start.y, *start.oval])
    resistance = np.array([0.01, 0.01, 0.01, stiffness, stiffness])
    pull = resistance * np.array([0, 0, 0, -start.oval[0], -start.oval[1]])
    strength, springs = np.maximum(edges, 0) ** 2, np.diag(resistance)
    shares = trust / trust.sum()
    move = np.zeros(5)
    for width in (2 * tolerance, 1.5 * tolerance, tolerance, tolerance):
        expected = (_TERMS @ move).astype(np.float32)
        # The floor keeps clear of denormal numbers, which are slow.
        exponent = np.maximum(np.square(offsets[:, None] - expected) * (-0.5 / width**2), -40)
        near = strength * np.exp(exponent)
        mass = near.sum(0) + 1e-12
        found = offsets @ near / mass
        weights = trust * mass / (mass + 0.5 * (mass @ shares))
        weights /= 1 + np.square((found - expected) * (2 / width))
        terms = _TERMS.T * weights
        move = np.ravel(cv2.solve(terms @ _TERMS + springs, (terms @ found + pull)[:, None])[1])
    radius, x, y, *oval = (now + move).tolist()
    return Outline(x, y, radius, (oval[0], oval[1]))
