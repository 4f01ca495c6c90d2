import math

import pytest
import torch

import gabora as gb


@pytest.mark.parametrize(
    ("method", "n_filters", "taps", "expected", "proved"),
    [
        ("exact", 4, 16, (0.3558104, 1.9515000), True),
        ("exact", 10, 64, (0.4455443, 1.807509), True),
        ("exact", 40, 256, (0.6334992, 1.467477), True),
        ("exact", 10, 1024, (0.3025183, 2.254920), True),
        ("exact", 5, 1, (1, 1), True),
        ("order-statistics", 10, 16, (0.38048, 1.9355), False),
        ("order-statistics", 40, 1024, (0.42948, 1.8904), False),
        ("order-statistics", 128, 32, (0.75984, 1.2768), False),
        ("order-statistics", 2, 4, (1 / 4, 25 / 12), False),  # exponential variables
        ("asymptotic", 1, 1024, (-4.26554, 6.26554), False),
        ("provable", 40, 64, (0.408687, 1.766138), True),
    ],
)
def test_expected_bounds_match_the_reference_values(method, n_filters, taps, expected, proved):
    found = gb.theory.expected_bounds(n_filters=n_filters, filter_length=taps, method=method)
    assert found[:2] == pytest.approx(expected, rel=5e-5)
    assert found.proved is proved


def test_the_integrals_hold_at_extreme_sizes():
    one = gb.theory.expected_bounds(n_filters=1, filter_length=1024, method="exact")
    assert one.upper == pytest.approx(6.8547, rel=1e-4)
    long = gb.theory.expected_bounds(n_filters=40, filter_length=2**40, method="exact")
    assert long.upper / long.lower == pytest.approx(10.05, abs=0.005)
    many = gb.theory.expected_bounds(n_filters=10**6, filter_length=2)
    assert many.upper - 1 == pytest.approx(math.sqrt(2e-6 / math.pi), rel=1e-4)


@pytest.mark.parametrize(
    ("n_filters", "taps", "length", "means", "errors"),
    [
        (10, 16, 1024, (0.4769, 1.6920, 3.812), (0.0009, 0.0022, 0.010)),
        (10, 64, 64, (0.4461, 1.8079, 4.280), (0.0005, 0.0013, 0.007)),
        (40, 64, 1024, (0.6440, 1.4398, 2.255), (0.0006, 0.0010, 0.003)),
    ],
)
def test_simulation_matches_the_reference_values(n_filters, taps, length, means, errors):
    size = {"n_filters": n_filters, "filter_length": taps, "length": length}
    lower, upper, condition = simulation = gb.theory.simulate_bounds(**size, draws=2000)
    for estimate, mean, error in zip(simulation, means, errors, strict=True):
        assert estimate.standard_error < 5 * error
        assert abs(estimate.mean - mean) < 5 * math.hypot(error, estimate.standard_error)
    assert condition.mean > upper.mean / lower.mean
    for method in ("provable", "order-statistics"):
        claim = gb.theory.expected_bounds(**size, method=method)
        assert claim.lower < lower.mean < upper.mean < claim.upper


def test_simulation_follows_its_seed_and_knows_a_non_frame():
    runs = [gb.theory.simulate_bounds(n_filters=4, filter_length=8, draws=5, seed=s).lower.values for s in (1, 1, 2)]
    assert torch.equal(runs[0], runs[1])
    assert not torch.equal(runs[0], runs[2])
    condition = gb.theory.simulate_bounds(n_filters=2, filter_length=8, stride=4, draws=5).condition
    assert condition.mean == condition.median == math.inf


@pytest.mark.parametrize(("stride", "target"), [(1, 4.0), (2, 3.0), (1, 1.4)])
def test_the_advised_number_of_filters_is_enough_and_not_wasteful(stride, target):
    advised = gb.theory.filters_needed(filter_length=8, max_condition=target, probability=0.9, stride=stride)

    def share(n_filters):
        banks = (gb.Filterbank.random(n_filters, 8, stride) for _ in range(400))
        return sum(float(bank.bounds(length=256).condition) <= target for bank in banks) / 400

    assert share(advised) > 0.87 > share(int(0.7 * advised))
