"""A bundle whose "images" are 16x16 squares of noise, read with no model.

Everything after the embedding is real: bases, lockers, search, records and the store.
"""

import shutil
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from unittest import mock

import numpy as np

from glancekey import Enroller, Store, Vault, Verifier, enroller
from glancekey.formats.scheme import Scheme
from glancekey.pipeline.modality import Crop, Pose
from glancekey.pipeline.reading import Embedder, Reader
from glancekey.pipeline.voids import blank_gate

PIN = "206714"


class Squares:
    id = "squares/1"
    fewest_frames = enough_frames = 2
    has_head = False
    poses = (Pose(0, 0),)

    def crop(self, image):
        return Crop(image)

    def views(self, crops, degrees=0, *, quick=False):
        return list(crops)


def scheme(lockers=32, profile="default"):
    """Five symbols of 256 to a locker: 40 bits."""
    random = np.random.default_rng(0)
    codebook = random.standard_normal((128, 16), np.float32)
    made = Scheme(
        Squares.id,
        "pixels",
        "none",
        profile,
        mean=np.full(256, 128, np.float32),
        matrix=random.standard_normal((80, 256), np.float32),
        codebook=codebook / np.linalg.norm(codebook, axis=1, keepdims=True),
        bases=-(-lockers // 25),
        variants=5,
        lockers=lockers,
        budget=32 * lockers,
        sharpness=3,
        agreement=0.3,
    )
    return Scheme.parse(made.encode())


class Bundle:
    modality = Squares()

    def __init__(self, lockers=32, profile="default"):
        self.schemes = (scheme(lockers, profile),)

    def reader(self, scheme):
        def flatten(crops):
            return np.array(crops, np.float32).reshape(len(crops), -1)

        return Reader(
            Embedder(self.modality, flatten), scheme, blank_gate(scheme.mean, scheme.matrix)
        )


def images(person, capture=0):
    """Two captures of one person. "NAME in glasses" is like NAME, but opens none of their locks."""
    plain = person.removesuffix(" in glasses")
    own, look = (
        np.random.default_rng(list(p.encode())).normal(0, 40, (16, 16)) for p in (plain, person)
    )
    square = 128 + (own if person == plain else 0.72 * own + 0.69 * look)
    noise = np.random.default_rng(capture).normal(0, 1, (2, 16, 16))
    return list(np.clip(square + noise, 0, 255).astype(np.uint8))


def cheap_pins():
    """A patch that gives new PINs the smallest Argon2id settings."""
    real = enroller.new_stretch
    return mock.patch.object(enroller, "new_stretch", lambda: real()._replace(kib=8, passes=1))


@dataclass
class Site:
    """A store and the objects that use it."""

    folder: Path
    bundle: Bundle
    device_secret: bytes | None = None
    guard: object = None

    @cached_property
    def store(self):
        return Store(self.folder)

    @property
    def enroller(self):
        return Enroller(self.bundle, self.store, device_secret=self.device_secret, guard=self.guard)

    @property
    def verifier(self):
        return Verifier(self.bundle, self.store, device_secret=self.device_secret, guard=self.guard)

    @property
    def vault(self):
        return Vault(self.store)

    @property
    def database(self):
        return self.folder / "glancekey.db"

    def enrol(self, user, pin=PIN):
        with cheap_pins():
            return self.enroller.enroll(user, images(user), pin=pin)

    def rotate(self, user, key, pin=PIN):
        with cheap_pins():
            return self.enroller.rotate(user, images(user), key=key, pin=pin)

    def change_pin(self, user, key, pin, **options):
        with cheap_pins():
            self.enroller.change_pin(user, images(user), key=key, pin=pin, **options)

    def change_guard(self, user, key, to, pin=PIN):
        with cheap_pins():
            self.enroller.change_guard(user, images(user), key=key, pin=pin, to=to)

    def copy(self, folder, guard):
        """What a thief, or a backup, would have."""
        shutil.copytree(self.folder, folder)
        return replace(self, folder=folder, guard=guard)

    def verify(self, user, pin=PIN, person=None):
        return self.verifier.verify(user, images(person or user, 1), pin=pin)
