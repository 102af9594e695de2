import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from glancekey import BadInput
from glancekey_export.estimate.enttest import ent_test, fe_qual
from glancekey_export.estimate.scores import separation, sign_quality, unit


def test_ent_test_matches_a_value_worked_out_by_hand():
    # Distances 1/4, 3/4 and 1/2: mean 1/2, variance 1/24, so 0.25 * 24 degrees of freedom.
    bits = np.array([[0, 0, 0, 0], [1, 0, 0, 0], [1, 1, 1, 0]], bool)
    assert ent_test(bits) == pytest.approx((0.5, 6, 6))


@settings(deadline=None, max_examples=15, derandomize=True)
@given(st.integers(20, 200), st.integers(1, 5))
def test_copies_of_a_bit_add_no_entropy(free, copies):
    bits = np.random.default_rng(free).random((200, free)) < 0.5
    assert ent_test(np.tile(bits, copies)).bits == pytest.approx(free, rel=0.06)


def test_constant_readings_have_no_entropy():
    assert ent_test(np.ones((5, 64), bool)).bits == 0


def test_ent_test_needs_three_identities():
    with pytest.raises(BadInput, match="three"):
        ent_test(np.ones((2, 64), bool))


@pytest.mark.parametrize(("like", "entropy", "printed"), [(0.19, 56, -662), (0.24, 132, -682)])
def test_fe_qual_gives_the_papers_figures(like, entropy, printed):
    assert fe_qual(entropy, 1024, like) == pytest.approx(printed, abs=0.5)


def test_scores_of_noisy_readings_follow_theory():
    random, labels = np.random.default_rng(0), np.repeat(np.arange(300), 3)
    features = random.normal(size=(300, 256))[labels] + random.normal(size=(900, 256))
    quality = sign_quality(features, labels)
    assert quality.like_mean == pytest.approx(1 / 3, abs=0.01)  # arccos(1/2) / pi
    assert quality.entropy == pytest.approx(256, rel=0.05)
    scores = separation(unit(features), labels)
    assert (scores.genuine_pairs, scores.impostor_pairs) == (900, 900 * 897 // 2)
    assert scores.threshold == pytest.approx(3.72 / 16, abs=0.015)
    assert scores.d_prime == pytest.approx(0.5 * 16 / np.sqrt((1 + 0.75**2) / 2), rel=0.05)
    assert scores.accepted == 1
