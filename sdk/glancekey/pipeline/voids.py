"""Finding an extractor's voids: spoil several people's pictures alike, and see where they land."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import cycle, islice
from typing import NamedTuple

import cv2
import numpy as np

from glancekey import eyes
from glancekey.basics.arrays import Floats, Pixels
from glancekey.errors import BadCapture, ModelError
from glancekey.formats.gate import Gate
from glancekey.formats.scheme import Scheme
from glancekey.pipeline.modality import Crop, Modality
from glancekey.pipeline.quality import direction
from glancekey.pipeline.reading import Embedder
from glancekey.pipeline.spoiling import HARMLESS, WAYS, Spoiler, spoil
from glancekey.runtime.models import cached

# A reading this near to the voids has a cosine of about 0.2 with strangers who are spoilt alike.
ENROL_LIMIT = 0.37
VERIFY_MARGIN = 0.15  # a probe that is emptier still could open nothing but an empty record
_HARMFUL = 0.12  # mean cosine between strangers; clean pictures from one camera come near it
_FEWEST = 3  # pictures of one way that must get as far as the extractor
_GENERATED, _GENERATED_EACH = 64, 8
_RECIPE = 1  # raise it when the ways or the pictures change, so that caches are rebuilt


class Void(NamedTuple):
    cause: str
    likeness: float  # the mean cosine between strangers there
    direction: Floats
    embeddings: Floats  # of the spoilt pictures


def find(embedder: Embedder, gate: Gate, pictures: Sequence[Pixels], each: int) -> Iterator[Void]:
    """The ways of spoiling that make strangers alike in `gate`'s whitening, each tried on so many
    of the pictures. These are of different people, and are crops if the modality allows."""
    random, supply = np.random.default_rng(0), cycle(pictures)
    harmless = _harmless(embedder, gate, pictures[: 2 * each])
    for cause, way in WAYS:
        some = list(islice(supply, min(each, len(pictures))))
        if len(crops := list(_spoilt(embedder.modality, some, way, random))) < _FEWEST:
            continue
        embeddings = embedder.each(crops)
        total, count = direction(gate, embeddings).sum(axis=0), len(crops)
        if (likeness := float(total @ total - count) / (count * (count - 1))) > _HARMFUL:
            total -= harmless @ (total @ harmless)
            yield Void(cause, likeness, total / np.linalg.norm(total), embeddings)


def _harmless(embedder: Embedder, gate: Gate, pictures: Sequence[Pixels]) -> Floats:
    """Orthonormal columns that span how a grey, soft or bright camera moves everyone's reading."""
    random = np.random.default_rng(0)
    shifts = np.zeros((len(HARMLESS), len(gate.matrix)), np.float32)
    ways: list[Spoiler] = [np.asarray, *HARMLESS]
    for picture in pictures:
        crops = [
            crop for way in ways for crop in _spoilt(embedder.modality, [picture], way, random)
        ]
        if len(crops) == len(ways):
            plain, *changed = direction(gate, embedder.each(crops))
            shifts += changed - plain
    return np.asarray(np.linalg.qr(shifts.T)[0], np.float32)


def with_voids(gate: Gate, voids: Sequence[Void]) -> Gate:
    directions = np.array([void.direction for void in voids], np.float32)
    causes = tuple(void.cause for void in voids)
    return replace(gate, voids=directions.reshape(len(voids), len(gate.matrix)), causes=causes)


def blank_gate(mean: Floats, matrix: Floats) -> Gate:
    """A gate with this whitening, the usual limits and no voids yet."""
    nowhere = np.empty((0, len(matrix)), np.float32)
    return Gate(mean, matrix, nowhere, (), 1, 0, ENROL_LIMIT, ENROL_LIMIT + VERIFY_MARGIN)


def improvised_gate(embedder: Embedder, scheme: Scheme) -> Gate:
    """For a bundle that has no gate, from generated pictures. It takes seconds, so it is cached."""

    def improvise() -> bytes:
        draw = (
            _sketch if embedder.modality.crops_are_pictures else partial(eyes.generate, capture=0)
        )
        pictures = [draw(number) for number in range(_GENERATED)]
        gate = blank_gate(scheme.mean, scheme.matrix)
        return with_voids(gate, list(find(embedder, gate, pictures, _GENERATED_EACH))).encode()

    try:
        return Gate.parse(cached(f"gate-{_RECIPE}-{scheme.id.hex()}", "", improvise).read_bytes())
    except ModelError:  # a login must not depend on a cache that its bundle has no other need of
        return Gate.parse(improvise())


def _spoilt(
    modality: Modality, pictures: Sequence[Pixels], way: Spoiler, random: np.random.Generator
) -> Iterator[Crop]:
    for picture in pictures:
        pixels = spoil(picture, way, random)
        with suppress(BadCapture):
            yield Crop(pixels) if modality.crops_are_pictures else modality.crop(pixels)


def _sketch(number: int) -> Pixels:
    """A face's crop, drawn from ellipses. Once it is spoilt, it does nearly as well as a photo."""
    random = np.random.default_rng(number)
    skin = np.array([1, 0.8, 0.68]) * random.uniform(130, 230)
    picture = np.full((112, 112, 3), random.uniform(30, 200, 3), np.float32)
    parts = [((56, 45), (48, 52), random.uniform(0.1, 0.6)), ((56, 62), (42, 56), 1.0)]
    parts += [((56, 74), (9, 4), 0.7), ((56, 92), (15, 4), 0.6)]
    for x in (38, 74):
        parts += [((x, 52), (8, 4), 0.3), ((x, 42), (11, 2), 0.45)]
    for centre, radii, shade in parts:
        axes = np.rint(np.multiply(radii, random.uniform(0.8, 1.2, 2))).astype(int).tolist()
        cv2.ellipse(picture, centre, axes, 0, 0, 360, (skin * shade).tolist(), cv2.FILLED)
    light = cv2.GaussianBlur(random.standard_normal((112, 112)), (0, 0), 6)[..., None]
    shaded = cv2.GaussianBlur(picture, (0, 0), 1.5) * (1 + 0.12 * light / light.std())
    return np.asarray(shaded.clip(0, 255), np.uint8)
