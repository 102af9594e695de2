"""Crops to a reading: the whitened mean of their embeddings, as a unit vector."""

from collections.abc import Callable, Sequence
from weakref import WeakKeyDictionary

import numpy as np

from glancekey.basics.arrays import Floats, Pixels
from glancekey.errors import BadCapture
from glancekey.formats.scheme import Scheme
from glancekey.pipeline.modality import Crop, Modality


class Embedder:
    """Embeds each view once, however many readings it is part of."""

    def __init__(self, modality: Modality, extractor: Callable[[Sequence[Pixels]], Floats]) -> None:
        self.modality = modality
        self._extractor = extractor
        self._known: WeakKeyDictionary[Crop, Floats] = WeakKeyDictionary()

    def __call__(
        self, crops: Sequence[Crop], degrees: float = 0, *, quick: bool = False
    ) -> tuple[Floats, Floats]:
        """The raw embeddings of the crops' views, and weights for them that add up to one."""
        views = self.modality.views(crops, degrees, quick=quick)
        if new := [view for view in views if view not in self._known]:
            self._known.update(zip(new, self._extractor([v.pixels for v in new]), strict=True))
        weights = np.array([view.weight for view in views], np.float32)
        return np.stack([self._known[view] for view in views]), weights / weights.sum()

    def each(self, crops: Sequence[Crop]) -> Floats:
        """Images x features: the mean of each image's own views."""
        return np.stack([weights @ views for views, weights in (self([crop]) for crop in crops)])


def whiten(scheme: Scheme, embeddings: Floats, weights: Floats) -> Floats:
    """Raw embeddings are averaged as they are: a longer one is a clearer image."""
    views = project(scheme, embeddings)
    return combine(scheme, views, weights / _repeats(views))


def project(scheme: Scheme, embeddings: Floats) -> Floats:
    # einsum stays on this thread; BLAS would wake others, which then spin against the search.
    return np.asarray(np.einsum("df,nf->nd", scheme.matrix, embeddings - scheme.mean))


def combine(scheme: Scheme, views: Floats, weights: Floats) -> Floats:
    vector = weights @ views
    if scheme.subsets is not None:
        votes = np.sign(views).sum(axis=0)
        vector = np.where(votes == 0, vector, np.copysign(vector, votes))
    length = np.linalg.norm(vector)
    if not 0 < length < np.inf:
        raise BadCapture("blank", "the extractor finds nothing in the image")
    return np.asarray(vector / length, np.float32)


def _repeats(views: Floats) -> Floats:
    """About how often each view occurs, so that a burst of like frames cannot outvote the rest."""
    units = views / (np.linalg.norm(views, axis=1, keepdims=True) + np.float32(1e-20))
    return np.asarray(np.maximum((np.maximum(units @ units.T, 0) ** 6).sum(axis=1), 1), np.float32)


class Reader:
    def __init__(self, embedder: Embedder, scheme: Scheme) -> None:
        self.embedder = embedder
        self.modality = embedder.modality
        self.scheme = scheme

    def read(self, crops: Sequence[Crop], degrees: float = 0, *, quick: bool = False) -> Floats:
        return whiten(self.scheme, *self.embedder(crops, degrees, quick=quick))
