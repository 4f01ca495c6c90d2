import pytest
import torch

import gabora as gb
from gabora.features.equivalence import window_equivalence
from tests.reference.mel import dense_form, small_cnn
from tests.reference.stft import relative_error


def lopsided(r):
    return torch.cos(torch.pi * r) ** 2 * (1 + 1.5 * r)


def smoothed(equivalence, stfts, x):
    return [smoothing(gb.Spectrogram(stft)(x)) for smoothing, stft in zip(equivalence[:2], stfts, strict=True)]


def gaussians():
    return [gb.STFT(512, 4, 6 * sigma, window="gaussian") for sigma in (16, 32)]


@pytest.mark.parametrize("n_fft", [64, 65])
def test_any_two_windows_agree_on_a_fine_lattice(n_fft):
    stfts = gb.STFT(n_fft, 1, 12, window=lopsided), gb.STFT(n_fft, 1, 20, window="blackman", scale="area")
    equivalence = window_equivalence(*stfts, tolerance=1e-15)
    edge = equivalence.first.kernel.shape[1] // 2
    first, second = smoothed(equivalence, stfts, torch.randn(200, dtype=torch.float64))
    assert relative_error(first[:, edge:-edge], second[:, edge:-edge]) < 1e-12
    assert equivalence.residual < 1e-12
    assert all((smoothing.kernel >= 0).all() for smoothing in equivalence[:2])


def test_two_gaussians_are_each_blurred_in_one_direction():
    first, second, residual = window_equivalence(*gaussians(), tolerance=1e-15)
    rows, columns = ((torch.arange(size) - size // 2).double() for size in first.kernel.shape)
    spreads = [
        float((kernel * offsets**2).sum() / kernel.sum())
        for kernel in (first.kernel, second.kernel)
        for offsets in (4 * columns, rows[:, None] / 512)
    ]
    assert spreads == pytest.approx([(32**2 - 16**2) / 2, 0, 0, (16**-2 - 32**-2) / (8 * torch.pi**2)])
    assert residual < 1e-12


@pytest.mark.parametrize("window", ["hann", "gaussian"])
def test_the_residual_is_the_norm_of_the_dense_difference(window):
    stfts = [gb.STFT(16, 4, length, window=window) for length in (8, 16)]
    equivalence = window_equivalence(*stfts, tolerance=1e-3)
    first, second = dense_form(lambda x: torch.stack(smoothed(equivalence, stfts, x), -1)[..., 0, 8, :], 64)
    error, size = torch.linalg.matrix_norm(torch.stack([first - second, first]), 2)
    assert equivalence.residual == pytest.approx(float(error / size))
    assert equivalence.residual > 0.01


def test_the_residual_grows_with_the_hop():
    residuals = [window_equivalence(gb.STFT(256, hop, 64), gb.STFT(256, hop, 128)).residual for hop in (8, 16, 32)]
    assert 10 * residuals[0] < 1.1 * residuals[1] < residuals[2] / 5


def test_smoothed_white_noise_has_its_own_variance():
    stfts = gb.STFT(64, 4, 20), gb.STFT(64, 4, 40, scale="area")
    for picture in smoothed(window_equivalence(*stfts), stfts, 3 * torch.randn(20_000)):
        assert picture.mean() == pytest.approx(9, rel=0.05)


def test_networks_on_two_windows_agree_once_the_kernels_are_in_their_first_layers():
    stfts, network, x = gaussians(), small_cnn(stride=(2, 1)), torch.randn(2, 1, 400, dtype=torch.float64)
    equivalence = window_equivalence(*stfts, tolerance=1e-15)
    pictures = [gb.Spectrogram(stft)(x)[..., :120, :] for stft in stfts]
    first, second = (network[1:](s.merged(network[0])(p)) for s, p in zip(equivalence[:2], pictures, strict=True))
    assert relative_error(first, second.detach()) < 1e-12
    assert relative_error(network(pictures[0]), network(pictures[1]).detach()) > 0.1


def test_a_merged_layer_is_the_smoothing_and_then_the_layer():
    smoothing = window_equivalence(gb.STFT(64, 4, 30), gb.STFT(64, 4, 40, window=lopsided), tolerance=1e-3).first
    conv, picture = torch.nn.Conv2d(2, 6, (2, 3), groups=2).double(), torch.rand(1, 2, 33, 50, dtype=torch.float64)
    top, left = (size // 2 for size in smoothing.kernel.shape)
    torch.testing.assert_close(smoothing.merged(conv)(picture), conv(smoothing(picture)[..., top:-top, left:-left]))
    with pytest.raises(ValueError, match="without padding"):
        smoothing.merged(torch.nn.Conv2d(1, 1, 3, padding=1))


def test_different_lattices_are_refused():
    with pytest.raises(ValueError, match="same n_fft and hop_length"):
        window_equivalence(gb.STFT(64, 4), gb.STFT(128, 4))
