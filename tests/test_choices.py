"""Lockers that take the best of several choices: their search, their bits and their gain."""

import math
from dataclasses import replace

import numpy as np
import pytest

import reference
from glancekey import BadBundle
from glancekey.formats.scheme import Scheme
from glancekey.pipeline import kernels, search
from glancekey.pipeline.symbols import Instance
from glancekey_export.estimate import codebook, counting, search_cost, strength
from glancekey_export.estimate.search_cost import Pair

KEY, SECRET = b"k" * 32, b"sixteen byte key"


def scheme(dimensions, alphabet, lockers, choices, bases=3, variants=96):
    identity = np.zeros(dimensions, np.float32), np.eye(dimensions, dtype=np.float32)
    layout = bases, variants, lockers, 1 << 20
    made = Scheme("m", "e", "p", "d", *identity, codebook.design(8, alphabet), *layout, 3, 0)
    return Scheme.parse(replace(made, choices=choices).encode())


def pairs(count, cosine, dimensions=64):
    random = np.random.default_rng(count)
    for _ in range(count):
        enrolled, across = np.linalg.qr(random.standard_normal((dimensions, 2), np.float32))[0].T
        yield enrolled, cosine * enrolled + math.sqrt(1 - cosine**2) * across


def locked(instance, reading):
    symbols, chosen = instance.pick(reading)
    return kernels.lock(instance.layout, symbols, KEY, KEY, SECRET, chosen=chosen)


@pytest.mark.parametrize("kernel", kernels.available())
@pytest.mark.parametrize("choices", [2, 33, 64])
def test_a_band_visits_each_candidate_of_each_choice_once(kernel, choices):
    made = replace(scheme(24, 4, 5, choices), sharpness=1)  # so that no symbol is too dear to try
    instance, ((enrolled, reading),) = Instance(made, 0), pairs(1, 0, 24)
    probe, subsets = instance.probe(reading, kernel), instance.layout.subsets
    every = np.concatenate([subsets + choice for choice in range(choices)])
    costs = sorted(cost for cost, _, _ in reference.candidates(every, probe.costs()))
    assert probe.lowest_cost == costs[0]
    low, high = costs[len(costs) // 20], costs[len(costs) // 4]
    searcher = kernels.Searcher(locked(instance, enrolled), b"x" * 32, kernel=kernel)
    assert searcher.search(probe, low, high, 1 << 20) is None
    assert searcher.hashes == sum(low <= cost < high for cost in costs)


def test_the_right_symbols_do_not_open_a_locker_under_another_choice():
    layout = kernels.Layout(np.uint16([[0]]), 2, 4, choices=2)
    lockers = kernels.lock(layout, np.uint16([1, 3]), KEY, KEY, SECRET, chosen=np.uint8([1]))
    assert kernels.Searcher(lockers, KEY).scan(layout, np.uint16([3, 1])) is None
    assert kernels.Searcher(lockers, KEY).scan(layout, np.uint16([1, 3])) == SECRET


def test_the_likeliest_guess_is_about_as_rare_as_the_nominal_bits_say():
    made = scheme(16, 16, 1, 8, bases=1, variants=12)
    instance, random = Instance(made, 0), np.random.default_rng(0)
    maps = np.stack([instance.blocks(axis) for axis in np.eye(16, dtype=np.float32)])
    own = maps[:, instance.layout.subsets[0] + np.arange(8)[:, None]] @ made.codebook.T
    readings = random.standard_normal((400_000, 16), np.float32)
    scores = np.tensordot(readings, own, 1)  # readings x choices x slots x rows
    chosen = np.abs(scores).max(axis=3).sum(axis=2).argmax(axis=1)
    assert [instance.pick(one).chosen[0] for one in readings[:20]] == chosen[:20].tolist()
    scores = scores[np.arange(len(scores)), chosen]
    symbols = np.concatenate([scores, -scores], axis=2).argmax(axis=2)
    fullest = np.bincount((chosen * 16 + symbols[:, 0]) * 16 + symbols[:, 1]).max()
    assert math.log2(len(readings) / fullest) == pytest.approx(strength.nominal_bits(made), abs=0.6)


def test_choices_shorten_the_search_at_equal_bits():
    def work(made):
        return np.mean([counting.hashes_needed(Instance(made, 0), *both) for both in attempts])

    attempts, plain, chosen = (
        list(pairs(80, 0.75)),
        scheme(64, 128, 2000, 1),
        scheme(64, 76, 2000, 64),
    )
    assert strength.nominal_bits(chosen) > strength.nominal_bits(plain) - 0.2
    assert work(chosen) < work(plain) - 0.25


def test_counting_matches_real_searches_and_scans():
    instance, attempts = Instance(scheme(64, 40, 2000, 32), 0), list(pairs(24, 0.82))
    spent, scanned = [], []
    for enrolled, reading in attempts:
        searcher = kernels.Searcher(locked(instance, enrolled), KEY, threads=1)
        assert search.guided([searcher], [(0, instance.probe(reading))], 1 << 26) == SECRET
        spent.append(math.log2(searcher.hashes))
        scanned.append(searcher.scan(instance.layout, instance.symbols(reading)) == SECRET)
    together = [Pair(enrolled, reading[None]) for enrolled, reading in attempts]
    assert abs(np.median(spent - search_cost.search_work(instance, together, [0]))) < 1
    assert (
        abs(np.median(np.subtract(spent, [counting.hashes_needed(instance, *a) for a in attempts])))
        < 1
    )
    assert search_cost.scan_opens(instance, together).tolist() == scanned


@pytest.mark.parametrize(
    "change", [{"choices": 97}, {"choices": 257, "variants": 300}, {"lockers": 1 << 20}]
)
def test_impossible_choices_are_refused(change):
    with pytest.raises(BadBundle, match="choices"):
        Scheme.parse(replace(scheme(16, 4, 5, 32), **change).encode())


def test_a_scheme_has_one_encoding():
    data = scheme(16, 4, 5, 2).encode()
    with pytest.raises(BadBundle, match="no choices"):
        Scheme.parse(data[:58] + (1).to_bytes(4, "little") + data[62:])
