"""Counting, entropy and intervals, each against a slow and obvious computation."""

import itertools
import math
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from glancekey.errors import BadInput
from glancekey.formats.scheme import Scheme
from glancekey.pipeline import kernels, search
from glancekey.pipeline.kernels import Layout
from glancekey.pipeline.modality import Crop
from glancekey.pipeline.reading import whiten
from glancekey.pipeline.symbols import Instance
from glancekey_export import curves
from glancekey_export.calibrate import shapes
from glancekey_export.data import dataset
from glancekey_export.estimate import codebook, counting, enttest, search_cost, strength
from glancekey_export.estimate.search_cost import Pair


def scheme(dimensions=64, alphabet=64, lockers=2000):
    identity = np.zeros(dimensions, np.float32), np.eye(dimensions, dtype=np.float32)
    base = Scheme("m", "e", "p", "default", *identity, identity[1], 0, 0, lockers, 1 << 20, 3, 0)
    return shapes.reshaped(base, 8, alphabet)


def unit(vectors):
    return (vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)).astype(np.float32)


def readings(cosine, random, dimensions=64):
    first, other = unit(random.standard_normal((2, dimensions)))
    return first, unit(cosine * first + math.sqrt(1 - cosine**2) * other)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 1 << 32), st.integers(1, 4), st.integers(0, 260))
def test_counting_matches_listing_every_candidate(seed, size, ceiling):
    random = np.random.default_rng(seed)
    costs = random.integers(0, 90, (10, 6)).astype(np.uint16)
    subsets = np.array([random.choice(10, size, replace=False) for _ in range(7)], np.uint16)
    listed = sum(
        sum(candidate) <= ceiling
        for subset in subsets
        for candidate in itertools.product(*costs[subset].tolist())
    )
    (counted,) = counting.candidates_up_to(Layout(subsets, 10, 6), costs, [ceiling])
    assert 2**counted == pytest.approx(listed, rel=1e-3)


def test_counting_matches_the_hashes_of_real_searches():
    instance, random, gaps = Instance(scheme(), 0), np.random.default_rng(1), []
    for _ in range(12):
        enrolled, reading = readings(0.8, random)
        key = bytes(32)
        lockers = kernels.lock(instance.layout, instance.symbols(enrolled), key, key, b"s" * 16)
        attempt = kernels.Searcher(lockers, key, threads=1)
        assert search.guided([attempt], [(0, instance.probe(reading))], 1 << 24) == b"s" * 16
        gaps.append(math.log2(attempt.hashes) - counting.hashes_needed(instance, enrolled, reading))
    assert abs(np.median(gaps)) < 1


def test_many_pairs_at_once_match_one_at_a_time():
    instance, random = Instance(scheme(), 0), np.random.default_rng(2)
    both = [readings(cosine, random) for cosine in np.linspace(0, 0.8, 30)]
    each = [counting.hashes_needed(instance, *pair) for pair in both]
    together = search_cost.search_work(instance, [Pair(a, b[None]) for a, b in both], [0])
    assert np.abs(together - each).mean() < 0.4


def test_useless_starts_multiply_the_work():
    instance, random = Instance(scheme(), 0), np.random.default_rng(3)
    enrolled, reading = readings(0.7, random)
    starts = np.vstack([unit(random.standard_normal((7, 64))), reading])
    alone = search_cost.search_work(instance, [Pair(enrolled, reading[None])], [0])
    among = search_cost.search_work(instance, [Pair(enrolled, starts)], [0] * 8)
    assert among - alone == pytest.approx(3, abs=0.5)


def test_the_predicted_scan_is_the_real_one():
    random = np.random.default_rng(4)
    instance, key = Instance(sign_scheme(30), 0), bytes(32)
    both, real = [readings(cosine, random) for cosine in np.linspace(0.6, 0.99, 37)], []
    for enrolled, reading in both:
        lockers = kernels.lock(instance.layout, instance.symbols(enrolled), key, key, b"s" * 16)
        attempt = kernels.Searcher(lockers, key, threads=1)
        real.append(attempt.scan(instance.layout, instance.symbols(reading)) is not None)
    assert 5 < sum(real) < 32
    assert search_cost.scan_opens(instance, [Pair(a, b[None]) for a, b in both]).tolist() == real


def test_bits_at_a_rate_lie_between_the_points():
    curve = [(30, None), (40, 1.0), (50, 0.9), (60, 0.5)]
    assert curves.bits_at(curve, 0.95) == pytest.approx(45)
    assert curves.bits_at(curve, 0.2) == 60
    assert curves.bits_at(curve[2:], 0.95) is None


