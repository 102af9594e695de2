"""Generated near-infrared eyes, for the demo, the tests and the built-in bundle's calibration.

They are drawings of no one: good for exercising the pipeline, and no evidence of its accuracy.
"""

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from glancekey.basics.arrays import Floats, Pixels

WIDTH, HEIGHT = 320, 240
_ROWS, _COLUMNS = 64, 512  # the texture, from pupil to limbus and once around


@dataclass(frozen=True)
class _Eye:
    """What stays the same from one capture to the next. Lengths are in iris radii."""

    texture: Floats
    shade: float
    pupil: float
    offset: tuple[float, float]
    upper_lid: float
    lower_lid: float


def _noise(rng: np.random.Generator, radial: float, angular: float) -> Floats:
    """Smooth noise of unit variance that joins up around the eye."""
    white = np.pad(rng.standard_normal((_ROWS, _COLUMNS), np.float32), ((0, 0), (64, 64)), "wrap")
    smooth = cv2.GaussianBlur(white, (0, 0), angular, sigmaY=radial)[:, 64:-64]
    return np.asarray(smooth / smooth.std(), np.float32)


@lru_cache(maxsize=8)
def _eye(identity: int) -> _Eye:
    rng = np.random.default_rng([0, identity])
    depth = np.linspace(0, 1, _ROWS, dtype=np.float32)[:, None]
    fibres = _noise(rng, 6, 1.2) * (1.2 - depth)
    mottle = 0.7 * _noise(rng, 1.5, 2) + 0.6 * _noise(rng, 3, 4) + 0.4 * _noise(rng, 6, 10)
    crypts = np.clip(_noise(rng, 3, 3) - 1.2, 0, 0.6) * np.exp(-(((depth - 0.35) / 0.3) ** 2))
    texture = rng.uniform(0.06, 0.1) * (0.7 * fibres + mottle - rng.uniform(1, 5) * crypts)
    return _Eye(
        texture=np.exp(texture - 0.15 * depth**6).astype(np.float32),
        shade=rng.uniform(85, 140),
        pupil=rng.uniform(0.32, 0.46),
        offset=(rng.normal(0, 0.03), rng.normal(0, 0.02)),
        upper_lid=rng.uniform(0.7, 1.05),
        lower_lid=rng.uniform(0.85, 1.1),
    )


def _step(distance: Floats, width: float) -> Floats:
    """A soft edge: 0 where `distance` is negative and 1 where it is positive."""
    return np.clip(0.5 + distance / width, 0, 1)


def _eyeball(eye: _Eye, x: Floats, y: Floats, pupil: float) -> Floats:
    from_x, from_y = x - eye.offset[0], y - eye.offset[1]
    past_pupil, to_limbus = np.hypot(from_x, from_y) - pupil, 1 - np.hypot(x, y)
    depth = np.clip(past_pupil / np.maximum(past_pupil + to_limbus, 0.01), 0, 1)
    column = np.arctan2(from_y, from_x) * (_COLUMNS / (2 * np.pi))
    iris = eye.shade * cv2.remap(
        eye.texture, column, depth * (_ROWS - 1), cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP
    )
    sclera = 205 - 20 * x * x
    ball = sclera + (iris - sclera) * _step(to_limbus, 0.09)
    return np.asarray(8 + (ball - 8) * _step(past_pupil, 0.02), np.float32)


def _lashes(rng: np.random.Generator, roots: Pixels, length: float) -> Floats:
    """How much light gets past lashes that grow from the marked pixels."""
    drawn = np.zeros((HEIGHT, WIDTH), np.uint8)
    places = np.argwhere(roots)
    for y, x in rng.permutation(places)[:90]:
        lean = (x - WIDTH / 2) / WIDTH + rng.normal(0, 0.25)
        reach = length * rng.uniform(-1, 0.6)
        tip = int(x + abs(reach) * lean), int(y + reach)
        cv2.line(drawn, (int(x), int(y)), tip, (255,), 1, cv2.LINE_AA)
    return 1 - drawn.astype(np.float32) * np.float32(0.85 / 255)


def generate(
    identity: int,
    capture: int,
    *,
    degrees: float | None = None,
    dilation: float | None = None,
    openness: float | None = None,
) -> Pixels:
    """One 320x240 grey image of an eye. The same arguments give the same image.

    Each capture has its own position, size, light, lashes, reflections and noise. Unless they
    are given it also draws its clockwise rotation in `degrees`, its `dilation` (the pupil's size
    over its usual size) and its `openness` (the gap between the lids over the usual gap).
    """
    eye = _eye(identity)
    rng = np.random.default_rng([1, identity, capture])
    drawn = rng.uniform(-3, 3), rng.uniform(0.92, 1.08), rng.uniform(0.93, 1.07)
    turn = np.radians(drawn[0] if degrees is None else degrees)
    pupil = eye.pupil * (drawn[1] if dilation is None else dilation)
    gap = drawn[2] if openness is None else openness

    radius = rng.uniform(94, 106)
    rows, columns = np.indices((HEIGHT, WIDTH), np.float32)
    across = (columns - rng.uniform(145, 175)) / radius
    down = (rows - rng.uniform(110, 130)) / radius
    cos, sin = float(np.cos(turn)), float(np.sin(turn))
    x, y = np.array([cos * across + sin * down, cos * down - sin * across], np.float32)

    arch = gap * (1 - (x / 1.9) ** 2)
    below_upper, above_lower = y + eye.upper_lid * arch, eye.lower_lid * arch - y
    ball = _eyeball(eye, x, y, pupil) * (0.7 + 0.3 * _step(below_upper - 0.08, 0.25))
    for spot_x, spot_y, size in (
        (eye.offset[0] + rng.normal(0, 0.03), eye.offset[1] + rng.normal(0.08, 0.03), 0.04),
        (rng.uniform(-0.8, 0.8), rng.uniform(0.5, 0.9), rng.uniform(0, 0.03)),
    ):
        ball += 255 * _step(size - np.hypot(x - spot_x, y - spot_y), 0.02)
    inside = np.minimum(below_upper, above_lower)
    skin = rng.uniform(165, 200) * (0.7 + 0.3 * _step(-inside - 0.05, 0.15))
    scene = skin + (ball - skin) * _step(inside, 0.03)
    scene *= _lashes(rng, (np.abs(below_upper + 0.04) < 0.02).astype(np.uint8), 0.3 * radius)

    light = rng.uniform(0.85, 1.1) * (1 + rng.normal(0, 0.04) * across + rng.normal(0, 0.04) * down)
    seen = cv2.GaussianBlur(scene * light, (0, 0), rng.uniform(0.5, 0.9))
    noise = rng.uniform(1.5, 3) * rng.standard_normal(seen.shape, np.float32)
    return np.asarray(np.clip(np.rint(seen + noise), 0, 255), np.uint8)
