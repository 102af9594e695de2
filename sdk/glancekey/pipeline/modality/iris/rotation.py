"""Turning the eye slides its strip sideways."""

import numpy as np
from numpy.typing import NDArray

from glancekey.basics.arrays import Floats
from glancekey.pipeline.modality.iris.texture import CYCLES

# Two frames that are each 10 degrees from upright can be 20 apart.
_TURNS = np.radians(np.linspace(-21, 21, 211))
_PHASES = np.exp(1j * np.outer(CYCLES, _TURNS))


def _turns(spectra: NDArray[np.complex64]) -> NDArray[np.float64]:
    """What lines each frame up with the one that agrees best with the rest, as no stray does."""
    if len(spectra) == 1:
        return np.zeros(1)
    matches = (np.einsum("arc,brc->abc", spectra, spectra.conj()) @ _PHASES).real
    reference = (matches.max(2) * (1 - np.eye(len(spectra)))).sum(1).argmax()
    return np.asarray(_TURNS[matches[reference].argmax(1)])


def fuse(textures: Floats, weights: Floats, degrees: float) -> Floats:
    """The weighted mean of the frames, lined up at their mean rotation plus `degrees` clockwise."""
    spectra = np.fft.rfft(textures).astype(np.complex64, copy=False)
    shares, turns = weights / weights.sum(), _turns(spectra)
    turns += np.radians(degrees) - turns @ shares
    factors = (shares[:, None] * np.exp(-1j * np.outer(turns, CYCLES))).astype(np.complex64)
    return np.asarray(np.fft.irfft((spectra * factors[:, None]).sum(axis=0)), np.float32)
