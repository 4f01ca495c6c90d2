"""Blurring against doing it literally, and the augmentations against audiomentations, its torch port and torchaudio."""

import warnings
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import audiomentations
import soundfile
import torch
import torch_audiomentations
import torchaudio
from torch.nn.functional import conv2d, pad, unfold
from torch_audiomentations.utils.convolution import convolve as port_convolve

import gabora as gb
from benchmarks.harness import Case

RATE = 16_000
BATCH, SMALL, LARGE = (32, 16_000), (1, 1600), (1, 9_600_001)


def label(work, shape):
    return f"{work}, {' × '.join(f'{size:,}' for size in shape)}"


def blur_case(shape, n_fft, target, device):
    x, kernel = torch.randn(shape, device=device), gb.augment.gaussian_kernel((11, 11), (4, 0.8)).to(device)
    settings = {"n_fft": n_fft, "hop_length": 128, "window": torch.hann_window(n_fft, device=device)}
    down, across = kernel.sum(1).view(1, 1, -1, 1), kernel.sum(0).view(1, 1, 1, -1)

    def literally():
        c = torch.stft(x, **settings, pad_mode="constant", return_complex=True)
        parts = torch.cat([c.real, c.imag])[:, None]
        parts = conv2d(conv2d(parts, down, padding="same"), across, padding="same")[:, 0]
        return torch.istft(torch.complex(*parts.chunk(2)), **settings, length=shape[-1])

    ours = partial(gb.blur, x, gb.STFT(n_fft, 128).to(device), kernel)
    return Case(label(f"11 × 11 blur, n_fft {n_fft}, hop 128", shape), ours, {"torch.stft": literally}, target)


def item_by_item(transform, x):
    """For audiomentations, which takes one array at a time, and only on the CPU."""
    items = list(x.cpu().numpy())
    return {"audiomentations": lambda: [transform(item, RATE) for item in items]} if x.is_cpu else {}


def as_files(sounds, folder, name):
    paths = [Path(folder, f"{name}{number}.wav") for number in range(len(sounds))]
    for path, sound in zip(paths, sounds, strict=True):
        soundfile.write(path, sound.numpy(force=True), RATE, "FLOAT")
    return paths


def add_noise(x, noise):
    return torchaudio.functional.add_noise(x, noise, 10 + 20 * torch.rand(len(x), device=x.device))


def white_noise_case(shape, target, device):
    x = torch.randn(shape, device=device)
    port = torch_audiomentations.AddColoredNoise(10, 30, 0, 0, p=1, sample_rate=RATE, output_type="tensor")
    peers = {"torchaudio": lambda: add_noise(x, torch.randn_like(x)), "torch-audiomentations": lambda: port(x[:, None])}
    peers |= item_by_item(audiomentations.AddGaussianSNR(10, 30, p=1), x)
    return Case(label("White noise", shape), partial(gb.augment.Noise(), x), peers, target)


def recorded_noise_case(shape, target, folder, device):
    x, sounds = torch.randn(shape, device=device), torch.randn(3, shape[1] + 10 * RATE, device=device)
    stretches = sounds.unfold(1, shape[1], 1)

    def with_torchaudio():
        return add_noise(x, stretches[torch.randint(3, shape[:1]), torch.randint(10 * RATE, shape[:1])])

    theirs = audiomentations.AddBackgroundNoise(as_files(sounds, folder, f"noise{shape[1]}"), 10, 30, p=1)
    peers = {"torchaudio": with_torchaudio} | item_by_item(theirs, x)
    return Case(label("Recorded noise", shape), partial(gb.augment.Noise(recordings=sounds), x), peers, target)


def room_case(shape, target, folder, device):
    """The torch peers get responses that are already in memory, and do not restore the level."""
    x = torch.randn(shape, device=device)
    responses = torch.randn(8, RATE // 2, device=device) * torch.logspace(0, -3, RATE // 2, device=device)

    def with_(convolve):
        return convolve(x[:, None], responses[torch.randint(8, shape[:1]), None])[..., : shape[1]]

    peers = {
        "torchaudio": partial(with_, torchaudio.functional.fftconvolve),
        "torch-audiomentations": partial(with_, port_convolve),
    } | item_by_item(audiomentations.ApplyImpulseResponse(as_files(responses, folder, "room"), p=1), x)
    return Case(label("Room response of 0.5 s", shape), partial(gb.augment.Room(responses), x), peers, target)


def spec_augment_case(shape, target, device):
    x = torch.randn(shape[0], 80, 1 + shape[1] // 160, device=device)
    ours = gb.augment.SpecAugment(frequency_width=12, time_width=10)
    peers = {"torchaudio": partial(torchaudio.transforms.SpecAugment(2, 10, 2, 12), x)}
    return Case(label("SpecAugment", x.shape), partial(ours, x), peers, target)


def deep_filter_case(device):
    c = torch.randn(32, 257, 126, dtype=torch.complex64, device=device)
    kernels = torch.randn(32, 3, 5, 257, 126, dtype=torch.complex64, device=device)

    def unfolded():
        return (unfold(pad(c, (2, 2, 1, 1))[:, None], (3, 5)).view(kernels.shape) * kernels).sum((1, 2))

    ours = partial(gb.augment.deep_filter, c, kernels)
    return Case(label("3 × 5 deep filter", c.shape), ours, {"unfold": unfolded}, memory=True)


def cases(device):
    yield blur_case(BATCH, 4096, 200, device)
    yield blur_case(BATCH, 512, 25, device)
    yield blur_case(SMALL, 512, None, device)
    yield blur_case(LARGE, 512, None, device)
    with TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        for shape, target in ((BATCH, 2), (SMALL, None), (LARGE, None)):
            yield white_noise_case(shape, target, device)
            yield recorded_noise_case(shape, target, folder, device)
            yield room_case(shape, target, folder, device)
            yield spec_augment_case(shape, target, device)
    yield deep_filter_case(device)
