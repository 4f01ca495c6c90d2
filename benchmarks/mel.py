"""The mel spectrogram against torchaudio, librosa and nnAudio2, and PCEN against librosa."""

from functools import partial

import librosa
import torch
import torchaudio
from nnAudio2.features import MelSpectrogram as NnAudioMel

import gabora as gb
from benchmarks.harness import Case


def mel_case(batch, seconds, rate, n_fft, hop, n_mels, target, device, backward=False):
    x = torch.randn(batch, round(seconds * rate), device=device, requires_grad=backward)
    ours = gb.MelSpectrogram(gb.STFT(n_fft, hop, sample_rate=rate, pad_mode="reflect"), n_mels).to(device)
    modules = {
        "torchaudio": torchaudio.transforms.MelSpectrogram(rate, n_fft, hop_length=hop, n_mels=n_mels),
        "nnAudio2": NnAudioMel(sr=rate, n_fft=n_fft, hop_length=hop, n_mels=n_mels, verbose=False),
    }

    def run(module):
        return torch.autograd.grad(module(x).sum(), x) if backward else module(x)

    peers = {name: partial(run, module.to(device)) for name, module in modules.items()}
    if not backward:
        settings = {"sr": rate, "n_fft": n_fft, "hop_length": hop, "n_mels": n_mels, "pad_mode": "reflect"}
        peers["librosa"] = partial(librosa.feature.melspectrogram, y=x.cpu().numpy(), **settings)
    name = f"Mel{' and backward' * backward}, {batch} × {seconds:g} s, n_fft {n_fft}, hop {hop}"
    return Case(name, partial(run, ours), peers, target)


def pcen_case(shape, device):
    features = torch.rand(shape, device=device)
    ours = gb.PCEN(floor=1e-6, reference=1).to(device)
    theirs = partial(librosa.pcen, features.cpu().numpy(), b=0.025)
    return Case(f"PCEN, {' × '.join(f'{size:,}' for size in shape)}", partial(ours, features), {"librosa": theirs})


def cases(device):
    yield mel_case(1, 0.1, 16000, 400, 160, 80, None, device)
    yield mel_case(1, 1, 16000, 400, 160, 80, 2, device)
    yield mel_case(64, 1, 16000, 400, 160, 80, 2, device)
    yield mel_case(16, 10, 22050, 2048, 512, 128, 2, device)
    yield mel_case(1, 300, 22050, 2048, 512, 128, 2, device)
    yield mel_case(64, 1, 16000, 400, 160, 80, None, device, backward=True)
    yield pcen_case((64, 80, 101), device)
    yield pcen_case((1, 128, 12920), device)
