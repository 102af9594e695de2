"""Crops to a reading: the whitened mean of their embeddings, as a unit vector."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from glancekey.basics.arrays import Floats, Pixels
from glancekey.errors import BadCapture
from glancekey.formats.gate import Gate
from glancekey.formats.scheme import Scheme
from glancekey.pipeline.modality import Crop, Modality
from glancekey.pipeline.quality import Use, require_clear

Views = tuple[Floats, Floats]  # raw embeddings, and weights for them that add up to one
_PLAIN = 2  # views of each crop that come first, and are not distorted


class Embedder:
    """Embeds each view once, however many readings it is part of. Only with `distorted` does it
    take more than two views of a crop."""

    def __init__(
        self,
        modality: Modality,
        extractor: Callable[[Sequence[Pixels]], Floats],
        *,
        distorted: bool = False,
    ) -> None:
        self._distorted = distorted
        self.modality = modality
        self._extractor = extractor
        self._known: WeakKeyDictionary[Crop, Floats] = WeakKeyDictionary()

    def __call__(self, crops: Sequence[Crop], degrees: float = 0, *, quick: bool = False) -> Views:
        views = self.modality.views(crops, degrees, quick=quick)
        views = views if self._distorted else views[: _PLAIN * len(crops)]
        if new := [view for view in views if view not in self._known]:
            self._known.update(zip(new, self._extractor([v.pixels for v in new]), strict=True))
        weights = np.array([view.weight for view in views], np.float32)
        return np.stack([self._known[view] for view in views]), weights / weights.sum()

    def each(self, crops: Sequence[Crop]) -> Floats:
        """Images x features: the mean of each image's own views."""
        return np.stack([weights @ views for views, weights in (self([crop]) for crop in crops)])


def undistorted(views: Views, crops: int) -> Views:
    """Those of so many crops' views that the gate judges."""
    embeddings, weights = (part[: _PLAIN * crops] for part in views)
    return embeddings, weights / weights.sum()


def whiten(scheme: Scheme, embeddings: Floats, weights: Floats) -> Floats:
    """A longer embedding is of a clearer image, and counts for more."""
    views, weights = _balanced(scheme, embeddings, weights)
    weights = weights * (np.linalg.norm(embeddings, axis=1) + np.float32(1e-20))
    return combine(scheme, views, weights / weights.sum())


def _balanced(scheme: Scheme, embeddings: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The whitened views, and their weights with those that repeat lowered."""
    # einsum stays on this thread; BLAS would wake others, which then spin against the search.
    views = np.einsum("df,nf->nd", scheme.matrix, embeddings - scheme.mean)
    weights = weights / _repeats(views)
    return views, weights / weights.sum()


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


@dataclass(frozen=True, repr=False)
class Reader:
    embedder: Embedder
    scheme: Scheme
    gate: Gate

    @property
    def modality(self) -> Modality:
        return self.embedder.modality

    def read(
        self,
        crops: Sequence[Crop],
        degrees: float = 0,
        *,
        quick: bool = False,
        use: Use | None = None,
    ) -> Floats:
        """With `use`, BadCapture unless the reading is clear enough for that."""
        views = self.embedder(crops, degrees, quick=quick)
        if use:
            embeddings, weights = undistorted(views, len(crops))
            weights = _balanced(self.scheme, embeddings, weights)[1]
            require_clear(self.gate, embeddings, weights, use)
        return whiten(self.scheme, *views)

    def read_each_pose(self, crops: Sequence[Crop]) -> Floats:
        """Poses x dimensions."""
        return np.stack([self.read(crops, pose.degrees) for pose in self.modality.poses])
