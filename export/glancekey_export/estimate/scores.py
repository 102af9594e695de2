"""Genuine and impostor scores between single images, as the papers compare extractors."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from glancekey.basics.arrays import Floats
from glancekey_export.estimate.enttest import ent_test, fe_qual

Labels = NDArray[np.int64]
FALSE_MATCH_RATE = 1e-4


def unit(vectors: Floats) -> Floats:
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.asarray(vectors / np.maximum(lengths, 1e-12), np.float32)


def same_identity(labels: Labels) -> NDArray[np.bool_]:
    return np.asarray(labels[:, None] == labels)


@dataclass(frozen=True)
class Separation:
    d_prime: float
    threshold: float  # one impostor pair in 10,000 scores above it
    accepted: float  # the share of genuine pairs that do
    genuine_pairs: int
    impostor_pairs: int


def separation(vectors: Floats, labels: Labels) -> Separation:
    """How far apart the cosines of genuine and impostor pairs of unit vectors lie."""
    cosines, same = vectors @ vectors.T, same_identity(labels)
    genuine, impostor = cosines[np.triu(same, 1)], cosines[np.triu(~same, 1)]
    spread = max(float(np.sqrt((genuine.var() + impostor.var()) / 2)), 1e-6)
    threshold = float(np.quantile(impostor, 1 - FALSE_MATCH_RATE, method="higher"))
    return Separation(
        d_prime=float(genuine.mean() - impostor.mean()) / spread,
        threshold=threshold,
        accepted=float(np.mean(genuine > threshold)),
        genuine_pairs=len(genuine),
        impostor_pairs=len(impostor),
    )


class SignQuality(NamedTuple):
    """A row of the FiveEyes paper's Table 1."""

    like_mean: float
    unlike_mean: float
    entropy: float
    fe_qual: float


def sign_quality(features: Floats, labels: Labels) -> SignQuality:
    """What the signs of raw features are worth to a fuzzy extractor."""
    signs = np.where(features > 0, np.float32(1), np.float32(-1))
    length = features.shape[1]
    like = (1 - float((signs @ signs.T)[np.triu(same_identity(labels), 1)].mean()) / length) / 2
    entropy = ent_test(features[np.unique(labels, return_index=True)[1]] > 0)
    return SignQuality(like, entropy.unlike_mean, entropy.bits, fe_qual(entropy.bits, length, like))
