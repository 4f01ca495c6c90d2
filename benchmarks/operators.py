"""What acts between analysis and synthesis, against doing it literally with torch.stft and torch.istft."""

from functools import partial

import torch
from torch.nn.functional import conv2d, pad, unfold

import gabora as gb
from benchmarks.floors import HOP, N_FFT, RATE, ffts, stfts
from benchmarks.harness import Subject
from benchmarks.stft import plain, settings


def literally(x, change, n_fft=N_FFT, hop=HOP):
    given = settings(x, n_fft, hop)

    def run(x):
        c = torch.stft(x, **given, pad_mode="constant", return_complex=True)
        return torch.istft(change(c), **given, length=x.shape[-1])

    return {"torch.stft": run}


def blur(x, n_fft=N_FFT, hop=HOP):
    kernel = gb.augment.gaussian_kernel((11, 11), (4, 0.8)).to(x.device)
    down, across = kernel.sum(1).view(1, 1, -1, 1), kernel.sum(0).view(1, 1, 1, -1)

    def convolved(c):
        parts = conv2d(conv2d(torch.cat([c.real, c.imag])[:, None], down, padding="same"), across, padding="same")
        return torch.complex(*parts[:, 0].chunk(2))

    return Subject(partial(gb.blur, stft=plain(x, n_fft, hop), kernel=kernel), x, literally(x, convolved, n_fft, hop))


def cases(device):
    x = torch.randn(32, 16_000, device=device)
    for n_fft, target in ((4096, 200), (512, 25)):
        yield blur(x, n_fft, 128).case(f"11 × 11 blur, n_fft {n_fft}, hop 128, 32 × 16,000", target)


def localise(x):
    stft = plain(x)
    mask = torch.rand_like(stft.magnitude(x[0]))
    return Subject(partial(gb.augment.localise, frame=stft, mask=mask), x, literally(x, mask.mul))


def isolate(x):
    return Subject(partial(gb.isolate, plain(x), f_min=1000, f_max=3000), x, floor=stfts(x, 2))


def deep_filter(x):
    c = plain(x, N_FFT, N_FFT // 2)(x)[:, :64].contiguous()
    kernels = torch.randn(len(c), 3, 5, *c.shape[1:], dtype=c.dtype, device=c.device)

    def unfolded(c):
        return (unfold(pad(c, (2, 2, 1, 1))[:, None], (3, 5)).view(kernels.shape) * kernels).sum((1, 2))

    return Subject(partial(gb.augment.deep_filter, kernels=kernels), c, {"unfold": unfolded})


SUBJECTS = {
    "blur": blur,
    "localise": localise,
    "isolate": isolate,
    "deep_filter": deep_filter,
    "deformations.shift": lambda x: Subject(gb.deformations.shift(2.5), x, floor=ffts(x, 2)),
    "deformations.frequency_modulation": lambda x: Subject(gb.deformations.phase(1), x, floor=ffts(x, 2)),
    "deformations.envelope_warp": lambda x: Subject(
        gb.deformations.envelope_warp(RATE / 100, n_fft=N_FFT), x, floor=stfts(x, 2, N_FFT, N_FFT // 8)
    ),
}
