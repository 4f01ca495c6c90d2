import math

import numpy as np
import pytest
import torch
from scipy.optimize import minimize
from torch import nn

import gabora as gb
from tests.reference.filterbank import grid_bounds
from tests.reference.stft import relative_error

BANKS = {
    "long": lambda: gb.Filterbank.random(4, 1024),
    "long-strided": lambda: gb.Filterbank.random(16, 1024, 4),
    "ragged": lambda: gb.Filterbank.random(32, 61, 8),
    "one-block": lambda: gb.Filterbank.random(16, 4, 4),
    "gabor": lambda: gb.Filterbank.gabor(16, 128, 4, sample_rate=16000),
    "dead-bands": lambda: gb.Filterbank.gabor(16, 128, 4, sample_rate=16000, f_min=300, f_max=4000),
    "gammatone": lambda: gb.Filterbank.gammatone(16, 128, 4, sample_rate=16000),
    "all-alike": lambda: gb.Filterbank(torch.ones(16, 32), 4),
    "complex": lambda: gb.Filterbank(torch.randn(12, 20, dtype=torch.complex64), 3, complex_signals=True),
}


@pytest.mark.parametrize("name", BANKS)
def test_the_result_is_tight_at_the_same_size_and_level(name):
    bank = BANKS[name]()
    before = bank.filters.clone()
    tight = gb.tighten(bank)
    assert torch.equal(bank.filters, before)
    assert (tight.filters.shape, tight.filters.dtype, tight.stride) == (before.shape, before.dtype, bank.stride)
    rows = tight.filters
    rows = torch.cat([rows.real, rows.imag]) if rows.is_complex() and not bank.complex_signals else rows
    lower, upper = grid_bounds(rows, bank.stride, 8192 // bank.stride)
    assert upper / lower - 1 <= 1e-4
    assert upper == pytest.approx(float(before.norm()) ** 2 / bank.stride, rel=1e-4)


def test_it_is_nearly_as_near_as_a_constrained_search_gets():
    start = gb.Filterbank.random(4, 12).filters.double().numpy()

    def defect(w):
        return sum(np.correlate(row, row, "full")[11:] for row in w.reshape(4, 12)) - np.eye(12)[0]

    best = minimize(
        lambda w: ((w - start.ravel()) ** 2).sum(), start.ravel(), constraints={"type": "eq", "fun": defect}
    )
    assert best.success
    assert np.linalg.norm(gb.tighten(gb.Filterbank(start), gain=1).filters.numpy() - start) <= 1.05 * math.sqrt(
        best.fun
    )


@pytest.mark.parametrize("dilation", [1, 3])
def test_a_layer_is_made_to_keep_energy(dilation):
    conv = nn.Conv1d(1, 16, 24, stride=4, dilation=dilation, padding=80)
    weight, bias = conv.weight, conv.bias.clone()
    assert gb.tighten(conv, gain=1, inplace=True) is conv
    assert conv.weight is weight
    assert torch.equal(conv.bias, bias)
    x = torch.randn(1, 500)
    torch.testing.assert_close((conv(x) - bias[:, None]).norm(), x.norm(), rtol=1e-4, atol=0)


def test_a_bank_that_is_tight_enough_is_left_alone():
    bank = gb.Filterbank.random(64, 8)
    assert torch.equal(gb.tighten(bank, max_condition=5).filters, bank.filters)
    dipped = gb.Filterbank([[1.0, -2 * math.cos(1.0), 1.0], [0.0, 0.0, 1e-3]])  # between the points of any grid
    assert gb.tighten(dipped, max_condition=1e4).bounds().condition <= 1e4


def test_one_line_keeps_a_bank_tight_while_it_learns():
    bank = gb.tighten(gb.Filterbank.random(16, 32, 4, learn=True))
    x, optimizer = torch.randn(4, 256), torch.optim.Adam(bank.parameters(), 1e-2)
    target = gb.tighten(gb.Filterbank.random(16, 32, 4))(x)
    for _ in range(40):
        optimizer.zero_grad()
        (bank(x) - target).square().mean().backward()
        optimizer.step()
        gb.tighten(bank, max_condition=1.01, inplace=True)
        assert bank.bounds().condition <= 1.01
    assert relative_error(bank(x), target) < 0.3


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: gb.Filterbank.random(3, 16, 4), "at most 3"),
        (lambda: gb.Filterbank.random(16, 2, 4), "longer filters"),
        (lambda: nn.Conv1d(1, 16, 8, stride=2, dilation=2), "share a factor"),
        (lambda: gb.Filterbank(torch.zeros(4, 4)), "all zero"),
        (lambda: nn.Conv1d(1, 8, 16).bfloat16(), "Rounding"),
        (lambda: nn.utils.parametrizations.weight_norm(nn.Conv1d(1, 8, 4)), "weight_norm"),
    ],
)
def test_it_says_so_where_it_cannot(make, message):
    layer = make()
    before = layer.weight.clone()
    with pytest.raises(ValueError, match=message):
        gb.tighten(layer, inplace=True)
    assert torch.equal(layer.weight, before)


@pytest.mark.parametrize("other", [torch.ones(8, 4), torch.nn.Conv2d(1, 8, 4), torch.nn.Sequential()])
def test_what_is_no_bank_is_refused(other):
    with pytest.raises(TypeError, match=r"Filterbank or an nn\.Conv1d"):
        gb.tighten(other)
