import random

import pytest
import torch

import gabora as gb
from gabora.augment import gaussian_kernel
from tests.reference.blurring import literal_blur
from tests.reference.stft import relative_error

PHASES = ["local", "absolute", "twisted"]
LENGTH = 61
BINOMIAL = torch.tensor([0.25, 0.5, 0.25], dtype=torch.float64)


def table(*shape):
    return 10 + 6 * torch.rand(shape, dtype=torch.float64)


STFTS = {
    "hann": lambda: gb.STFT(16, 4),
    "wide-hop": lambda: gb.STFT(16, 12),
    "odd": lambda: gb.STFT(15, 4, 11.5, window="blackman", scale="energy"),
    "reflect": lambda: gb.STFT(16, 3, window="gaussian", pad_mode="reflect"),
    "learned-window": lambda: gb.STFT(16, 4, 13.0, learn=("win_length",)),
    "real-hop": lambda: gb.STFT(16, 3.3),
    "positions": lambda: gb.STFT(16, positions=4 * torch.arange(16.0).double() + torch.rand(16)),
    "per-segment": lambda: gb.STFT(16, 4, table(1, 16)),
    "per-bin": lambda: gb.STFT(16, 4, table(9, 16), tolerance=0),
}


def matrix(stft, kernel, phase, length=48):
    return gb.blur(torch.eye(length, dtype=torch.complex128), stft, kernel, phase=phase).T


@pytest.mark.parametrize("phase", PHASES)
@pytest.mark.parametrize("name", STFTS)
def test_it_is_analysis_convolution_and_synthesis(name, phase):
    stft = STFTS[name]()
    for dtype in (torch.float64, torch.complex128):
        x, kernel = torch.randn(LENGTH, dtype=dtype), torch.randn(3, 5, dtype=dtype)
        assert relative_error(gb.blur(x, stft, kernel, phase=phase), literal_blur(x, stft, kernel, phase)) < 1e-11


