"""The paper's Setup, on synthetic embeddings."""

import itertools
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

import stand_in
from glancekey.errors import BadInput
from glancekey.pipeline import modality
from glancekey.pipeline.reading import Embedder
from glancekey_export.calibrate import fitting, zeta
from glancekey_export.calibrate.fiveeyes import Recipe, Setup
from glancekey_export.calibrate.sample import SFACE, Sample
from glancekey_export.calibrate.shapes import Target
from glancekey_export.estimate.enttest import SubsetTest


def people(count, features, seed=0):
    """Later features are noisier."""
    random, noise = np.random.default_rng(seed), np.linspace(0.1, 0.8, features)
    centres = random.standard_normal((count, 1, features))
    return list((centres + noise * random.standard_normal((count, 3, features))).astype(np.float32))


def test_sampling_is_the_papers_draw_until_distinct():
    weights = np.array([4, 3, 1, 1, 0.5, 2])
    drawn = zeta.sample(np.log(weights), 200_000, 3, np.random.default_rng(0))
    seen = Counter(map(tuple, drawn.tolist()))
    chances = {s: weights[list(s)].prod() for s in itertools.combinations(range(6), 3)}
    assert seen.keys() == chances.keys()
    for subset, chance in chances.items():
        assert seen[subset] / len(drawn) == pytest.approx(chance / sum(chances.values()), abs=0.003)


def test_sampling_ends_when_redrawing_would_not():
    drawn = zeta.sample(-40.0 * np.arange(200), 50, 95, np.random.default_rng(0))
    assert (drawn == np.arange(95)).all()


def test_flip_rates_are_over_each_persons_pairs():
    first = np.array([[0, 0], [1, 0], [1, 0]], bool)
    second = np.array([[0, 0], [0, 1]], bool)
    assert zeta.flip_rates([first, second, first[:1]]) == pytest.approx([1 / 3, 1 / 2])


def test_the_entropy_weighting_shuns_lopsided_bits():
    statistics = zeta.Statistics(np.array([0.1, 0.1, 0.0]), np.array([0.5, 0.11, 0.0]))
    assert np.exp(statistics.log_steadiness("plain")) == pytest.approx([0.9, 0.9])
    assert np.exp(statistics.log_steadiness("entropy")) == pytest.approx([0.9, 0.81], abs=1e-3)


def test_the_papers_zeta_is_the_largest_that_meets_its_bound():
    same = np.linspace(0.05, 0.45, 4096)
    statistics = zeta.Statistics(same, np.full(4096, 0.5))

    def ratio(value):
        return 0.95**value / ((1 - same) ** (value + 1)).sum()

    found = zeta.paper_estimate(statistics, 6)
    assert ratio(found) <= 1 / (18 * 36) < ratio(found + 0.1)
    assert zeta.estimate(statistics, 6) == found
    assert zeta.paper_estimate(statistics, 80) is None
    assert ratio(zeta.estimate(statistics, 80)) <= 1 / 80


@pytest.fixture(scope="module")
def own():
    sample = people(200, 640)
    for person in sample:
        person[:, :5] = 1
    return Setup(replace(stand_in.scheme(), mean=np.zeros(640, np.float32)), sample, 3)


def test_constant_bits_are_left_out_and_steady_ones_favoured(own):
    uniform, favoured = (own.subsets(Recipe(500, 40, value)) for value in (0, 20))
    assert own.figures(Recipe())["signs"] == "own"
    assert own.figures(Recipe())["constant_bits"] == uniform.min() == favoured.min() == 5
    assert own.statistics.same[favoured].mean() < 0.6 * own.statistics.same[uniform].mean()


def test_the_weakest_subsets_are_dropped(own):
    test = SubsetTest(own.readings(people(200, 640)) < 0)
    every, kept = own.subsets(Recipe(400, 40, drop=0)), own.subsets(Recipe(300, 40, drop=0.25))
    assert np.sort(test(kept)) == pytest.approx(np.sort(test(every))[100:])


def test_few_outputs_become_hyperplanes_with_fewer_bits_than_nominal():
    sample = Sample(Embedder(modality.load("face"), None), SFACE, None, people(400, 128))
    schemes, figures, _ = fitting.fit(
        sample, {"default": Target(40)}, 256, {"signs": Recipe(300, 64)}
    )
    assert (schemes[1].dimensions, schemes[1].size, schemes[1].budget) == (1024, 64, 0)
    assert figures["signs"]["signs"] == "hyperplanes"
    assert 24 <= figures["signs"]["bits"] < 55


def test_fewer_people_than_features_do_not_spoil_a_white_embedding():
    sample = Sample(Embedder(modality.load("face"), None), SFACE, None, people(100, 128))
    figures = fitting.fit(sample, {"default": Target(48)}, 256)[1]["default"]
    assert figures["degrees_of_freedom"] > 0.85 * figures["dimensions"] > 60


def test_outputs_that_are_never_negative_are_refused_as_signs():
    setup = Setup(stand_in.scheme(), [np.abs(person) for person in people(20, 256)], 3, "own")
    with pytest.raises(BadInput, match="--signs hyperplanes"):
        setup.subsets(Recipe(10))


@pytest.mark.parametrize(
    "wrong",
    [
        {"subsets": 0},
        {"size": 8},
        {"size": 225},
        {"zeta": -1},
        {"zeta": float("nan")},
        {"drop": 1},
        {"weighting": "other"},
    ],
)
def test_impossible_recipes_are_refused(wrong):
    with pytest.raises(BadInput):
        Recipe(**wrong)
