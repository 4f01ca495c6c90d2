import numpy as np
import pytest
import torch

import gabora as gb
from gabora.augment import localise, localised_signals

LENGTH = 96
FRAMES = {
    "stft": lambda: gb.STFT(16, 4),
    "loose-stft": lambda: gb.STFT(16, 11),
    "window-per-frequency": lambda: gb.STFT(16, 2, torch.linspace(8, 16, 9)[:, None]),
    "filterbank": lambda: gb.Filterbank(torch.randn(9, 8), stride=2),
    "constant-q": lambda: gb.ConstantQ(sample_rate=100, f_min=10, bins_per_octave=3, n_bins=6),
}


def random_mask(frame):
    return torch.rand(frame(torch.zeros(LENGTH)).shape, dtype=torch.float64)


@pytest.mark.parametrize("name", FRAMES)
def test_a_mask_of_ones_is_the_identity_and_gradients_are_right(name):
    frame, x = FRAMES[name](), torch.randn(2, LENGTH, dtype=torch.float64, requires_grad=True)
    torch.testing.assert_close(localise(x, frame, torch.tensor(True)), x)
    mask = random_mask(frame).requires_grad_()
    assert torch.autograd.gradcheck(lambda x, mask: localise(x, frame, mask), (x, mask), fast_mode=True)


def test_a_mask_separates_two_tones():
    stft, t = gb.STFT(256, 64, sample_rate=8000), torch.arange(4000) / 8000
    low, high = (torch.sin(2 * torch.pi * hertz * t) for hertz in (500, 2500))
    assert (localise(low + high, stft, stft.frequencies[:, None] < 1500) - low)[256:-256].abs().max() < 1e-3


@pytest.mark.parametrize("name", FRAMES)
def test_eigenvectors_match_a_dense_matrix(name):
    frame = FRAMES[name]()
    mask = random_mask(frame) - 0.6
    dense = localise(torch.eye(LENGTH, dtype=torch.float64), frame, mask).T
    values, signals = localised_signals(frame, mask, length=LENGTH, count=4, tolerance=1e-6)
    np.testing.assert_allclose(values, np.sort(np.linalg.eigvals(dense).real)[:-5:-1], atol=1e-9)
    torch.testing.assert_close(signals @ dense.T, values[:, None] * signals, atol=1e-6, rtol=0)
    torch.testing.assert_close(signals.norm(dim=1), torch.ones_like(values))


def test_a_disc_has_daubechies_eigenvalues():
    """With a Gaussian window they are P(k + 1, area), the regularised incomplete gamma function. Each comes twice."""
    stft, deviation, area = gb.STFT(512, 4, 96, window="gaussian"), 16, 4
    times, frequencies = (stft.times(256) - 128) / deviation, (stft.frequencies - 0.25) * 2 * torch.pi * deviation
    disc = times.square() + frequencies[:, None].square() <= 2 * area
    values, _ = localised_signals(stft, disc, length=256, count=8)
    expected = torch.special.gammainc(torch.arange(1.0, 5), torch.tensor(float(area))).repeat_interleave(2)
    np.testing.assert_allclose(values, expected, atol=0.01)


def test_tied_eigenvalues_are_all_found():
    stft = gb.STFT(32, 8)
    values, signals = localised_signals(stft, (stft.times(400) - 200).abs() < 60, length=400, count=6, tolerance=1e-6)
    np.testing.assert_allclose(values, 1, atol=1e-6)
    np.testing.assert_allclose(signals @ signals.T, np.eye(6), atol=1e-6)


def test_a_large_region_gives_signals_inside_it():
    stft = gb.STFT(64, 16)
    mask = ((stft.times(1000) - 500).abs() < 200) & ((stft.frequencies[:, None] - 0.2).abs() < 0.1)
    values, signals = localised_signals(stft, mask, length=1000, count=2)
    torch.testing.assert_close(values, stft.energy(stft(signals) * mask) / stft.energy(stft(signals)))
    assert values.min() > 0.9999


def test_eigenvalues_are_differentiable_in_the_mask():
    frame = gb.STFT(8, 4)
    mask = torch.rand(5, 6, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(lambda m: localised_signals(frame, m, length=20, count=2)[0], mask, fast_mode=True)


def test_bad_masks_are_refused():
    with pytest.raises(ValueError, match="does not fit"):
        localise(torch.ones(LENGTH), gb.STFT(16, 4), torch.ones(9))
    with pytest.raises(ValueError, match="real, finite"):
        localised_signals(gb.STFT(16, 4), torch.tensor(1j), length=LENGTH)
