"""Simulated people and forgers at a camera. Each is an endless stream that hears its `feedback`."""

import re
from collections import deque
from functools import cache, lru_cache

import cv2
import numpy as np

from glancekey.pipeline.images import decode

SIZE = 384, 288
SIDES = {"turn left": -1, "turn right": 1, "look ahead": 0}  # the data set's signs for a pan
STEP = 15  # degrees between its photos


@cache
def series(folder, number):
    """One person's level poses of one sitting in the Head Pose Image Database, by pan."""
    paths = folder.glob(f"series{number}_tilt+0_*")
    return {int(re.search(r"pan(.\d+)", path.stem)[1]): decode(path) for path in paths}


class Follower:
    """Moves a step towards the last prompt every `slowness` frames, `delay` frames after it."""

    def __init__(self, view, reach=30, step=STEP, delay=4, slowness=2, frames=45, obeys=1):
        self.view, self.reach, self.step, self.slowness = view, reach, step, slowness
        self.obeys, self.most = obeys, frames
        self.heard, self.pan, self.frames = [], 0, 0
        self.wanted, self.late = 0, deque([0] * delay)

    def feedback(self, hint):
        self.heard.append(str(hint))
        self.wanted = SIDES[hint] * self.reach * self.obeys if hint in SIDES else self.wanted

    def __iter__(self):
        while self.frames < self.most:
            self.frames += 1
            yield self.view(self.pan)
            self.late.append(self.wanted)
            gap = self.late.popleft() - self.pan
            if self.frames % self.slowness == 0:
                self.pan += int(np.clip(gap, -self.step, self.step))


def person(poses, seed=0, **how):
    """A real head, with a little of a sensor's noise and of a neck's unsteadiness."""
    random = np.random.default_rng(seed)

    def view(pan):
        pixels = np.roll(poses[pan], random.integers(-2, 3, 2), axis=(0, 1))
        return np.clip(pixels + random.integers(-3, 4, pixels.shape), 0, 255).astype(np.uint8)

    return Follower(view, **how)


def held(photo, *, yaw=0, pitch=0, roll=0, zoom=1, shift=0, bend=0, distance=2):
    """A picture as a camera sees it, `distance` of its heights away. `bend` curls it round a
    vertical axis, by so many degrees from edge to edge."""
    height, width = photo.shape[:2]
    turn = np.eye(3)
    for axis, degrees in ((1, yaw), (0, pitch), (2, roll)):
        turn = cv2.Rodrigues(np.radians(degrees) * np.eye(3)[axis])[0] @ turn
    frame = np.full((*SIZE[::-1], *photo.shape[2:]), 120, np.uint8)
    edges = np.linspace(0, width, 25 if bend else 2)
    for left, right in zip(edges, edges[1:], strict=False):  # noqa: RUF007
        corners = np.float32([[left, 0], [right, 0], [right, height], [left, height]])
        x, y = (corners - [width / 2, height / 2]).T
        radius = width / np.radians(bend or 1e-3)
        points = turn @ [radius * np.sin(x / radius), y, radius * (1 - np.cos(x / radius))]
        seen = zoom * points[:2] / (1 + points[2] / (distance * height))
        seen = np.float32(seen.T + np.divide(SIZE, 2) + [shift, 0])
        if seen[1, 0] > seen[0, 0] or roll:  # or else this strip faces away
            matrix = cv2.getPerspectiveTransform(corners, seen)
            strip = cv2.fillConvexPoly(np.zeros(SIZE[::-1], np.uint8), np.int32(seen.round()), 1)
            frame[strip > 0] = cv2.warpPerspective(photo, matrix, SIZE)[strip > 0]
    return frame


def forger(photo, motion, **how):
    """Answers each prompt by moving a picture. `motion(share)` gives `held`'s settings, for a
    share of the way from -1 to 1."""
    view = lru_cache(lambda pan: held(photo, **motion(pan / 60)))
    return Follower(view, **{"reach": 60, "step": 10, "delay": 0, "slowness": 1} | how)


FLAT = {
    "still": lambda share: {},
    "moved": lambda share: {"shift": 90 * share, "roll": 20 * share},
    "zoomed": lambda share: {"zoom": 1 + 0.45 * share},
    **{
        f"swung {abs(yaw)}{' against the prompt' * (yaw < 0)}": lambda s, y=yaw: {"yaw": y * s}
        for yaw in (45, -45, 70, -70)
    },
    "swung 55, close up": lambda share: {"yaw": 55 * share, "distance": 0.8},
    "swung 55 and tipped": lambda share: {"yaw": 55 * share, "pitch": 25},
    "swung 60 and rolled": lambda share: {"yaw": 60 * share, "roll": 15 * share, "pitch": -15},
}


def bent(degrees):
    return lambda share: {"yaw": 40 * share, "bend": degrees}
