"""Synchrosqueezing against ssqueezepy, and reassignment against librosa."""

from functools import partial

import librosa
import ssqueezepy
import torch

import gabora as gb
from benchmarks.floors import stfts
from benchmarks.harness import OnArrays, Subject


def synchrosqueezing(x, n_fft=1000, hop=250):
    window = torch.hann_window(n_fft).numpy()
    peers = {"ssqueezepy": OnArrays(lambda y: ssqueezepy.ssq_stft(y.squeeze(), window, n_fft=n_fft, hop_len=hop))}
    return Subject(partial(gb.synchrosqueeze, gb.STFT(n_fft, hop).to(x.device)), x, peers, stfts(x, 2, n_fft, hop))


def reassignment(x, n_fft=1000, hop=250):
    """The peer gives only the new coordinates. Ours also adds the energy up on the grid."""
    peers = {"librosa": OnArrays(partial(librosa.reassigned_spectrogram, n_fft=n_fft, hop_length=hop))}
    return Subject(partial(gb.reassign, gb.STFT(n_fft, hop).to(x.device)), x, peers, stfts(x, 3, n_fft, hop))


def cases(device):
    x = torch.randn(160_000, device=device)
    yield synchrosqueezing(x, 512, 32).case("Synchrosqueezing, 160,000 samples, n_fft 512, hop 32", 3)


SUBJECTS = {"synchrosqueeze": synchrosqueezing, "reassign": reassignment}
