"""The data of a run, split so that validation shares no identity with anything trained on."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from glancekey_export.data import trained_on
from glancekey_export.data.crops import Samples


@dataclass(frozen=True, eq=False)
class Split:
    training: Samples
    validation: Samples
    seen: NDArray[np.uint64]  # marks of every image behind the weights, earlier runs included


def split(samples: Samples, validation: Samples | None, earlier: Iterable[Path | None]) -> Split:
    """Hold some of `samples` out unless `validation` is given. `earlier` are runs built upon."""
    if validation is None:
        samples, validation = samples.hold_out()
    validation.require_apart(samples, "the training set")
    seen = [samples.marks]
    for source in earlier:
        seen.append(trained_on.read(source))
        validation.require_unseen(seen[-1], f"what {source} was trained on")
    return Split(samples, validation.for_scoring(), np.concatenate(seen))
