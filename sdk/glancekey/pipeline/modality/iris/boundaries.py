"""Find the pupil and the limbus (the iris's outer edge), at any scale."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import cv2
import numpy as np

from glancekey.basics.arrays import Floats, Pixels
from glancekey.pipeline.modality.iris.outline import SIN, Outline, quantile, refine, slope, vote

_RADIUS = 100  # of the iris in an Eye's pixels
_SEARCH_RADIUS = 20  # of the pupil, in the pixels where the limbus is first looked for

# How far each ray is believed: the lids often hide the top, and the limbus at the bottom too.
_PUPIL_TRUST = np.interp(SIN, [-0.8, -0.4], [0.1, 1]).astype(np.float32)
_LIMBUS_TRUST = np.interp(SIN, [-0.6, -0.1, 0.65, 0.9], [0, 1, 1, 0.2]).astype(np.float32)


@dataclass(frozen=True, eq=False, repr=False)
class Eye:
    """What may be an eye, at a standard size. Whatever lies outside the camera's frame is black."""

    pixels: Floats
    smooth: Floats  # the same without lashes and specks
    pupil: Outline
    limbus: Outline
    camera_radius: float  # of the iris, in the camera's pixels


def candidates(image: Pixels) -> Iterator[Eye]:
    """The best outlines around each dark patch of a grey image, likeliest patch first."""
    for disc in _dark_discs(image):
        pupil, limbus = _rough_outlines(image, disc)
        if limbus.radius < min(image.shape):
            yield _fitted(image, pupil, limbus)


def _shrink(image: Pixels, factor: int) -> Pixels:
    height, width = image.shape[0] // factor, image.shape[1] // factor
    whole = image[: height * factor, : width * factor]
    return np.asarray(cv2.resize(whole, (width, height), interpolation=cv2.INTER_AREA), np.uint8)


def _window(
    image: Pixels, around: Outline, radius: float, half: int
) -> tuple[Pixels, tuple[float, float, float]]:
    """A square centred on an outline and zoomed to give it this radius, and its `scaled` terms."""
    zoom = radius / around.radius
    x, y = half - zoom * around.x, half - zoom * around.y
    factor = max(1, round(1 / zoom))  # averaging first keeps fine detail from aliasing
    inset = zoom * (factor - 1) / 2
    matrix = np.array([[zoom * factor, 0, x + inset], [0, zoom * factor, y + inset]])
    pixels = cv2.warpAffine(_shrink(image, factor), matrix, (2 * half, 2 * half))
    return np.asarray(pixels, np.uint8), (zoom, x, y)


def _dark_discs(image: Pixels) -> Iterator[Outline]:
    """Places where the pupil may be: the widest patches of the darkest shades first."""
    factor = max(2, round(max(image.shape) / 320))
    if min(image.shape) < 32 * factor:
        return
    small = np.asarray(cv2.medianBlur(_shrink(image, factor), 5), np.uint8)
    darkest = float(cv2.blur(small, (5, 5)).min())
    light = quantile(small[::4, ::4], 0.8)
    for level in (0.08, 0.2, 0.4):
        dark = np.pad(small < darkest + level * (light - darkest), 1).astype(np.uint8)
        _, labels, stats, _ = cv2.connectedComponentsWithStats(1 - dark, connectivity=4)
        holes = stats[:, cv2.CC_STAT_AREA] < 200  # reflections leave them in a pupil
        dark |= holes[np.asarray(labels, np.int32)]
        depth = cv2.distanceTransform(dark, cv2.DIST_L2, 5)
        for _ in range(3):
            _, radius, _, (x, y) = cv2.minMaxLoc(depth)
            if radius < 3:
                break
            inset = (factor - 1) / 2 - factor
            yield Outline(x, y, radius).scaled(factor, inset, inset)
            cv2.floodFill(dark, None, (x, y), (0,))
            depth *= dark


def _pupil_edges(image: Floats, pupil: Outline, offsets: Floats) -> Floats:
    """Steps up from the pupil's shade. Brighter steps, such as a reflection's, do not count."""
    rays = pupil.rays(image, offsets)
    inside, outside = quantile(rays[0]), quantile(rays[-1])
    level = np.clip((rays - inside) / (0.5 * max(outside - inside, 1)), 0, 1)
    return slope(np.asarray(level, np.float32))


def _limbus_edges(image: Floats, limbus: Outline, offsets: Floats, blur: float) -> Floats:
    """Gentle steps up. Sharp ones are capped, so that a few lashes cannot outvote the limbus."""
    rays = cv2.GaussianBlur(np.log(limbus.rays(image, offsets) + 100), (0, 0), 0.8, sigmaY=blur)
    return np.asarray(np.tanh(slope(np.asarray(rays, np.float32)) * (blur / 0.03)), np.float32)


def _rough_outlines(image: Pixels, disc: Outline) -> tuple[Outline, Outline]:
    window, (zoom, x, y) = _window(image, disc, _SEARCH_RADIUS, 120)
    smooth = cv2.medianBlur(window, 5).astype(np.float32)
    pupil = disc.scaled(zoom, x, y)
    offsets = np.arange(-8, 20, 1.5, dtype=np.float32)
    pupil = vote(pupil, offsets, _pupil_edges(smooth, pupil, offsets) * _PUPIL_TRUST, 6)

    start = replace(pupil, radius=0)
    offsets = np.arange(1.3 * pupil.radius, 5.6 * pupil.radius, pupil.radius / 16, dtype=np.float32)
    edges = np.maximum(_limbus_edges(smooth, start, offsets, 1), -0.1) * _LIMBUS_TRUST
    limbus = vote(start, offsets, edges, 6, penalty=0.5)
    back = 1 / zoom, -x / zoom, -y / zoom
    return pupil.scaled(*back), limbus.scaled(*back)


def _fitted(image: Pixels, pupil: Outline, limbus: Outline) -> Eye:
    window, placed = _window(image, limbus, _RADIUS, 128)
    pupil, limbus = pupil.scaled(*placed), limbus.scaled(*placed)
    smooth = cv2.medianBlur(window, 5).astype(np.float32)
    close, wide = np.linspace(-7, 7, 29, dtype=np.float32), np.arange(-10, 11, dtype=np.float32)
    for _ in range(2):
        pupil = refine(pupil, close, _pupil_edges(smooth, pupil, close), _PUPIL_TRUST, 1.1, 2)
        limbus = refine(
            limbus, wide, _limbus_edges(smooth, limbus, wide, 2), _LIMBUS_TRUST, 3.5, 100
        )

    return Eye(window.astype(np.float32), smooth, pupil, limbus, limbus.radius / placed[0])
