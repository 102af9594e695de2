"""Fitting the map from raw embeddings to uncorrelated values, the steadiest first."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from glancekey.basics.arrays import Floats

Matrix = NDArray[np.float64]

_MOST_COMPONENTS = 512
_EVEN_NOISE = 4  # imagined images for each feature, whose noise is alike in every direction
_SPOILT_SHARE, _SPOILT_NOISE = 0.2, 0.5  # what spoilt copies count for: as people, and as noise


class Whitening(NamedTuple):
    mean: Floats
    matrix: Floats  # its first n rows are the best whitening to n dimensions

    def apply(self, embeddings: Floats, dimensions: int) -> Floats:
        vectors = (embeddings - self.mean) @ self.matrix[:dimensions].T
        return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True), np.float32)


def fit(people: Sequence[Floats], spoilt: Sequence[Floats] = ()) -> Whitening:
    """`people` holds an images x features array for each. Every person counts equally.

    `spoilt` holds arrays of their images as other cameras would show them. A camera moves everyone
    the same way, which costs bits, so the directions in which those spread come last.
    """
    images = np.concatenate(people).astype(np.float64)
    counts = np.array([len(person) for person in people])
    weights = np.repeat(1 / counts, counts) / len(people)
    mean = weights @ images
    centred = images - mean
    spread, noise = (centred * weights[:, None]).T @ centred, _noise(people)
    if sum(map(len, spoilt)):
        copies = np.concatenate(spoilt) - mean
        cameras = copies.T @ copies * (np.trace(spread) / max(np.square(copies).sum(), 1e-30))
        trust = len(copies) / (len(copies) + 2 * len(mean))  # a few copies show only themselves
        spread += trust * _SPOILT_SHARE * (cameras - spread)
        noise += trust * _SPOILT_NOISE * cameras
    white = _white(spread, min(_MOST_COMPONENTS, len(images) // 2))
    _, steadiest = np.linalg.eigh(white @ noise @ white.T)
    return Whitening(mean.astype(np.float32), (steadiest.T @ white).astype(np.float32))


def _noise(people: Sequence[Floats]) -> Matrix:
    """The covariance of one person's images. With few of them for each feature, some directions
    would look steady by chance, so an even noise is added."""
    offsets = np.concatenate([person - person.mean(axis=0) for person in people]).astype(np.float64)
    repeats = max(len(offsets) - len(people), 1)
    seen = offsets.T @ offsets / repeats
    return np.asarray(seen + np.eye(len(seen)) * _EVEN_NOISE * np.trace(seen) / repeats)


def _white(spread: Matrix, most: int) -> Matrix:
    """Directions that few images support would be whitened into noise, and are left out."""
    variances, axes = np.linalg.eigh(spread)
    keep = min(most, int((variances > variances[-1] * 1e-6).sum()))
    return np.asarray((axes[:, ::-1][:, :keep] / np.sqrt(variances[::-1][:keep])).T)
