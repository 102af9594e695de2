"""Fitting the map from raw embeddings to uncorrelated values, the steadiest first."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from glancekey.basics.arrays import Floats

_MOST_COMPONENTS = 512


class Whitening(NamedTuple):
    mean: Floats
    matrix: Floats  # its first n rows are the best whitening to n dimensions

    def apply(self, embeddings: Floats, dimensions: int) -> Floats:
        vectors = (embeddings - self.mean) @ self.matrix[:dimensions].T
        return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True), np.float32)


def fit(people: Sequence[Floats]) -> Whitening:
    """`people` holds an images x features array for each. Every person counts equally."""
    images = np.concatenate(people).astype(np.float64)
    counts = np.array([len(person) for person in people])
    weights = np.repeat(1 / counts, counts) / len(people)
    mean = weights @ images
    centred = images - mean
    variances, axes = np.linalg.eigh((centred * weights[:, None]).T @ centred)
    # Directions that few images support would be whitened into noise.
    keep = min(_MOST_COMPONENTS, len(images) // 2, int((variances > variances[-1] * 1e-6).sum()))
    white = (axes[:, ::-1][:, :keep] / np.sqrt(variances[::-1][:keep])).T
    noise = (images - np.repeat([person.mean(axis=0) for person in people], counts, 0)) @ white.T
    _, steadiest = np.linalg.eigh(noise.T @ noise)
    return Whitening(mean.astype(np.float32), (steadiest.T @ white).astype(np.float32))
