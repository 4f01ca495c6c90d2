import math

import numpy as np
import pytest
import torch
from scipy.stats import chi2

import gabora as gb
from gabora.theory.chi_squared import ChiSquaredSum
from tests.reference.filterbank import dense_matrix

N = torch.arange(1024, dtype=torch.float64)
SIGNALS = {"impulse": 0**N, "nyquist": (-1) ** N, "cosine": (2 * math.pi * 64 * N / 1024).cos(), "decay": 0.9**N}
METHODS = ("exact", "mgf", "laurent-massart", "chernoff", "cantelli")


def test_moments_match_their_closed_forms_at_any_level():
    x = torch.stack(list(SIGNALS.values())) * 1e-20
    mean, variance = gb.theory.energy_moments(x, n_filters=10, filter_length=16)
    assert mean.tolist() == pytest.approx([1] * 4, rel=1e-12)
    assert variance.tolist() == pytest.approx([0.0125, 0.2, 0.1, 0.08522389365237], rel=1e-12)


@pytest.mark.parametrize(
    ("signal", "n_filters", "taps", "excess", "expected"),
    [
        ("impulse", 10, 16, 0.5, [4.334900e-5, 5.194233e-4, 1.045861e-3, 1.272634e-3, 4.761905e-2]),
        ("impulse", 10, 64, 0.2, [3.597983e-4, 3.492624e-3, 4.649973e-3, 4.827950e-3, 7.246377e-2]),
        ("impulse", 10, 1024, 0.05, [2.122210e-4, 2.040910e-3, 2.245791e-3, 2.253574e-3, 7.246377e-2]),
        ("nyquist", 10, 16, 1, [2.925269e-2, 2.156143e-1, 2.619122e-1, 2.865048e-1, 1.666667e-1]),
        ("nyquist", 40, 16, 1, [1.763029e-4, 2.161276e-3, 4.705685e-3, 6.737947e-3, 4.761905e-2]),
        ("cosine", 10, 16, 0.5, [6.985366e-2, 3.885440e-1, 4.240668e-1, 4.345982e-1, 2.857143e-1]),
        ("decay", 10, 16, 0.5, [5.942154e-2, 3.611215e-1, 4.105610e-1, 4.279277e-1, 2.542298e-1]),
        ("decay", 10, 64, 1, [6.469820e-6, 1.111646e-4, 8.116164e-4, 1.939492e-3, 2.683840e-2]),
    ],
)
def test_tails_match_the_reference_values(signal, n_filters, taps, excess, expected):
    size = {"n_filters": n_filters, "filter_length": taps, "excess": excess}
    found = [float(gb.theory.energy_tail(SIGNALS[signal], method=method, **size)) for method in METHODS]
    assert found == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(("degrees", "count"), [(1, 1), (2, 1), (1, 7), (10, 64), (10**7, 3)])
@pytest.mark.parametrize("probability", [1e-40, 1e-6, 0.05, 0.5, 0.6])
def test_equal_weights_give_the_chi_squared_law_far_into_both_tails(degrees, count, probability):
    k = degrees * count
    law = ChiSquaredSum(np.full(count, 1 / k), degrees)
    below, above = chi2.ppf(probability, k), chi2.isf(probability, k)
    assert law.tail(above / k, "exact", upper=True) == pytest.approx(probability, rel=1e-6, abs=0)
    if k < 10**6:  # beyond that, SciPy's lower tail is the less accurate
        assert law.tail(below / k, "exact", upper=False) == pytest.approx(probability, rel=1e-6, abs=0)
        assert law.quantile(probability, "exact") == pytest.approx(below / k, rel=1e-6, abs=0)


@pytest.mark.parametrize("side", ["upper", "lower"])
def test_every_bound_holds_on_random_signals(side):
    x = torch.randn(6, 1, 200).cumsum(-1) * torch.rand(6, 1, 1) ** 3 + torch.randn(6, 1, 200)
    size = {"n_filters": 3, "filter_length": 24, "excess": [0.0, 0.1, 0.5, 0.9, 4.0], "side": side}
    exact, mgf, massart, chernoff, cantelli = (gb.theory.energy_tail(x, method=m, **size) for m in METHODS)
    assert exact.shape == (6, 5)
    for tighter, looser in [(exact, mgf), (mgf, massart), (massart, chernoff), (exact, cantelli)]:
        assert (tighter <= looser * (1 + 1e-9)).all()


@pytest.mark.parametrize(("taps", "stride", "length"), [(8, 1, 30), (7, 3, 31), (12, 2, 8)])
def test_moments_and_quantiles_match_real_banks(taps, stride, length):
    x, n_filters = torch.randn(length, dtype=torch.float64).cumsum(0), 4
    windows = dense_matrix(torch.eye(taps), stride, length) @ (x / x.norm())
    filters = torch.randn(100_000, n_filters, taps, dtype=torch.float64) * math.sqrt(stride / (n_filters * taps))
    gains = (filters @ (windows @ windows.T) * filters).sum((1, 2))
    size = {"n_filters": n_filters, "filter_length": taps, "stride": stride}
    moments = gb.theory.energy_moments(x, **size)
    torch.testing.assert_close(tuple(moments), (gains.mean(), gains.var()), rtol=0.03, atol=0)
    probability = torch.tensor([0.05, 0.5, 0.95], dtype=torch.float64)
    quantiles = gb.theory.energy_quantile(x, probability=probability, **size)
    torch.testing.assert_close(quantiles, gains.quantile(probability), rtol=0.02, atol=0)
    assert gb.theory.energy_quantile(x, probability=0.95, method="chernoff", **size) > quantiles[2]


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        (torch.zeros(8), {}, "silent"),
        (torch.ones(8) * 1j, {}, "real"),
        (torch.ones(8), {"method": "markov"}, "cantelli"),
        (torch.ones(8), {"n_filters": 0}, "n_filters"),
        (torch.ones(8), {"filter_length": 10**6}, "energy_moments"),
    ],
)
def test_bad_input_is_refused(x, options, message):
    with pytest.raises(ValueError, match=message):
        gb.theory.energy_tail(x, **{"n_filters": 2, "filter_length": 4, "excess": 0.5} | options)
