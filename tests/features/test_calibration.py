import pytest
import torch

import gabora as gb

windows = pytest.mark.parametrize("window", ["hann", "gaussian", "blackman"])
lengths = pytest.mark.parametrize("win_length", [256, 90.5, torch.linspace(100, 256, 129)[:, None]])


@windows
@lengths
@pytest.mark.parametrize("bin_", [40, 40.2, 40.5])
def test_a_sine_reads_its_amplitude(window, win_length, bin_):
    x = 3 * torch.sin(2 * torch.pi * bin_ / 256 * torch.arange(2000))
    peaks = gb.amplitude(gb.STFT(256, 64, win_length, window=window, scale="energy"), x)[:, 4:-4].amax(0)
    torch.testing.assert_close(peaks, torch.full_like(peaks, 3), rtol=0.01, atol=0)


@windows
@lengths
def test_white_noise_reads_its_density(window, win_length):
    stft = gb.STFT(256, 64, win_length, window=window, sample_rate=1000)
    density = gb.power_density(stft, 2 * torch.randn(100_000))[:, 4:-4].mean(1)
    assert density.sum() * 1000 / 256 == pytest.approx(4, rel=0.02)
    torch.testing.assert_close(density[1:-1], torch.full((127,), 4 / 500), rtol=0.2, atol=0)


def test_silence_reads_zero():
    assert not gb.amplitude(gb.STFT(64), torch.zeros(200)).any()