def correlated_bits(people, random, count=256):
    return random.standard_normal((people, 40)) @ random.standard_normal((40, count)) > 1


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 1 << 32), st.integers(5, 80), st.integers(2, 100))
def test_every_subsets_entropy_matches_the_direct_test(seed, people, size):
    random = np.random.default_rng(seed)
    bits = correlated_bits(people, random)
    subsets = np.array([random.choice(256, size, replace=False) for _ in range(5)], np.uint16)
    direct = [enttest.ent_test(bits[:, subset]).bits for subset in subsets]
    assert enttest.SubsetTest(bits)(subsets) == pytest.approx(direct, rel=1e-4, abs=1e-6)


def test_copied_and_constant_bits_add_no_entropy():
    bits = np.random.default_rng(5).random((600, 20)) < 0.5
    test = enttest.SubsetTest(np.hstack([bits, bits, np.zeros_like(bits)]))
    assert test(np.arange(40, dtype=np.uint16)[None]) == pytest.approx(20, rel=0.02)
    assert test(np.arange(40, 60, dtype=np.uint16)[None]) == 0
    with pytest.raises(BadInput):
        enttest.SubsetTest(bits[:2])


def crowd(count, mean_cosine=0.0, seed=6, dimensions=64):
    """Readings of strangers who are all alike to the same degree."""
    shared, *own = unit(np.random.default_rng(seed).standard_normal((count + 1, dimensions)))
    return unit(math.sqrt(mean_cosine) * shared + math.sqrt(1 - mean_cosine) * np.array(own))


def sign_scheme(size=40, lockers=500):
    random = np.random.default_rng(4)
    subsets = np.array([random.choice(64, size, replace=False) for _ in range(lockers)], np.uint16)
    signs = {"codebook": np.ones((1, 1), np.float32), "bases": 0, "variants": 0}
    return replace(scheme(), **signs, lockers=lockers, subsets=subsets)


def test_degrees_of_freedom_are_those_of_the_pairs_when_strangers_are_unalike():
    vectors = unit(np.random.default_rng(6).standard_normal((90, 64)) * np.linspace(0.2, 1, 64))
    cosines = (vectors @ vectors.T)[np.triu_indices(90, 1)]
    assert strength.mean_cosine(vectors) == pytest.approx(cosines.mean(), abs=1e-6)
    assert strength.degrees_of_freedom(vectors) == pytest.approx(1 / cosines.var(), rel=0.02)


def test_degrees_of_freedom_match_a_sum_over_every_four_people():
    vectors = crowd(7, 0.3).astype(np.float64)
    fours = itertools.permutations(vectors, 4)
    spread = np.mean([((a - b) @ (c - d)) ** 2 / 4 for a, b, c, d in fours])
    mean = np.mean([a @ b for a, b in itertools.combinations(vectors, 2)])
    assert strength.degrees_of_freedom(vectors) == pytest.approx((1 - mean) ** 4 / spread)


@pytest.mark.parametrize("make", [scheme, sign_scheme])
def test_bits_fall_as_strangers_grow_alike_and_stay_under_the_attack_work(make):
    made, figures = make(), []
    for mean_cosine in (0, 0.1, 0.3, 0.5, 0.7):
        people = crowd(120, mean_cosine)
        figures.append(strength.strength(made, people).bits)
        pairs = [Pair(one, unit(people[40:].mean(axis=0))[None]) for one in people[:40]]
        work = search_cost.search_work(Instance(replace(made, sharpness=1), 0), pairs, [0])
        assert figures[-1] < np.median(work) + 1
    assert figures == sorted(figures, reverse=True)
    assert figures[-1] < 0.15 * figures[0]


@pytest.mark.parametrize("make", [scheme, sign_scheme])
@pytest.mark.parametrize("mean_cosine", [0.999, 1])
def test_people_who_all_read_the_same_have_no_bits(make, mean_cosine):
    assert strength.strength(make(), crowd(40, mean_cosine)).interval[1] < 0.01


@pytest.mark.parametrize("make", [scheme, sign_scheme])
def test_too_few_people_give_no_figure(make):
    assert strength.strength(make(), crowd(strength.FEWEST_PEOPLE - 1)) is None
    assert strength.strength(make(), crowd(strength.FEWEST_PEOPLE)).bits > 0


