"""The guided search against brute force, and its budget, order and cancellation."""

import threading
from itertools import pairwise

import numpy as np
import pytest

import reference
from glancekey import BadInput, Cancel, Cancelled
from glancekey.pipeline import kernels, search

KEY, SALT, SECRET = b"k" * 32, b"s" * 32, b"sixteen byte key"


def make_probe(seed, lockers, size, alphabet, sharpness=1.0, kernel=None):
    """No two lockers share a block, so a test can make exactly one candidate the right one."""
    random = np.random.default_rng(seed)
    subsets = random.permutation(lockers * size).reshape(lockers, size).astype(np.uint16)
    layout = kernels.Layout(subsets, lockers * size, alphabet)
    codebook = random.standard_normal((alphabet // 2, 8), np.float32)
    codebook /= np.linalg.norm(codebook, axis=1, keepdims=True)
    values = random.standard_normal((layout.blocks, 8), np.float32)
    return kernels.Probe(layout, values, codebook, sharpness, kernel), values, codebook


def locked_to(probe, locker, symbols):
    """Lockers of which only this one opens, and only to these symbols."""
    layout = probe.layout
    chosen = np.zeros(layout.blocks, np.uint16)
    chosen[layout.subsets[locker]] = symbols
    lockers = kernels.lock(layout, chosen, KEY, SALT, SECRET)
    masks = np.frombuffer(lockers.data, np.uint8)[2 * len(layout.subsets) :].reshape(-1, 16).copy()
    masks[np.arange(len(masks)) != locker] ^= 1
    return lockers._replace(data=lockers.data[: 2 * len(masks)] + masks.tobytes())


def unopenable(probe, **options):
    return kernels.Searcher(
        kernels.lock(probe.layout, probe.symbols(), KEY, SALT, SECRET), SALT, **options
    )


@pytest.mark.parametrize("kernel", kernels.available())
@pytest.mark.parametrize(
    ("lockers", "size", "alphabet"), [(3, 3, 6), (2, 8, 2), (5, 1, 40), (1, 4, 4)]
)
def test_a_band_visits_exactly_the_candidates_that_brute_force_finds(
    kernel, lockers, size, alphabet
):
    probe, _, _ = make_probe(size, lockers, size, alphabet, kernel=kernel)
    everything = sorted(reference.candidates(probe.layout.subsets, probe.costs()))
    assert probe.lowest_cost == everything[0][0]
    low, high = (everything[len(everything) * share // 4][0] for share in (1, 3))
    for cost, locker, symbols in everything:
        searcher = kernels.Searcher(
            locked_to(probe, locker, symbols), KEY, kernel=kernel, threads=1
        )
        assert searcher.search(probe, low, high, 1 << 20) == (
            SECRET if low <= cost < high else None
        )
    searcher = unopenable(probe, kernel=kernel)
    searcher.search(probe, low, high, 1 << 20)
    assert searcher.hashes == sum(low <= cost < high for cost, _, _ in everything)


@pytest.mark.parametrize("threads", [1, 2, 7])
def test_bands_split_the_candidates_between_them_on_any_number_of_threads(threads):
    probe, _, _ = make_probe(1, 700, 2, 10)
    costs = np.array(
        [cost for cost, _, _ in reference.candidates(probe.layout.subsets, probe.costs())]
    )
    for low, high in pairwise([0, 40, 41, 41, 90, 150, 1000]):
        searcher = unopenable(probe, threads=threads)
        assert searcher.search(probe, low, high, 1 << 20) is None
        assert searcher.hashes == ((low <= costs) & (costs < high)).sum()


@pytest.mark.parametrize(("size", "alphabet"), [(21, 1024), (14, 4096), (224, 2)])
def test_a_swap_reaches_every_word_of_the_message(size, alphabet):
    probe, _, _ = make_probe(2, 1, size, alphabet, sharpness=2)
    costs, best = probe.costs()[probe.layout.subsets[0]], probe.symbols()[probe.layout.subsets[0]]
    for position in range(0, size, 1 + size // 30):
        symbols = best.copy()
        symbols[position] = next(s for s in costs[position].argsort() if s != best[position])
        cost = int(costs[np.arange(size), symbols].sum())
        if size < 100 or cost - probe.lowest_cost < 20:
            searcher = kernels.Searcher(locked_to(probe, 0, symbols), KEY)
            assert searcher.search(probe, cost, cost + 1, 1 << 24) == SECRET


@pytest.mark.parametrize("kernel", kernels.available())
@pytest.mark.parametrize(
    ("alphabet", "sharpness"), [(4096, 3), (1000, 2), (258, 1), (200, 1), (130, 0.5), (100, 8)]
)
def test_a_block_offers_only_its_likeliest_alternatives(kernel, alphabet, sharpness):
    probe, _, _ = make_probe(3, 1, 1, alphabet, sharpness, kernel)
    extras = np.sort(probe.costs()[0] - probe.lowest_cost)
    too_many = extras[kernels.ALTERNATIVES + 1] if alphabet > 128 else np.inf
    ceiling = min(too_many, kernels.MAX_EXTRA)
    searcher = unopenable(probe)
    for extra in range(300):  # from the short list on to the full one
        searcher.search(probe, probe.lowest_cost + extra, probe.lowest_cost + extra + 1, 1 << 20)
        assert searcher.hashes == (extras < min(extra + 1, ceiling)).sum() < alphabet


@pytest.mark.parametrize("kernel", kernels.available())
@pytest.mark.parametrize(("alphabet", "candidates"), [(2, 2), (70, 70), (1000, 1)])
def test_symbols_that_tie_are_all_offered_or_only_one_is(kernel, alphabet, candidates):
    layout = kernels.Layout(np.zeros((1, 1), np.uint16), 1, alphabet)
    probe = kernels.Probe(layout, np.zeros((1, 8)), np.ones((alphabet // 2, 8)), 1, kernel)
    searcher = unopenable(probe)
    searcher.search(probe, 0, 60000, 1 << 20)
    assert searcher.hashes == candidates


def test_threads_share_the_scoring_of_a_large_probe():
    probe, values, codebook = make_probe(10, 411, 5, 4096)
    alone, shared = (kernels.Probe(probe.layout, values, codebook, 1, threads=n) for n in (1, 3))
    assert np.array_equal(alone.symbols(), shared.symbols())
    assert np.array_equal(alone.costs(), shared.costs())


@pytest.mark.parametrize("kernel", kernels.available())
@pytest.mark.parametrize("alphabet", [2, 30, 404])
def test_costs_are_a_softmax_of_the_dot_products(kernel, alphabet):
    probe, values, codebook = make_probe(4, 50, 4, alphabet, 3, kernel)
    scores = 3 * values @ np.stack([codebook, -codebook], 1).reshape(alphabet, -1).T / np.log(2)
    expected = np.logaddexp2.reduce(scores, axis=1, keepdims=True) - scores
    assert np.abs(probe.costs() / kernels.COST_PER_BIT - expected).max() < 0.15


@pytest.mark.parametrize("budget", [0, 1, 255, 256, 257, 70_000])
def test_the_budget_is_never_passed_and_nearly_all_used(budget):
    probe, _, _ = make_probe(5, 600, 8, 64, 2)
    searcher = unopenable(probe, threads=3)
    assert search.guided([searcher], [(0, probe)], budget) is None
    assert 0.85 * budget <= searcher.hashes <= budget


def test_a_search_that_runs_out_of_candidates_ends():
    probe, _, _ = make_probe(6, 2, 2, 4)
    searcher = unopenable(probe)
    assert search.guided([searcher], [(0, probe)], 1 << 24) is None
    assert searcher.hashes == 2 * 4**2


def test_a_likely_candidate_ends_the_search_before_later_poses_are_read():
    probe, _, _ = make_probe(7, 600, 8, 64, 2)
    cheapest = probe.costs().min(axis=1)[probe.layout.subsets].sum(axis=1).argmin()
    lockers = locked_to(probe, cheapest, probe.symbols()[probe.layout.subsets[cheapest]])

    def poses():
        yield 0, probe
        pytest.fail("the second pose was read")

    searcher = kernels.Searcher(lockers, KEY)
    assert search.guided([searcher], poses(), 1 << 24) == SECRET
    assert searcher.hashes < 10_000
    with pytest.raises(BadInput, match="closed"):
        probe.symbols()


def test_a_later_pose_and_a_second_look_are_searched():
    second, values, codebook = make_probe(8, 50, 8, 64, 2)
    first = kernels.Probe(second.layout, -values, codebook, 2)
    lockers = locked_to(second, 7, second.symbols()[second.layout.subsets[7]])
    searchers = [unopenable(first), kernels.Searcher(lockers, KEY)]
    assert search.guided(searchers, [(0, first), (3, second)], 1 << 22) == SECRET


def test_another_thread_cancels_a_running_search():
    probe, _, _ = make_probe(9, 600, 12, 64)
    cancel = Cancel()
    searcher = unopenable(probe, cancel=cancel)
    threading.Timer(0.05, cancel.set).start()  # it can only fire if the search let go of the GIL
    with pytest.raises(Cancelled):
        searcher.search(probe, 0, 60000, 1 << 32)
    assert 0 < searcher.hashes < 1 << 32


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e30])
def test_a_reading_that_is_not_finite_is_refused(value):
    layout = kernels.Layout(np.zeros((1, 1), np.uint16), 1, 2)
    with pytest.raises(BadInput):
        kernels.Probe(layout, np.full((1, 8), value), np.ones((1, 8)), 1)
