import pytest
import torch
from torch.nn.functional import conv1d

from gabora.dsp import blocks, correlation
from gabora.dsp.correlation import correlate, correlate_adjoint


@pytest.mark.parametrize(("size", "by_matrix"), [(0, False), (0, True), (64, False), (128, False)])
@pytest.mark.parametrize(
    ("rows", "taps", "stride", "dilation"), [(3, 40, 1, 1), (5, 37, 4, 1), (1, 9, 2, 3), (2, 2, 5, 1)]
)
@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
def test_every_route_matches_conv1d_with_its_gradients(
    monkeypatch, size, by_matrix, rows, taps, stride, dilation, dtype
):
    monkeypatch.setattr(correlation, "_fft_size", lambda *_: size)
    monkeypatch.setattr(correlation, "_convolution_rounds", lambda _: by_matrix)
    monkeypatch.setattr(blocks, "CPU_VALUES", 700)
    x = torch.randn(3, 503, dtype=dtype, requires_grad=True)
    filters = torch.randn(rows, taps, dtype=dtype, requires_grad=True)
    expected = conv1d(x[:, None], filters[:, None], stride=stride, dilation=dilation)
    c, found = torch.randn_like(expected), correlate(x, filters, stride, dilation)
    torch.testing.assert_close(found, expected)
    gradients = torch.autograd.grad(expected, (x, filters), c)
    torch.testing.assert_close(torch.autograd.grad(found, (x, filters), c), gradients)
    back = correlate_adjoint(c, filters, stride, dilation)
    torch.testing.assert_close(back, gradients[0][:, : (c.shape[-1] - 1) * stride + (taps - 1) * dilation + 1])


def test_long_filters_go_by_fft_and_short_ones_directly():
    assert correlation._fft_size(8, 16000, torch.empty(40, 1024), 1, 1)
    assert not correlation._fft_size(8, 3200, torch.empty(512, 10), 5, 1)
    x, filters = torch.randn(2, 4000), torch.randn(16, 1024) / 32
    assert correlation._fft_size(2, 2977, filters, 1, 1)
    torch.testing.assert_close(correlate(x, filters), conv1d(x[:, None], filters[:, None]), atol=2e-5, rtol=0)
