import numpy as np
import pytest
import torch

from benchmarks.harness import peak_bytes
from gabora.augment import deep_filter


def by_definition(c, kernels, causal):
    out = torch.zeros_like(c)
    height, width, rows, columns = kernels.shape
    for i, j, f, t in np.ndindex(*kernels.shape):
        row, column = f - (i - height // 2), t - (j if causal else j - width // 2)
        if 0 <= row < rows and 0 <= column < columns:
            out[f, t] += kernels[i, j, f, t] * c[row, column]
    return out


@pytest.mark.parametrize(
    ("height", "width", "causal"), [(1, 1, False), (3, 5, False), (3, 4, True), (1, 3, True), (11, 15, False)]
)
def test_it_is_the_defining_sum(height, width, causal, device):
    c, kernels = torch.randn(2, 4, 6, dtype=torch.cdouble), torch.randn(2, height, width, 4, 6, dtype=torch.cdouble)
    result = deep_filter(c.to(device), kernels.to(device), causal=causal).cpu()
    torch.testing.assert_close(result[1], by_definition(c[1], kernels[1], causal))


def test_a_causal_filter_does_not_see_the_future():
    c, kernels = torch.randn(5, 20, dtype=torch.cfloat), torch.randn(3, 4, 5, 20)
    before = deep_filter(c, kernels, causal=True)
    c[:, 12:] = torch.nan
    assert torch.equal(deep_filter(c, kernels, causal=True)[:, :12], before[:, :12])


@pytest.mark.parametrize("c_type", [torch.double, torch.cdouble])
@pytest.mark.parametrize("kernel_type", [torch.double, torch.cdouble])
@pytest.mark.parametrize("shape", [(2, 3, 3, 4, 5), (3, 1, 4, 1), (3, 1, 1, 3, 1, 5)])
def test_first_and_second_derivatives(c_type, kernel_type, shape):
    c = torch.randn(2, 4, 5, dtype=c_type, requires_grad=True)
    kernels = torch.randn(shape, dtype=kernel_type, requires_grad=True)
    assert torch.autograd.gradcheck(deep_filter, (c, kernels), fast_mode=True)
    assert torch.autograd.gradgradcheck(deep_filter, (c, kernels), fast_mode=True)


def test_memory_does_not_grow_with_the_taps():
    c = torch.randn(4, 257, 126, dtype=torch.cfloat, requires_grad=True)
    kernels = torch.randn(4, 5, 5, 257, 126, dtype=torch.cfloat, requires_grad=True)
    assert peak_bytes(lambda: deep_filter(c, kernels), c.device) < 3 * c.nbytes
    step = peak_bytes(lambda: torch.autograd.grad(deep_filter(c, kernels), (c, kernels), c), c.device)
    assert step - kernels.nbytes < 7 * c.nbytes  # beside the gradient of the kernels, which is the result


def test_kernels_that_do_not_fit_are_refused():
    with pytest.raises(ValueError, match="do not fit"):
        deep_filter(torch.ones(4, 6), torch.ones(4, 6, 3, 3))
    with pytest.raises(ValueError, match="no middle"):
        deep_filter(torch.ones(4, 6), torch.ones(3, 2, 4, 6))