def test_the_cap_does_not_narrow_an_interval_to_nothing():
    made = scheme()
    found = [strength.strength(made, crowd(20, seed=seed)) for seed in range(40)]
    nominal = strength.nominal_bits(made)
    assert any(bits == nominal for bits, _ in found)
    assert all(low < 0.95 * bits and bits <= high <= nominal for bits, (low, high) in found)


def test_the_interval_of_the_bits_covers_the_truth():
    made, random = scheme(), np.random.default_rng(7)

    def people(count):
        return unit(random.standard_normal((count, 64)) * np.linspace(0.2, 1, 64))

    truth = strength.strength(made, people(8000)).bits
    intervals = np.array([strength.strength(made, people(120)).interval for _ in range(60)])
    assert truth < 0.85 * strength.nominal_bits(made)
    assert ((intervals[:, 0] <= truth) & (truth <= intervals[:, 1])).mean() >= 0.9
    assert np.diff(intervals).mean() < 0.2 * truth


@pytest.mark.parametrize(("hits", "trials"), [(1, 10), (7, 20), (286, 298)])
def test_exact_intervals_leave_the_stated_tails(hits, trials):
    def at_most(count, p):
        return sum(math.comb(trials, k) * p**k * (1 - p) ** (trials - k) for k in range(count + 1))

    low, high = strength.interval(hits, trials)
    assert at_most(hits, high) == pytest.approx(0.025)
    assert at_most(hits - 1, low) == pytest.approx(0.975)


def test_bounds_at_the_extremes():
    assert strength.upper_bound(0, 2000) == pytest.approx(1 - 0.05 ** (1 / 2000))
    assert strength.interval(0, 0) == (0, 1)


def test_failures_of_one_person_widen_the_interval():
    low, high = strength.interval_by_person([0] + [20] * 9, [20] * 10)
    assert low < strength.interval(180, 200)[0] - 0.1
    assert high == 1
    assert strength.interval_by_person([3] * 9, [3] * 9) == strength.interval(27, 27)


@pytest.mark.parametrize(("width", "alphabet"), [(8, 2), (8, 64), (16, 90)])
def test_a_codebooks_bits_are_nearly_nominal_and_not_overstated(width, alphabet):
    rows = codebook.design(width, alphabet)
    blocks = np.random.default_rng(8).standard_normal((400_000, width), np.float32)
    fullest = np.bincount(np.abs(blocks @ rows.T).argmax(axis=1)).max() / len(blocks) / 2
    assert np.linalg.norm(rows, axis=1) == pytest.approx(1, abs=1e-5)
    assert math.log2(alphabet) - 0.2 < codebook.symbol_bits(rows) <= -math.log2(fullest) + 0.03


def test_an_uneven_codebook_is_rated_by_its_fullest_cell():
    crowded = unit(np.eye(8)[[0] * 7 + [1]] + 0.01 * np.eye(8))
    assert codebook.symbol_bits(crowded) == pytest.approx(2, abs=0.1)


def test_real_faces_that_blur_together_are_not_rated_above_the_counted_attack(shared, face):
    """The attacker starts from the others' mean reading. `pytest -s` shows the figures."""
    made, random = face.schemes[0], np.random.default_rng(0)
    people = list(dataset.people(shared / "data/face-lfw/calibration").values())[::20][:60]
    crops = [crop.pixels for paths in people if (crop := dataset.crop(face.modality, paths[0]))]
    embed, figures = face.reader(made).embedder, []

    def blurred(pixels, sigma):
        noisy = cv2.GaussianBlur(pixels, (0, 0), sigma) + random.normal(0, 4, pixels.shape)
        return Crop(noisy.clip(0, 255).astype(np.uint8))

    for sigma in (0.1, 4, 8):
        read = np.stack([whiten(made, *embed([blurred(pixels, sigma)])) for pixels in crops])
        pairs = [Pair(one, unit(read.sum(axis=0) - one)[None]) for one in read]
        searches = (Instance(replace(made, sharpness=k), 0) for k in (0.5, 1.5))
        work = min((search_cost.search_work(each, pairs, [0]) for each in searches), key=np.mean)
        counted = np.quantile(np.minimum(work, strength.nominal_bits(made)), [0.5, 0.1, 0])
        figures.append(strength.strength(made, read).bits)
        print(f"blur {sigma}: mean cosine {strength.mean_cosine(read):.2f}, {figures[-1]:.0f} bits")
        print("  log2 of hashes (median, weakest tenth, lowest):", counted.round())
        assert counted[1] / 4 < figures[-1] < counted[1] + 2
    assert figures[0] > 70 and figures[-1] < 15
