"""Batches as a pure function of the seed and the step, so a resumed run sees the same ones."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.data import Dataset

from glancekey.basics.arrays import Floats, Pixels
from glancekey.errors import BadInput
from glancekey.formats.manifest import ExtractorSpec
from glancekey.pipeline.extractor import inputs
from glancekey_export.data.crops import Samples
from glancekey_export.train.cluster import Cluster

VIEWS = 4  # images of each identity in a batch of triplets
Indices = NDArray[np.int64]


@dataclass(eq=False)
class Batches(Dataset[tuple[torch.Tensor, torch.Tensor]]):
    """Item `step` is this process's share of that step's batch. The repr names the settings."""

    samples: Samples
    spec: ExtractorSpec
    augment: Callable[[Pixels, np.random.Generator], Pixels]
    size: int  # the most images that one process takes in a step
    epochs: int
    seed: int
    cluster: Cluster = field(repr=False)
    grouped: bool = False  # several images of each of a few identities, to mine triplets from
    targets: Floats | None = field(default=None, repr=False)  # instead of the labels

    def __post_init__(self) -> None:
        processes = self.cluster.size
        if self.grouped:
            self._groups = [group for group in self.samples.groups() if len(group) > 1]
            self._share = min(self.size // VIEWS, len(self._groups) // processes)
        else:
            self._share = min(self.size, len(self.samples) // processes)
        if self._share < 2:
            wanted = "identities with two or more images" if self.grouped else "images"
            raise BadInput(f"training needs at least two {wanted} for each process")
        images = processes * self._share * (VIEWS if self.grouped else 1)
        self.steps_per_epoch = max(1, len(self.samples) // images)
        self._shuffled: tuple[int, Indices] | None = None

    def __len__(self) -> int:
        return self.epochs * self.steps_per_epoch

    def _draw(self, step: int, population: int) -> Indices:
        """Deal from one shuffle after another, so that processes never get the same item."""
        lap, turn = divmod(step, population // (self._share * self.cluster.size))
        if self._shuffled is None or self._shuffled[0] != lap:
            self._shuffled = lap, np.random.default_rng([self.seed, 0, lap]).permutation(population)
        start = (turn * self.cluster.size + self.cluster.rank) * self._share
        return self._shuffled[1][start : start + self._share]

    def __getitem__(self, step: int) -> tuple[torch.Tensor, torch.Tensor]:
        random = np.random.default_rng([self.seed, 1, step, self.cluster.rank])
        if self.grouped:
            groups = (self._groups[index] for index in self._draw(step, len(self._groups)))
            chosen = np.concatenate([np.resize(random.permutation(g), VIEWS) for g in groups])
        else:
            chosen = self._draw(step, len(self.samples))
        crops = [self.augment(self.samples.crop(index), random) for index in chosen]
        targets = self.samples.labels if self.targets is None else self.targets
        return torch.from_numpy(inputs(self.spec, crops)), torch.from_numpy(targets[chosen])
