import numpy as np
import pytest

from glancekey import Bundle
from glancekey.pipeline.reading import whiten


@pytest.mark.parametrize("seed", range(5))
def test_repeating_or_reordering_frames_leaves_the_reading_where_it_was(seed):
    scheme, random = Bundle.load("iris").schemes[0], np.random.default_rng(seed)
    person, *noise = random.standard_normal((4, len(scheme.mean)), np.float32)
    frames = person + np.stack(noise)

    def read(order):
        return whiten(scheme, frames[order], np.full(len(order), 1 / len(order), np.float32))

    assert read([2, 0, 1]) == pytest.approx(read([0, 1, 2]), abs=1e-6)
    assert read([0, 0, 0, 0, 0, 0, 1, 2]) @ read([0, 1, 2]) > 0.995
    assert read([0]) @ read([0, 1, 2]) < 0.9
