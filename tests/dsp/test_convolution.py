import numpy as np
import pytest
import torch
from scipy import signal

from gabora.dsp.convolution import Convolution


def convolve(x, taps, delay=0, which=None):
    return Convolution(taps.to(x.dtype), x.shape[-1], delay=delay)(x, which)


@pytest.mark.parametrize(("length", "count"), [(1, 1), (5, 40), (211, 1), (211, 64), (70_001, 300), (90_000, 5000)])
@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
def test_it_is_a_slice_of_the_full_convolution(length, count, dtype):
    x, taps = torch.randn(2, length, dtype=dtype), torch.randn(2, count, dtype=torch.float64)
    for delay in {0, count // 3, count - 1}:
        full = np.stack([signal.convolve(*pair) for pair in zip(x.numpy(), taps.numpy(), strict=True)])
        np.testing.assert_allclose(convolve(x, taps, delay=delay), full[:, delay : delay + length], atol=1e-9)


@pytest.mark.parametrize("length", [50, 300])
def test_shared_filters_and_gradients(length, monkeypatch):
    monkeypatch.setattr("gabora.dsp.convolution._SHORTEST_FFT", 64)
    x = torch.randn(3, length, dtype=torch.float64, requires_grad=True)
    taps, which = torch.randn(2, 7, dtype=torch.float64, requires_grad=True), torch.tensor([1, 0, 1])
    torch.testing.assert_close(convolve(x, taps, which=which), convolve(x, taps[which]))
    assert torch.autograd.gradcheck(lambda *a: convolve(*a, delay=2, which=which), (x, taps), fast_mode=True)
