"""The STFT against dstft and torch.stft. A step is forward, entropy and backward, with nothing kept between steps."""

from functools import partial

import dstft
import torch

import gabora as gb
from benchmarks.harness import Case

LENGTH = 16_000


def step_case(name, mode, n_fft, hop, batch, target, device):
    x = torch.randn(batch, LENGTH, device=device)
    rows = n_fft // 2 + 1 if "frequency" in mode else 1
    columns = 1 + LENGTH // hop if "time" in mode else 1
    lengths = n_fft / 16 ** torch.rand(rows, columns)
    ours = gb.STFT(n_fft, hop, lengths, learn=("win_length",), cover_tail=False).to(device)
    theirs = dstft.DSTFT(n_fft=n_fft, win_length=n_fft / 2, hop_length=hop, window_mode=mode).to(device)
    theirs.initialize(x)

    def step(module, magnitude):
        module.zero_grad()
        gb.losses.entropy(magnitude()).backward()

    return Case(
        f"{name}, n_fft {n_fft}, hop {hop}" + (f", batch {batch}" if batch > 1 else ""),
        partial(step, ours, lambda: ours.magnitude(x)),
        {"dstft": partial(step, theirs, lambda: theirs(x)[0])},
        target,
        memory=name == "Per-bin step",
    )


def fixed_case(shape, n_fft, hop, backward, device):
    x = torch.randn(shape, device=device, requires_grad=backward)
    ours = gb.STFT(n_fft, hop).to(device)
    window = torch.hann_window(n_fft, device=device)
    theirs = partial(torch.stft, n_fft=n_fft, hop_length=hop, window=window, pad_mode="constant", return_complex=True)
    weights = theirs(x).detach()

    def run(transform):
        return torch.autograd.grad(transform(x), x, weights) if backward else transform(x)

    name = f"Fixed STFT{' and backward' * backward}, {shape[0]} × {shape[1]:,}, n_fft {n_fft}, hop {hop}"
    return Case(name, partial(run, ours), {"torch.stft": partial(run, theirs)}, 1)


def cases(device):
    yield step_case("Per-bin step", "time-frequency", 1024, 64, 1, 200, device)
    yield step_case("Per-bin step", "time-frequency", 512, 128, 1, 50, device)
    yield step_case("Per-frequency step", "frequency", 1024, 64, 1, 50, device)
    yield step_case("Per-segment step", "time", 512, 128, 32, 2, device)
    yield step_case("One-window step", "constant", 512, 128, 32, 2, device)
    yield fixed_case((1, 1600), 400, 160, False, device)
    yield fixed_case((1, LENGTH), 512, 128, False, device)
    yield fixed_case((32, LENGTH), 512, 128, False, device)
    yield fixed_case((32, LENGTH), 512, 128, True, device)
    yield fixed_case((1, 9_600_001), 1000, 250, False, device)
