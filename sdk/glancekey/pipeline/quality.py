"""Refusing a reading that says little about whose it is.

An extractor maps the pictures that it cannot read to a few regions, whoever is in them. A record
made there opens for strangers.
"""

from enum import Enum, auto

import numpy as np

from glancekey.basics.arrays import Floats
from glancekey.errors import BadCapture
from glancekey.formats.gate import Gate

_NEAREST = 3  # voids that are averaged, since a clear reading may lie near one by chance


class Use(Enum):
    ENROL = auto()
    VERIFY = auto()


def direction(gate: Gate, embedding: Floats) -> Floats:
    """A raw embedding, or each of several, as a unit vector in the gate's whitened space."""
    vector = np.einsum("df,...f->...d", gate.matrix, embedding - gate.mean)
    return np.asarray(vector / (np.linalg.norm(vector, axis=-1, keepdims=True) + 1e-20), np.float32)


def emptiness(gate: Gate, embeddings: Floats, weights: Floats) -> float:
    """How near the views' mean is to the voids, plus a share of how short they are."""
    nearest = np.sort(gate.voids @ direction(gate, weights @ embeddings))[-_NEAREST:]
    shortfall = 1 - weights @ np.linalg.norm(embeddings, axis=1) / gate.length
    return float(nearest.sum() / max(len(nearest), 1) + gate.length_weight * shortfall)


def require_clear(gate: Gate, embeddings: Floats, weights: Floats, use: Use) -> None:
    limit = gate.enrol_limit if use is Use.ENROL else gate.verify_limit
    if emptiness(gate, embeddings, weights) <= limit:
        return
    likeness = gate.voids @ direction(gate, weights @ embeddings)
    cause = f" (it looks {gate.causes[likeness.argmax()]})" if gate.causes else ""
    raise BadCapture(
        "unclear",
        f"the picture is too unclear to tell one person from another{cause}; "
        "give the camera a sharp, well-lit and uncovered view from nearby",
    )
