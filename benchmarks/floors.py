"""What stands beside work that has no peer: the bare FFTs that it must do, or passes over its data."""

import torch

from benchmarks.harness import Floor

RATE, N_FFT, HOP = 16_000, 400, 100


def _repeated(count, singular, plural, work):
    def run():
        for _ in range(count):
            work()

    return Floor(f"{count} {plural if count > 1 else singular}", run)


def stfts(x, count=1, n_fft=N_FFT, hop=HOP):
    """Windowing and transforming every segment of a signal, as `torch.stft` does."""
    settings = {"window": torch.hann_window(n_fft, device=x.device), "pad_mode": "constant", "return_complex": True}
    return _repeated(count, "STFT", "STFTs", lambda: torch.stft(x, n_fft, hop, **settings))


def ffts(x, count=1):
    """Transforming the whole of a signal at its own length."""
    return _repeated(count, "FFT", "FFTs", lambda: torch.fft.rfft(x))


def passes(data, count=1):
    """Taking the logarithm of every value."""
    values = data.abs() + 1
    return _repeated(count, "pass", "passes", values.log)