@pytest.mark.parametrize("seed", range(60))
def test_the_closed_form_holds_for_any_sizes(seed, monkeypatch):
    choose = random.Random(seed)
    n_fft, length, phase = choose.randint(4, 20), choose.choice([1, 2, 7, 23, 48, 67]), PHASES[seed % 3]
    stft = gb.STFT(n_fft, choose.randint(1, 2 * n_fft // 3), pad_mode=choose.choice(["constant", "reflect"]))
    x = torch.randn(length, dtype=torch.float64)
    kernel = torch.randn(choose.choice([1, 3, 23]), choose.choice([1, 3, 13]), dtype=torch.complex128)
    monkeypatch.setattr(gb.STFT, "forward", None)  # no transform may be computed
    monkeypatch.setattr("gabora.dsp.blocks.CPU_VALUES", choose.choice([64, 2**20]))
    expected = literal_blur(x, stft, kernel, phase)
    torch.testing.assert_close(gb.blur(x, stft, kernel, phase=phase), expected, rtol=0, atol=1e-11)


@pytest.mark.parametrize(("n_fft", "hop"), [(4096, 128), (512, 128), (400, 160)])
def test_it_matches_torch_in_single_precision(n_fft, hop, device):
    x, kernel = torch.randn(8000), gaussian_kernel((11, 11), (4, 0.8))
    window = torch.hann_window(n_fft, dtype=torch.float64)
    centred = (-1) ** torch.arange(n_fft)[:, None]
    c = torch.stft(x.cdouble(), n_fft, hop, window=window, pad_mode="constant", return_complex=True) * centred
    c = torch.nn.functional.pad(torch.cat([c[-5:], c, c[:5]]), (5, 5))
    c = torch.nn.functional.conv2d(c[None], kernel.cdouble()[None, None])[0] * centred
    expected = torch.istft(c, n_fft, hop, window=window, length=8000, return_complex=True).real
    assert relative_error(gb.blur(x.to(device), gb.STFT(n_fft, hop).to(device), kernel).cpu(), expected) < 2e-6


@pytest.mark.parametrize("phase", PHASES)
@pytest.mark.parametrize("name", STFTS)
def test_a_delta_kernel_is_the_identity(name, phase):
    x = torch.randn(2, 3, LENGTH)
    torch.testing.assert_close(gb.blur(x, STFTS[name](), gaussian_kernel((3, 5), (0, 0)), phase=phase), x)


@pytest.mark.parametrize("phase", PHASES)
@pytest.mark.parametrize("name", ["hann", "reflect", "real-hop"])
def test_kernels_broadcast_and_gradients_are_right(name, phase):
    stft = STFTS[name]()
    x = torch.randn(2, 1, 37, dtype=torch.float64, requires_grad=True)
    kernels = torch.randn(2, 3, 3, dtype=torch.float64, requires_grad=True)
    y = gb.blur(x, stft, kernels, phase=phase)
    torch.testing.assert_close(y[1, 0], gb.blur(x[1, 0], stft, kernels[0], phase=phase))
    assert torch.autograd.gradcheck(lambda *a: gb.blur(a[0], stft, a[1], phase=phase), (x, kernels), fast_mode=True)


@pytest.mark.parametrize("phase", PHASES)
@pytest.mark.parametrize("learn", ["win_length", "hop_length"])
def test_the_stft_can_be_learned_through_it(learn, phase):
    stft = gb.STFT(16, 4.2 if learn == "hop_length" else 4, 13.3, learn=(learn,)).double()
    x, kernel = torch.randn(37, dtype=torch.float64), torch.randn(3, 3, dtype=torch.float64)
    (change,) = stft.parameters()
    assert torch.autograd.gradcheck(lambda _: gb.blur(x, stft, kernel, phase=phase), (change,), fast_mode=True)


def test_local_phase_is_a_comb_with_known_taps():
    impulse = torch.zeros(101, dtype=torch.float64)
    impulse[50] = 1
    y = gb.blur(impulse, gb.STFT(16, 2), gaussian_kernel((5, 5), impulse.new_ones(2)))
    assert y[50:56].tolist() == pytest.approx([0.30050934, 0, 0.18226813, 0, 0.04066952, 0], abs=1e-8)


def test_the_posters_settings_lose_10_db_not_73():
    x, stft, kernel = torch.ones(16000).double(), gb.STFT(4096, 128), gaussian_kernel((11, 11), (4, 0.8))
    assert float(gb.blur(x, stft, kernel)[8000]) == pytest.approx(0.31006, abs=1e-5)
    from_segment_start = kernel * (-1) ** torch.arange(-5, 6).abs()[:, None]
    assert float(gb.blur(x, stft, from_segment_start)[8000]) == pytest.approx(2.2233e-4, rel=1e-3)


def test_only_twisted_convolution_shifts_a_signal_in_time_and_frequency():
    x, kernel, t = torch.randn(400, dtype=torch.complex128), torch.zeros(7, 5), torch.arange(400.0).double()
    kernel[3 + 3, 2 + 2] = 1
    expected = x.roll(2 * 4) * torch.exp(2j * torch.pi * 3 * t / 32)
    errors = [relative_error(gb.blur(x, gb.STFT(32, 4), kernel, phase=p)[40:-40], expected[40:-40]) for p in PHASES]
    assert min(errors[:2]) > 0.5
    assert errors[2] < 1e-12


def test_phase_is_accurate_far_into_a_signal():
    kernel = gaussian_kernel((5, 3), (1, 1))
    y = gb.blur(torch.ones(2**21), gb.STFT(512, 128), kernel, phase="absolute")
    torch.testing.assert_close(y[-2048:-1536], y[1024:1536])


@pytest.mark.parametrize("phase", PHASES)
def test_the_norm_is_at_most_that_of_the_kernel(phase):
    stft = gb.STFT(16, 2)
    for _ in range(5):
        kernel = torch.randn(3, 5, dtype=torch.complex128)
        operator = matrix(stft, kernel, phase)
        assert torch.linalg.matrix_norm(operator[16:-16], 2) <= kernel.abs().sum()  # where the frame is tight
        assert torch.linalg.matrix_norm(operator, 2) <= kernel.abs().sum() * stft.bounds(48).condition.sqrt()


@pytest.mark.parametrize("phase", ["local", "absolute"])
def test_a_kernel_with_a_positive_spectrum_gives_a_positive_operator(phase):
    def least_eigenvalue(kernel):
        operator = matrix(gb.STFT(16, 2), kernel, phase, 80)[16:-16, 16:-16]
        torch.testing.assert_close(operator, operator.mH)
        return torch.linalg.eigvalsh(operator).min()

    assert least_eigenvalue(BINOMIAL.outer(BINOMIAL)) > -1e-12
    assert least_eigenvalue(torch.tensor([1.0, 0.5, 1.0]).outer(torch.tensor([1.0, 0.5, 1.0]))) < -0.1


def test_a_positive_operator_need_not_have_such_a_kernel():
    kernel = torch.tensor([5.0, 0, 0, 1, 0, 0, 5])[:, None]
    torch.testing.assert_close(matrix(gb.STFT(16, 2), kernel, "local")[8:-8], torch.eye(48).cdouble()[8:-8])


def test_a_kernel_that_is_not_zero_can_give_the_zero_operator():
    outer = torch.tensor([1.0, 2, 3, 0, 0, 0, 0, 0, 3, 2, 1])
    assert matrix(gb.STFT(16, 2), outer[:, None], "local")[8:-8].abs().max() < 1e-13
    outer = torch.tensor([1.0, 2, 3, 0, 0, 0, 0, 0, 0, 0, 3, 2, 1])
    assert matrix(gb.STFT(48, 4, 16), outer[None], "absolute").abs().max() < 1e-13


def test_autocast_and_half_input_use_float32():
    x, stft, kernel = torch.randn(500).half(), gb.STFT(64, 16), gaussian_kernel((3, 3), (1, 1))
    with torch.autocast("cpu", torch.bfloat16):
        y = gb.blur(x, stft, kernel)
    assert torch.equal(y, gb.blur(x.float(), stft, kernel))


def test_gaussian_widths_can_be_learned():
    widths = torch.tensor([0.7, 1.5], dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(lambda w: gaussian_kernel((5, 7), (w, w[0])), (widths,))


def test_bad_input_is_explained():
    x, stft = torch.randn(500), gb.STFT(64, 16)
    with pytest.raises(ValueError, match="odd sizes"):
        gb.blur(x, stft, torch.ones(2, 3))
    with pytest.raises(ValueError, match="local, absolute, twisted"):
        gb.blur(x, stft, torch.ones(3, 3), phase="global")
    with pytest.raises(gb.NotInvertibleError, match="hop_length=64 is too long"):
        gb.blur(x, gb.STFT(64, 64), torch.ones(3, 3))


def test_kernels_that_do_not_fit_the_batch_are_refused():
    with pytest.raises(ValueError, match="one for each signal"):
        gb.blur(torch.randn(4, 100), gb.STFT(16, 4), torch.ones(3, 3, 3))
