"""What has no peer, against its floor: the bare FFTs that it must do, or one elementwise pass over its data.

Each is timed on a 0.1 s clip, a training batch and ten minutes, at 16 kHz and of prime length. With a backward pass,
the floor is done twice.
"""

from functools import partial

import torch

import gabora as gb
from benchmarks.harness import Case

RATE, N_FFT, HOP = 16_000, 400, 100
ROWS = N_FFT // 2 + 1
SIZES = {"0.1 s": (1, 1601), "batch": (24, 16_007), "10 min": (1, 9_600_023)}
MOST = 3


def ffts(x, count, size=N_FFT, hop=HOP):
    """Windowing and transforming every segment of a signal, `count` times over, as torch.stft does."""
    window = torch.hann_window(size, device=x.device)
    x = x.detach()

    def floor():
        for _ in range(count):
            torch.stft(x, size, hop, window=window, pad_mode="constant", return_complex=True)

    return f"{count} STFT{'s' * (count > 1)}", floor


def one_pass(data):
    return "one log pass", partial(torch.log, data.detach().abs() + 1)


def transforms(x):
    """Each as a name, a function, its input and its floor."""
    fixed = gb.STFT(N_FFT, HOP, sample_rate=RATE).to(x.device)
    columns = fixed.columns(x.shape[-1])

    def stft(shape, hop=HOP, learn=("win_length",), **options):
        lengths = N_FFT / (1 + torch.rand(shape))
        return gb.STFT(N_FFT, hop, lengths, learn=learn, cover_tail=False, **options).to(x.device)

    per_bin = stft((ROWS, columns))
    rungs = len(per_bin._kernel.fit)
    yield "STFT, learned window", stft((1, 1)), x, ffts(x, 1)
    yield "STFT, learned hop", stft((1, 1), learn=("hop_length",)), x, ffts(x, 1)
    yield "STFT per segment", stft((1, columns)), x, ffts(x, 1)
    yield "STFT per frequency", stft((ROWS, 1)), x, ffts(x, rungs)
    yield "STFT per bin", per_bin, x, ffts(x, rungs)
    yield "STFT.inverse", partial(fixed.inverse, length=x.shape[-1]), fixed(x).detach(), ffts(x, 1)
    yield "Spectrogram", gb.Spectrogram(fixed), x, ffts(x, 1)
    yield "GaborFrame", gb.GaborFrame(torch.hann_window(1000), 250, 125).to(x.device), x, ffts(x, 1, 1000, 125)
    yield "power_density", partial(gb.power_density, fixed), x, ffts(x, 1)
    yield "amplitude", partial(gb.amplitude, fixed), x, ffts(x, 1)
    yield "isolate", partial(gb.isolate, fixed, f_min=1000, f_max=3000), x, ffts(x, 2)
    magnitude = fixed.magnitude(x).detach()
    for name in ("entropy", "renyi_entropy", "kurtosis", "l1_over_l2"):
        yield f"losses.{name}", getattr(gb.losses, name), magnitude, one_pass(magnitude)
    for module in (gb.Log(), gb.Decibels(), gb.augment.SpectrogramBlur()):
        yield type(module).__name__, module, magnitude, one_pass(magnitude)
    yield "Blur", gb.augment.Blur(RATE), x, ffts(x, 2)
    if len(x) > 1:
        for module in (gb.augment.Mixup(), gb.augment.CutMix()):
            yield type(module).__name__, module, x, one_pass(x)


def with_backward(function, data):
    data = data.detach().requires_grad_()
    leaves = [data, *(function.parameters() if isinstance(function, torch.nn.Module) else ())]
    weights = torch.randn_like(function(data))
    return lambda: torch.autograd.grad(function(data), leaves, weights)


def cases(device):
    for size, shape in SIZES.items():
        for name, function, data, (floor_name, floor) in transforms(torch.randn(shape, device=device)):
            forward = torch.no_grad()(partial(function, data))
            yield Case(f"{name}, {size}", forward, {floor_name: floor}, 1 / MOST, memory=size == "10 min")
            if size == "batch":
                twice = {f"2 × {floor_name}": lambda floor=floor: (floor(), floor())}
                yield Case(f"{name} and backward, {size}", with_backward(function, data), twice, 1 / MOST)
